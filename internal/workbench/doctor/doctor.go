// Package doctor says what a host gives to a sandbox, and how to improve it.
package doctor

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

// Status grades one thing that a host gives.
type Status string

// The grades. Only Failed keeps a sandbox from starting.
const (
	OK      Status = "ok"
	Reduced Status = "reduced"
	Failed  Status = "failed"
	// Off is for a harness that would run its tools without the hook.
	Off Status = "off"
)

// Finding is one thing that a host gives, and the step that would improve it.
type Finding struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
}

// Diagnose says what this host gives to a run of spec, and tries one.
func Diagnose(ctx context.Context, spec launcher.Spec) []Finding {
	host := []Finding{diagnoseLandlock(), diagnoseNotifications(), diagnoseYama(), diagnoseLimits(spec.CgroupParent), trialRun(ctx, spec)}
	return append(host, diagnoseHooks(surroundingsOf(spec.Workdir))...)
}

func diagnoseLandlock() Finding {
	abi, _, err := plan.LandlockABI()
	if err != nil {
		return Finding{"files", Failed, err.Error(), ""}
	}
	files := Finding{Name: "files", Status: OK, Detail: fmt.Sprintf("Landlock ABI %d", abi)}
	if lacks := fsrules.Lacks(abi); len(lacks) > 0 {
		files.Status, files.Detail = Reduced, files.Detail+": "+strings.Join(lacks, "; ")
		files.Advice = "Boot Linux 6.12 or later (Debian 12: linux-image-6.12-amd64; Ubuntu: linux-generic-hwe-24.04; WSL2: wsl --update)."
	}
	return files
}

func diagnoseNotifications() Finding {
	if spawn.HoldsSignals() {
		return Finding{"syscalls", OK, "seccomp notifications", ""}
	}
	return Finding{"syscalls", Reduced, "a signal can repeat a call that the supervisor has carried out", "Boot Linux 5.19 or later."}
}

func diagnoseYama() Finding {
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	if scope := strings.TrimSpace(string(text)); scope == "2" || scope == "3" {
		return Finding{"arguments", Failed, "Yama's ptrace_scope is " + scope + ", so the supervisor cannot read a tool's arguments",
			"Set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot."}
	}
	return Finding{"arguments", OK, "the supervisor can read its descendants' memory", ""}
}

func diagnoseLimits(parent string) Finding {
	switch support := cgroup.Probe(parent); {
	case support.Err != nil:
		return Finding{"limits", Failed, support.Err.Error(), support.Advice}
	case len(support.Watched) > 0:
		return Finding{"limits", Reduced, "the supervisor watches " + strings.Join(support.Watched, ", ") + ", as no cgroup can", support.Advice}
	default:
		return Finding{"limits", OK, "cgroups (" + support.Mechanism + ")", ""}
	}
}

func trialRun(ctx context.Context, spec launcher.Spec) Finding {
	var err error
	spec.Policy, err = policies.Load()
	if err != nil {
		return Finding{"trial", Failed, err.Error(), ""}
	}
	if dir, _ := os.Getwd(); spec.Workdir == "" && dir == "/" {
		spec.Workdir = os.TempDir()
	}
	// The first needs the broker to read arguments; the second must be refused.
	spec.Argv = []string{"/bin/sh", "-c", "true </proc/self/status && ! true </proc/sys"}
	result, err := launcher.Run(ctx, spec)
	switch {
	case err != nil:
		return Finding{"trial", Failed, err.Error(), ""}
	case result.ExitCode != 0 || len(result.Violations) == 0:
		return Finding{"trial", Failed, fmt.Sprintf("a trial shell exited %d with %d violations", result.ExitCode, len(result.Violations)), ""}
	}
	return Finding{"trial", OK, "a shell ran under strict, and its forbidden read was blocked and recorded", ""}
}
