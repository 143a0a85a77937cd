package main

import "testing"

func TestOnlyAFullSetOfVerdictsPasses(t *testing.T) {
	plan := planPasses(options{suites: []string{"cgroup"}, users: []string{"root", "nobody"}})
	for verdicts, want := range map[string]bool{
		"cgroup/root=0\r\ncgroup/nobody=0\r\n": true,
		"cgroup/root=0\r\ncgroup/nobody=1\r\n": false,
		"cgroup/root=0\r\n":                    false,
		"":                                     false,
	} {
		if err := judge(plan, verdicts); (err == nil) != want {
			t.Errorf("%q: got %v", verdicts, err)
		}
	}
}

func TestNewestKernelOfASeries(t *testing.T) {
	const listing = `linux-image-6.1.0-9-cloud-amd64 - Linux
linux-image-6.1.0-47-cloud-amd64 - Linux
linux-image-6.1.0-48-cloud-amd64-dbg - Debug symbols
linux-image-6.12-cloud-amd64 - Linux (meta-package)
linux-image-6.12.100+deb12-cloud-amd64 - Linux
linux-image-6.12.99+deb12-cloud-amd64 - Linux
`
	for series, want := range map[string]string{
		"6.1":  "linux-image-6.1.0-47-cloud-amd64",
		"6.12": "linux-image-6.12.100+deb12-cloud-amd64",
		"6.2":  "",
	} {
		if got := newestPackage(listing, series, "amd64"); got != want {
			t.Errorf("%s: got %q, want %q", series, got, want)
		}
	}
}

func TestOnlyAnEmulatorFaultIsBootedAgain(t *testing.T) {
	const stale, other = "[ 8.5] Oops: int3: 0000 [#1] SMP\nKernel panic", "[ 8.5] Oops: 0002 [#1] SMP\nKernel panic"
	if !emulatorFault(stale, "cgroup/root=0\r\n") || emulatorFault(stale, "cgroup/root=1\r\n") || emulatorFault(other, "") {
		t.Error("want another boot only for a stale breakpoint, and only if nothing has failed")
	}
}
