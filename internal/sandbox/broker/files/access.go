package files

import (
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Access answers access and its kin, which Landlock does not see. It says no
// where open would, and leaves every other answer to the kernel. That is sound
// whatever the arguments become, as the call gives nothing but its answer.
func (c *Call) Access(arg PathArgument, mode, flags int) trap.Reply {
	const knownModes = unix.R_OK | unix.W_OK | unix.X_OK
	const knownFlags = unix.AT_EACCESS | unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH
	if mode&^knownModes != 0 || flags&^knownFlags != 0 {
		return trap.Proceed()
	}
	name, err := c.PathOf(arg)
	if err != nil {
		return trap.Proceed()
	}
	c.isProbe = true
	o := opening{Call: c, flags: openFlagsFor(mode), mustNotProceed: c.sandbox.Rules.Sealed()}
	if o.plainRead(arg.Dir, name) {
		return trap.Proceed()
	}
	f, err := c.FindNamed(arg.Dir, name, flags)
	if err != nil {
		return o.fault(err)
	}
	if f.Permits(uint32(mode)) != nil {
		return trap.Proceed() // refused without us
	}
	if o.writes() && !o.mayUse(fsrules.Write, &f) || o.reads() && !o.mayUse(fsrules.Read, &f) {
		return trap.Result(unix.EACCES)
	}
	return trap.Proceed()
}

// openFlagsFor returns the flags of the open that an access mode asks about.
func openFlagsFor(mode int) int {
	switch mode &^ unix.X_OK {
	case unix.R_OK | unix.W_OK:
		return unix.O_RDWR
	case unix.W_OK:
		return unix.O_WRONLY
	}
	return unix.O_RDONLY
}

// mayUse judges one half of a probe. To write to a directory is to make a file in it.
func (o *opening) mayUse(op fsrules.Op, f *File) bool {
	if op == fsrules.Write && f.Is(unix.S_IFDIR) && o.JudgeNew(unnamedEntryIn(f), fsrules.RegularFile).Allowed {
		return true
	}
	d := o.judgeOpen(op, f)
	if d.Allowed {
		return true
	}
	// Told no, git passes over its settings and ignore lists, and goes on to commit
	// what they would have kept out. Its open must fail instead, with a record.
	if op == fsrules.Read && path.Base(o.Binary()) == "git" {
		return true
	}
	o.Deny(d, op, f, nil)
	return false
}

// maxRefusedProbes is how many of a command's refused probes are kept.
const maxRefusedProbes = 3

// refusedProbes are the latest access calls that the policy said no to. Most
// programs ask in order to skip a file, so these are no violations by themselves.
// But some give up at a no, and then nothing else would explain their failure.
type refusedProbes struct {
	mu     sync.Mutex
	latest []events.Verdict
}

func (p *refusedProbes) add(v events.Verdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = slices.DeleteFunc(p.latest, func(earlier events.Verdict) bool { return earlier.Attempt == v.Attempt })
	p.latest = append(p.latest, v)
	if len(p.latest) > maxRefusedProbes {
		p.latest = slices.Delete(p.latest, 0, 1)
	}
}

// RefusedProbes returns the latest access calls that the policy said no to. Any
// goroutine may call it.
func (cmd *Command) RefusedProbes() []events.Verdict {
	cmd.probes.mu.Lock()
	defer cmd.probes.mu.Unlock()
	return slices.Clone(cmd.probes.latest)
}

// reportOrKeep records a violation. It only keeps that of a probe, and one that a person may be asked about.
func (c *Call) reportOrKeep(v events.Verdict) {
	switch {
	case c.isProbe:
		v.By = c.Caller().Process
		c.command.probes.add(v)
	case c.command.Asker != nil && !v.Lacks.Files.Empty() && v.Attempt.(events.File).Op != fsrules.Exec:
		c.refusals = append(c.refusals, v)
	default:
		c.Report(v)
	}
}

// Refusals returns the violations that were kept for asking. The caller must ask or record.
func (c *Call) Refusals() []events.Verdict { return c.refusals }
