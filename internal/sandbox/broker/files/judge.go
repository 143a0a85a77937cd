package files

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/policies"
)

// judge decides an operation by the policy, and by what the sandbox owns.
func (c *Call) judge(op fsrules.Op, f *File) fsrules.Decision {
	return c.adapt(c.sandbox.Rules.Decide(op, f.Path), op, f)
}

// judgeEntry is Judge for an entry that the call may go on to change.
func (c *Call) judgeEntry(op fsrules.Op, e *Entry) fsrules.Decision {
	d := c.judge(op, &e.File)
	e.tmpEntry = d.TmpEntry
	return d
}

// adapt adds to a decision about a path what is known of the file behind it.
func (c *Call) adapt(d fsrules.Decision, op fsrules.Op, f *File) fsrules.Decision {
	for _, link := range f.via {
		if byLink := c.sandbox.Rules.DecideLink(op, link); !byLink.Allowed {
			return byLink
		}
	}
	d = c.sandbox.Rules.ForHarmless(d, f.FD)
	if f.Deleted {
		d = d.ForFormerName()
	}
	if d.Allowed && d.TmpEntry != "" && f.Exists() {
		d = c.confirmOwnTmp(d, f)
	}
	if d.Allowed {
		return d
	}
	return c.forOwned(d, f)
}

// Deny records a refused operation. ordinary is what file permissions say of
// it: what they refuse anyway is no violation.
func (c *Call) Deny(d fsrules.Decision, op fsrules.Op, f *File, ordinary error) trap.Reply {
	switch {
	case ordinary != nil:
		c.NoteFileCapability(op, f.Path, ordinary)
	case !d.ByKernel || !c.sandbox.Rules.Aliased(d):
		c.reportLack(op, cmp.Or(d.Path(), f.Path), d.Policies(), d.Reason(), d.Lacks())
	}
	switch {
	case d.ByKernel:
		return trap.Proceed() // Landlock refuses it, whatever the arguments become
	case ordinary != nil:
		return trap.Result(ordinary)
	}
	return trap.Result(unix.EACCES)
}

// ReportFile records a refusal that no grant would lift.
func (c *Call) ReportFile(op fsrules.Op, target string, rules []string, reason string) {
	c.reportLack(op, target, rules, reason, grant.Grant{})
}

func (c *Call) reportLack(op fsrules.Op, target string, rules []string, reason string, lacks grant.Grant) {
	watch := c.sandbox.Policy.Watch
	if watch == policies.WatchNone || watch == policies.WatchWrites && op == fsrules.Read || routine(op, target) {
		return
	}
	if why := fsrules.ProcReason(target, holdings{c}); why != "" {
		reason = why
		lacks = grant.Grant{}
	}
	c.reportOrKeep(events.Verdict{Attempt: events.File{Op: op, Path: target}, Policies: rules, Reason: reason, Lacks: lacks})
}

// Unresolved fails a call whose path we could not follow.
func (c *Call) Unresolved(op fsrules.Op, err error) trap.Reply {
	var outsider outsiderError
	switch {
	case errors.As(err, &outsider):
		c.ReportFile(op, outsider.path, nil, "")
	case errors.Is(err, unix.EACCES):
		c.noteClosedDirectory(op)
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENOMEM):
		c.CannotJudge() // our failure, not the path's
	}
	return trap.Result(err)
}

// Leave hands such a call to the kernel instead, which finds the same fault or
// applies Landlock, whose grants are never wider than the policy.
//
// We answer ourselves for a name that is missing or taken. By the time that the
// kernel looks, we may have changed that for another thread, and Landlock would
// then refuse what the policy allows. See TestParallelChangesAreNeverRefused.
func (c *Call) Leave(op fsrules.Op, err error) trap.Reply {
	failure := c.Unresolved(op, err)
	if slices.Contains([]unix.Errno{unix.ENOENT, unix.ENOTDIR, unix.EEXIST}, failure.Errno) {
		return failure
	}
	return trap.Proceed()
}

// routine reports whether a denial is one that runtimes provoke on their own
// and shrug off. Recording those would bury the ones that matter.
func routine(op fsrules.Op, target string) bool {
	// Every JVM tries to publish its counters here.
	if strings.HasPrefix(target, "/tmp/hsperfdata_") {
		return true
	}
	// Vite tries the nearest node_modules first, and then the project itself.
	if op == fsrules.Create && strings.HasSuffix(target, "/node_modules/.vite-temp") {
		return true
	}
	if op != fsrules.Read {
		// Python caches bytecode beside any module that it imports.
		return op == fsrules.Create && (path.Base(target) == "__pycache__" || path.Base(path.Dir(target)) == "__pycache__")
	}
	if pid, name := fsrules.ProcEntry(target); pid != 0 {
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

// MayWrite reports whether the rules in force let the tool write a resolved path.
func (c *Call) MayWrite(path string) bool { return c.sandbox.Rules.Decide(fsrules.Write, path).Allowed }
