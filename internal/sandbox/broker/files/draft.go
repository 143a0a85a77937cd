package files

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const (
	// maxDrafts bounds the drafts that are open at once. Every call looks at each.
	maxDrafts = 32
	// draftCost is the descriptors that a draft holds.
	draftCost = 3
)

// draft is a new file whose content must be reviewed, as when cp copies a
// repository. Writes cannot be trapped, so the tool gets a file in memory. Once
// it has closed that, and before we answer its next call, we fill the real one.
type draft struct {
	path, name string
	dir, real  int
	// memory is our own opening of the tool's file. Theirs holds a lock, which
	// shows us when it has been closed.
	memory int
	mode   uint32 // of the file in memory, when it was made
	lease  *descriptors.Lease
	writer trap.Caller
}

func (o *opening) openDraft(e *Entry) trap.Reply {
	if len(o.sandbox.drafts) == maxDrafts {
		return trap.Result(unix.EMFILE)
	}
	lease, err := o.LeaseAfterSweep(draftCost)
	if err != nil {
		return trap.Result(err)
	}
	d := draft{lease: lease, path: e.Path, name: e.Name, dir: -1, real: -1, memory: -1, writer: o.Caller()}
	theirs := -1
	r := o.MakeEntry(e, o.mode, func(mode uint32) (err error) {
		theirs, err = o.makeDraft(&d, e, mode)
		return err
	}, &d.real)
	if r.Errno != 0 {
		d.close()
		return r
	}
	o.sandbox.drafts = append(o.sandbox.drafts, d)
	return o.hand(theirs, nil)
}

func (o *opening) makeDraft(d *draft, e *Entry, mode uint32) (theirs int, err error) {
	d.memory, err = unix.MemfdCreate(e.Name, unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	theirs, err = o.CloseAtEnd(unix.Open(trap.OwnLink(d.memory), o.flags&(unix.O_ACCMODE|unix.O_APPEND)|unix.O_CLOEXEC, 0))
	if err != nil {
		return -1, err
	}
	d.mode = mode & 0o666 // see Memfd
	if err := unix.Fchmod(d.memory, d.mode); err != nil {
		return -1, err
	}
	if err := unix.Flock(theirs, unix.LOCK_EX); err != nil {
		return -1, err
	}
	d.dir, err = trap.Dup(e.Dir.FD)
	if err != nil {
		return -1, err
	}
	d.real, err = unix.Openat(e.Dir.FD, e.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	return theirs, err
}

// SettleClosedDrafts is called before each call is answered.
func (sb *Sandbox) SettleClosedDrafts() {
	sb.drafts = slices.DeleteFunc(sb.drafts, func(d draft) bool {
		if unix.Flock(d.memory, unix.LOCK_EX|unix.LOCK_NB) != nil {
			return false
		}
		sb.settle(d)
		return true
	})
}

// settleDraftsOf is called once a command has ended.
func (sb *Sandbox) settleDraftsOf(cmd *Command) {
	sb.drafts = slices.DeleteFunc(sb.drafts, func(d draft) bool {
		if d.writer.Command != cmd.Command {
			return false
		}
		sb.settle(d)
		return true
	})
}

func (sb *Sandbox) settle(d draft) {
	defer d.close()
	text, err := readReviewed(d.memory)
	if err == nil {
		err = sb.Rules.JudgeContent(d.path, nil, text)
	}
	if err == nil {
		err = d.fill(text)
	}
	if err == nil {
		return
	}
	d.removeReal()
	d.writer.Report(events.Verdict{Attempt: events.File{Op: fsrules.Write, Path: d.path},
		Policies: []string{"protect"}, Reason: refusedContent(d.path, err)})
}

func (d *draft) fill(text []byte) error {
	if err := writeAll(d.real, text); err != nil {
		return err
	}
	var written, real unix.Stat_t
	if err := unix.Fstat(d.memory, &written); err != nil {
		return err
	}
	if err := unix.Fstat(d.real, &real); err != nil {
		return err
	}
	if written.Mode&0o777 == d.mode {
		written.Mode = real.Mode // the tool did not change it
	}
	return copyAttributes(d.real, &written)
}

// removeReal removes the empty file, unless its name has since gone to another.
func (d *draft) removeReal() {
	var named, real unix.Stat_t
	if unix.Fstatat(d.dir, d.name, &named, unix.AT_SYMLINK_NOFOLLOW) != nil || unix.Fstat(d.real, &real) != nil {
		return
	}
	if InodeOf(&named) == InodeOf(&real) {
		_ = unix.Unlinkat(d.dir, d.name, 0)
	}
}

func (d *draft) close() {
	trap.CloseAll(d.dir, d.real, d.memory)
	d.lease.Release()
}
