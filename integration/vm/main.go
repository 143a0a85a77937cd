// Command vm boots Debian's cloud kernels under QEMU and runs the cgroup and
// integration tests in them. docs/vm.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var allSuites = []string{"cgroup", "systemd", "unit", "integration"}

// machine is how QEMU is asked for one architecture, with a port for the console and one for verdicts.
type machine struct{ qemu, devices, ports string }

var machines = map[string]machine{
	"amd64": {"qemu-system-x86_64", "-serial stdio -serial chardev:verdicts", "console=ttyS0 verdicts=ttyS1"},
	// This processor has no pointer authentication, which is slow to emulate.
	"arm64": {"qemu-system-aarch64", "-machine virt -cpu cortex-a72 -serial stdio -device pci-serial,chardev=verdicts", "console=ttyAMA0 verdicts=ttyS0"},
}

type options struct {
	kernels, suites, users []string
	pattern, arch          string
	timeout                time.Duration
	cpus                   int
	short, verbose         bool
}

func main() {
	var o options
	kernels := flag.String("kernel", "6.1,6.12", "kernel series, or paths of kernel images")
	suites := flag.String("suite", strings.Join(allSuites, ","), "suites to run")
	users := flag.String("user", "root,nobody", "accounts to run them as")
	flag.StringVar(&o.arch, "arch", "amd64", "the guest's architecture: amd64 or arm64")
	flag.StringVar(&o.pattern, "run", "", "run only matching tests (default: all of cgroup, and "+integrationPattern+")")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Minute, "limit for each kernel")
	flag.IntVar(&o.cpus, "cpus", 2, "the guest's processors; with one, the emulator cannot crash the kernel")
	flag.BoolVar(&o.short, "short", false, "pass -test.short to the tests")
	flag.BoolVar(&o.verbose, "v", false, "list every test")
	flag.Parse()
	o.kernels, o.suites, o.users = strings.Split(*kernels, ","), strings.Split(*suites, ","), strings.Split(*users, ",")

	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "vm:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if err := errors.Join(oneOf(o.suites, allSuites), oneOf(o.users, []string{"root", "nobody"})); err != nil {
		return err
	}
	guest, isKnown := machines[o.arch]
	if !isKnown {
		return fmt.Errorf("%q is not amd64 or arm64", o.arch)
	}
	plan := planPasses(o)
	if o.arch != "amd64" && needsSystemd(plan) {
		return errors.New("systemd is copied from the host, so its suites need amd64; give -suite cgroup,integration")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	work, err := os.MkdirTemp("", "sandboxd-vm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	packages, err := openPackages(ctx, o.arch)
	if err != nil {
		return err
	}
	initramfs, err := buildInitramfs(ctx, work, plan, packages)
	if err != nil {
		return err
	}
	var failures error
	for _, kernel := range o.kernels {
		image, err := packages.kernel(ctx, kernel)
		if err == nil {
			err = guest.boot(ctx, image, initramfs, plan, o)
		}
		for boots := 1; errors.Is(err, errEmulator) && boots < maxBoots; boots++ {
			fmt.Printf("vm: kernel %s: %v; booting again\n", kernel, err)
			err = guest.boot(ctx, image, initramfs, plan, o)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("kernel %s: %w", kernel, err))
			continue
		}
		fmt.Printf("vm: kernel %s: ok\n", kernel)
	}
	return failures
}

func oneOf(values, valid []string) error {
	for _, v := range values {
		if !slices.Contains(valid, v) {
			return fmt.Errorf("%q is not one of %s", v, strings.Join(valid, ", "))
		}
	}
	return nil
}

// boot runs the guest. Its verdicts come on a serial port of their own, where
// nothing that a test prints can pass for one, and a pass without one failed.
func (m machine) boot(ctx context.Context, kernel, initramfs string, plan []pass, o options) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	verdicts := filepath.Join(filepath.Dir(initramfs), "verdicts")
	if err := os.WriteFile(verdicts, nil, 0o600); err != nil {
		return err
	}
	qemu := exec.CommandContext(ctx, m.qemu, append(strings.Fields(m.devices),
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none",
		"-accel", "tcg", "-smp", strconv.Itoa(o.cpus), "-m", "2048",
		"-chardev", "file,id=verdicts,path="+verdicts,
		"-kernel", kernel, "-initrd", initramfs,
		"-append", m.ports+" loglevel=1 panic=-1 no_timer_check")...)
	var console strings.Builder
	qemu.Stdout, qemu.Stderr = io.MultiWriter(os.Stdout, &console), os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := qemu.Run(); err != nil {
		return fmt.Errorf("%s: %w", m.qemu, errors.Join(ctx.Err(), err))
	}
	text, err := os.ReadFile(verdicts)
	if err != nil {
		return err
	}
	if emulatorFault(console.String(), string(text)) {
		return errEmulator
	}
	return judge(plan, string(text))
}

// output runs a command and returns what it printed, or an error that holds it.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, stderr.String())
	}
	return string(out), nil
}
