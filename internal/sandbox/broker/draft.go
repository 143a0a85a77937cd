package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/records"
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
	writer caller
}

func (o *opening) openDraft(e *entry) reply {
	if len(o.b.drafts) == maxDrafts {
		return result(unix.EMFILE)
	}
	lease, err := o.leaseAfterSweep(draftCost)
	if err != nil {
		return result(err)
	}
	d := draft{lease: lease, path: e.path, name: e.name, dir: -1, real: -1, memory: -1, writer: o.caller()}
	theirs := -1
	r := o.makeEntry(e, o.mode, func(mode uint32) (err error) {
		theirs, err = o.makeDraft(&d, e, mode)
		return err
	}, &d.real)
	if r.errno != 0 {
		d.close()
		return r
	}
	o.b.drafts = append(o.b.drafts, d)
	return o.hand(theirs, nil)
}

func (o *opening) makeDraft(d *draft, e *entry, mode uint32) (theirs int, err error) {
	d.memory, err = unix.MemfdCreate(e.name, unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	theirs, err = o.keep(unix.Open(ownLink(d.memory), o.flags&(unix.O_ACCMODE|unix.O_APPEND)|unix.O_CLOEXEC, 0))
	if err != nil {
		return -1, err
	}
	d.mode = mode & 0o666 // see memfd
	if err := unix.Fchmod(d.memory, d.mode); err != nil {
		return -1, err
	}
	if err := unix.Flock(theirs, unix.LOCK_EX); err != nil {
		return -1, err
	}
	d.dir, err = dup(e.dir.fd)
	if err != nil {
		return -1, err
	}
	d.real, err = unix.Openat(e.dir.fd, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	return theirs, err
}

// settleClosedDrafts is called before each call is answered.
func (b *Broker) settleClosedDrafts() {
	b.drafts = slices.DeleteFunc(b.drafts, func(d draft) bool {
		if unix.Flock(d.memory, unix.LOCK_EX|unix.LOCK_NB) != nil {
			return false
		}
		b.settle(d)
		return true
	})
}

// settleDraftsOf is called once a command has ended.
func (b *Broker) settleDraftsOf(a *Attached) {
	b.drafts = slices.DeleteFunc(b.drafts, func(d draft) bool {
		if d.writer.command != a {
			return false
		}
		b.settle(d)
		return true
	})
}

func (b *Broker) settle(d draft) {
	defer d.close()
	text, err := readReviewed(d.memory)
	if err == nil {
		err = b.Files.JudgeContent(d.path, nil, text)
	}
	if err == nil {
		err = d.fill(text)
	}
	if err == nil {
		return
	}
	d.removeReal()
	d.writer.report(records.Violation{Kind: records.File, Operation: string(fsrules.Write), Target: d.path,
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
	if inodeOf(&named) == inodeOf(&real) {
		_ = unix.Unlinkat(d.dir, d.name, 0)
	}
}

func (d *draft) close() {
	closeAll(d.dir, d.real, d.memory)
	d.lease.Release()
}
