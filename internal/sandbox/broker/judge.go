package broker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// judge decides an operation by the policy, and by what the sandbox owns.
func (c *call) judge(op fsrules.Op, f *file) fsrules.Decision {
	return c.adapt(c.b.Files.Decide(op, f.path), op, f)
}

// judgeEntry is judge for an entry that the call may go on to change.
func (c *call) judgeEntry(op fsrules.Op, e *entry) fsrules.Decision {
	d := c.judge(op, &e.file)
	e.tmpEntry = d.TmpEntry
	return d
}

// adapt adds to a decision about a path what is known of the file behind it.
func (c *call) adapt(d fsrules.Decision, op fsrules.Op, f *file) fsrules.Decision {
	for _, link := range f.via {
		if byLink := c.b.Files.DecideLink(op, link); !byLink.Allowed {
			return byLink
		}
	}
	if f.deleted {
		d = d.ForFormerName()
	}
	if d.Allowed && d.TmpEntry != "" && f.exists() {
		d = c.confirmOwnTmp(d, f)
	}
	if !d.Allowed && op != fsrules.Exec {
		if own, byKernel := c.owns(op, f); own {
			return fsrules.Decision{Allowed: true, ByKernel: byKernel}
		}
	}
	return d
}

// deny records a refused operation. ordinary is what file permissions say of
// it: what they refuse anyway is no violation.
func (c *call) deny(d fsrules.Decision, op fsrules.Op, f *file, ordinary error) reply {
	switch {
	case ordinary != nil:
		c.noteFileCapability(op, f.path, ordinary)
	case !d.ByKernel || !c.b.Files.Aliased(d):
		c.reportFile(op, cmp.Or(d.Path(), f.path), d.Policies(), d.Reason(), d.Fix())
	}
	switch {
	case d.ByKernel:
		return proceed() // Landlock refuses it, whatever the arguments become
	case ordinary != nil:
		return result(ordinary)
	}
	return result(unix.EACCES)
}

func (c *call) reportFile(op fsrules.Op, target string, rules []string, reason, fix string) {
	watch := c.b.Policy.Watch
	if watch == policies.WatchNone || watch == policies.WatchWrites && op == fsrules.Read || routine(op, target) {
		return
	}
	kind := records.File
	if op == fsrules.Exec {
		kind = records.Exec
	}
	if pid, _ := procEntry(target); pid != 0 {
		reason, fix = fmt.Sprintf("%q is not a part of /proc that a sandboxed process may use this way.", target), ""
		if !c.isMember(pid) {
			reason = fmt.Sprintf("%q belongs to a process outside the sandbox.", target)
		}
	}
	c.report(records.Violation{Kind: kind, Operation: string(op), Target: target, Policies: rules, Reason: reason, Fix: fix})
}

// unresolved fails a call whose path we could not follow.
func (c *call) unresolved(op fsrules.Op, err error) reply {
	var outsider outsiderError
	switch {
	case errors.As(err, &outsider):
		c.reportFile(op, outsider.path, nil, "", "")
	case errors.Is(err, unix.EACCES):
		c.noteClosedDirectory(op)
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENOMEM):
		c.cannotJudge() // our failure, not the path's
	}
	return result(err)
}

// leave hands such a call to the kernel instead, which finds the same fault or
// applies Landlock, whose grants are never wider than the policy.
func (c *call) leave(op fsrules.Op, err error) reply {
	c.unresolved(op, err)
	return proceed()
}

// routine reports whether a denial is one that runtimes provoke on their own
// and shrug off. Recording those would bury the ones that matter.
func routine(op fsrules.Op, target string) bool {
	if op != fsrules.Read {
		// Python caches bytecode beside any module that it imports.
		return op == fsrules.Create && (path.Base(target) == "__pycache__" || path.Base(path.Dir(target)) == "__pycache__")
	}
	if pid, name := procEntry(target); pid != 0 {
		// ps and its kin try every process; runtimes ask if pid 1 is a container's.
		return name == "" || name == "stat" || name == "status" || name == "statm" || name == "cgroup"
	}
	for probed := range strings.FieldsSeq(probedPaths) {
		if paths.Within(target, probed) {
			return true
		}
	}
	return false
}

const probedPaths = "/sys/fs/cgroup /sys/fs/selinux /sys/kernel/mm /sys/devices/system /proc/sys/vm /proc/sys/crypto " +
	"/proc/sys/kernel /proc/sys/net /proc/sys/fs /proc/cgroups /proc/filesystems /proc/cpuinfo /proc/meminfo /proc/stat /proc/version " +
	"/proc/version_signature /run/systemd/userdb /run/systemd/container /var/lib/sss/mc"
