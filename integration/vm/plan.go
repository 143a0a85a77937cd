package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const integrationPattern = "^Test(Contain|Limit|Race)"

// pass is one run of one test binary in the guest.
type pass struct {
	suite, user string
	command     []string // for env(1)
}

func (p pass) name() string { return p.suite + "/" + p.user }

func planPasses(o options) []pass {
	var plan []pass
	for _, suite := range o.suites {
		for _, user := range o.users {
			delegated := "SANDBOXD_TEST_CGROUP=/sys/fs/cgroup/" + user + "/runs"
			command := []string{"SANDBOXD_TEST_VM=1"}
			switch suite {
			case "cgroup":
				// Root is in the root cgroup, the one place where v2 can nest.
				if user != "root" {
					command = append(command, delegated)
				}
				command = append(command, "SANDBOXD_TEST_MECHANISM=v2", "./cgroup.test", "-test.run="+o.pattern)
			case "systemd":
				command = append(command, "SANDBOXD_TEST_MECHANISM=systemd", "./cgroup.test", "-test.run="+o.pattern)
			case "unit":
				if user != "root" {
					continue // the unit has its own user
				}
				command = append(command, "SANDBOXD_TEST_UNIT=1", "SANDBOXD_BIN=/usr/bin/sandboxd", "SANDBOXD_PROBE=/usr/bin/probe",
					"./integration.test", "-test.run=^TestSystemdUnit$")
			case "integration":
				command = append(command, delegated, "SANDBOXD_BIN=/usr/bin/sandboxd", "SANDBOXD_PROBE=/usr/bin/probe",
					"./integration.test", "-test.run="+cmp.Or(o.pattern, integrationPattern))
			}
			command = append(command, fmt.Sprintf("-test.short=%t", o.short), fmt.Sprintf("-test.v=%t", o.verbose))
			// Just short of the host's limit, so that a hang leaves a stack trace.
			command = append(command, "-test.timeout="+(o.timeout*3/4).String())
			plan = append(plan, pass{suite: suite, user: user, command: command})
		}
	}
	return plan
}

func (p pass) needsSystemd() bool { return p.suite == "systemd" || p.suite == "unit" }

func needsSystemd(plan []pass) bool { return slices.ContainsFunc(plan, pass.needsSystemd) }

func hasSuite(plan []pass, suite string) bool {
	return slices.ContainsFunc(plan, func(p pass) bool { return p.suite == suite })
}

// script returns the shell lines for the passes that run before, or under,
// systemd. guest/opt/tests/common defines the function that they call.
func script(plan []pass, underSystemd bool) string {
	var lines strings.Builder
	for _, p := range plan {
		if p.needsSystemd() != underSystemd {
			continue
		}
		fmt.Fprintf(&lines, "pass %s %s", p.name(), p.user)
		for _, word := range p.command {
			lines.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
		}
		lines.WriteString("\n")
	}
	return lines.String()
}

// judge wants a word NAME=0 for every pass.
func judge(plan []pass, verdicts string) error {
	var failed []string
	for _, p := range plan {
		if !slices.Contains(strings.Fields(verdicts), p.name()+"=0") {
			failed = append(failed, p.name())
		}
	}
	if failed != nil {
		return fmt.Errorf("failed or never finished: %s", strings.Join(failed, ", "))
	}
	return nil
}

// maxBoots is high because the fault can end every other boot of 6.12, in its first seconds.
const maxBoots = 12

var errEmulator = errors.New("the emulator ran a stale copy of the kernel's code")

// emulatorFault reports whether the guest, with no pass failed, died on a
// breakpoint that was no longer there. Linux puts one in while it patches its
// own code, and QEMU's other CPU can keep a translation of it.
func emulatorFault(console, verdicts string) bool {
	failed := slices.ContainsFunc(strings.Fields(verdicts), func(verdict string) bool { return !strings.HasSuffix(verdict, "=0") })
	return !failed && strings.Contains(console, " int3: 0000 [#1]") && strings.Contains(console, "Kernel panic")
}
