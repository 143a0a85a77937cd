package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// A few protected files may change if their content is harmless, as git's
// configuration does all day. The tool never gets such a file open for writing,
// nor gives its name to a file of its own: either would let it change the content
// after our check. We write the file, from the copy that we judged.

// JudgeNew judges giving e's name to a file of some type.
func (c *Call) JudgeNew(e *Entry, holds fsrules.FileType) fsrules.Decision {
	d := c.sandbox.Rules.DecideNew(e.Path, holds)
	d = c.adapt(d, fsrules.Create, &e.File)
	e.tmpEntry = d.TmpEntry
	return d
}

// Admit is the last step before an entry that was allowed is made.
func (c *Call) Admit(d fsrules.Decision, e *Entry) error {
	if !d.CompletesRepository {
		return nil
	}
	for _, name := range fsrules.ConfigNames() {
		config, err := c.entryFrom(e.Dir.FD, name)
		if err != nil {
			return err
		}
		if !config.Is(unix.S_IFREG) {
			continue
		}
		text, err := c.readWhole(&config.File)
		if err != nil {
			return err
		}
		if err := c.writeReviewed(&config, nil, text, &config.Stat); err != nil {
			return err
		}
	}
	return nil
}

// renameReviewed carries out the rename with which git replaces its configuration.
func (c *Call) renameReviewed(from, to *Entry) trap.Reply {
	after, err := c.readWhole(&from.File)
	if err != nil {
		return trap.Result(err)
	}
	var before []byte
	if to.Exists() {
		before, err = c.readWhole(&to.File)
		if err != nil {
			return trap.Result(err)
		}
	}
	return c.change(func() error {
		if err := c.writeReviewed(to, before, after, &from.Stat); err != nil {
			return err
		}
		return c.recordRemoval(from, func() error { return unix.Unlinkat(from.Dir.FD, from.Name, 0) })
	}, from, to)
}

// writeReviewed makes e hold after, if that is harmless, and else records why not.
func (c *Call) writeReviewed(e *Entry, before, after []byte, like *unix.Stat_t) error {
	if err := c.sandbox.Rules.JudgeContent(e.Path, before, after); err != nil {
		c.ReportFile(fsrules.Write, e.Path, []string{"protect"}, refusedContent(e.Path, err))
		return unix.EACCES
	}
	return c.replaceWithOwnCopy(e, func(fd int) error {
		if err := writeAll(fd, after); err != nil {
			return err
		}
		return copyAttributes(fd, like)
	})
}

func refusedContent(path string, why error) string {
	return fmt.Sprintf("%q decides what runs outside the sandbox, and this content was refused: %v; protect.except can let it through.", path, why)
}

// replaceWithOwnCopy gives e's name to a new file, which only fill has had open.
func (c *Call) replaceWithOwnCopy(e *Entry, fill func(fd int) error) error {
	name := fsrules.ReviewedPrefix + rand.Text()
	fd, err := unix.Openat(e.Dir.FD, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(fill(fd), unix.Close(fd))
	if err == nil {
		err = c.recordRemoval(e, func() error { return unix.Renameat(e.Dir.FD, name, e.Dir.FD, e.Name) })
	}
	if err != nil {
		_ = unix.Unlinkat(e.Dir.FD, name, 0)
	}
	return err
}

func (c *Call) openToRead(f *File) (int, error) {
	if !f.Is(unix.S_IFREG) {
		return -1, unix.EACCES
	}
	return c.CloseAtEnd(unix.Openat(c.sandbox.ownFDs, strconv.Itoa(f.FD), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
}

func (c *Call) readWhole(f *File) ([]byte, error) {
	fd, err := c.openToRead(f)
	if err != nil {
		return nil, err
	}
	return readReviewed(fd)
}

// readReviewed reads one byte more than JudgeContent takes, for it to refuse.
func readReviewed(fd int) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(descriptor(fd), 0, fsrules.MaxReviewedBytes+1))
}

// descriptor reads a file without owning it, as an os.File would.
type descriptor int

func (d descriptor) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := unix.Pread(int(d), buf, offset)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// mayWritePointer reports whether the caller has a reason to write a file that
// points git at a repository: it is git, or it makes a new one, as cp and tar do.
// uv does not start unless it can open an empty one in its cache, which keeps a
// package's build from finding a repository above.
func (o *opening) mayWritePointer() bool {
	return o.has(unix.O_CREAT|unix.O_EXCL) || slices.Contains([]string{"git", "uv"}, path.Base(o.Binary()))
}

// mayDraft reports whether the caller could be copying a tree. A shell is
// writing what it was told to, and only a failed open tells it of a refusal.
func (o *opening) mayDraft() bool {
	if o.writes() && o.has(unix.O_CREAT|unix.O_EXCL) {
		return true
	}
	return o.writes() && !slices.Contains(strings.Fields(argv.Shells), o.programName())
}

// programName tells BusyBox's cp from its shell, by the name that it gives itself.
// The tool can choose that name, and gains nothing: a draft is reviewed either way.
func (o *opening) programName() string {
	name := path.Base(o.Binary())
	if name != "busybox" {
		return name
	}
	applet, _ := proc.Read(o.TID(), "comm")
	return strings.TrimSpace(string(applet))
}
