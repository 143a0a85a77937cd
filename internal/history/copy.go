package history

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// A dry run refuses a workdir that holds more than this.
const (
	maxCopiedPaths = 200_000
	maxCopiedBytes = 2 << 30
)

// CopyConfig describes the copy that a dry run works in.
type CopyConfig struct {
	// Workdir is free of links. Dir does not exist yet, and no tool can reach it meanwhile.
	Workdir, Dir string
	// State is sandboxd's own directory, which is left empty if the workdir holds it.
	State string
	// Shows reports whether the tool may read the regular file that fd holds.
	Shows func(path string, fd int) bool
	// Copied is told of each file that is shown, and of its copy.
	Copied func(path string, fd, copyFD int)
}

// Copy is a private copy of a workdir. It only ever reads the workdir.
type Copy struct {
	CopyConfig
	files tree
	// byPath has what was copied, by its path in the workdir.
	byPath map[string]*copied
	// byCopyID finds the same by the ID of the copy.
	byCopyID map[string]*copied
	// firstName is where each file with several names was copied to, by its ID.
	firstName map[string]string
}

// copied is a file and its copy, as they were before the run.
type copied struct {
	path           string
	original, copy *State
	// withheld means that the copy has none of the file's content.
	withheld bool
}

// MakeCopy copies a workdir. It keeps modes, times, links and holes, and follows no link.
func MakeCopy(config CopyConfig) (*Copy, error) {
	c := &Copy{CopyConfig: config, byPath: map[string]*copied{}, byCopyID: map[string]*copied{}, firstName: map[string]string{}}
	if err := c.checkSize(); err != nil {
		return nil, err
	}
	defer c.files.close()
	if err := c.add(c.Workdir); err != nil {
		return nil, fmt.Errorf("copy the workdir for the dry run: %w", err)
	}
	return c, nil
}

// checkSize stops at the limit, so that a refusal is quick however large the tree is.
func (c *Copy) checkSize() error {
	var count, bytes int64
	return filepath.WalkDir(c.Workdir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == c.State {
			return fs.SkipDir // nor will it be copied
		}
		count++
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() {
			const blockBytes = 512
			bytes += min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*blockBytes)
		}
		if count > maxCopiedPaths || bytes > maxCopiedBytes {
			return errTooLarge()
		}
		return nil
	})
}

func errTooLarge() error {
	return fmt.Errorf("a dry run copies the workdir, which may hold at most %d paths and %d GiB; name a smaller one, or run the command and undo it",
		maxCopiedPaths, maxCopiedBytes>>30)
}

func (c *Copy) inCopy(name string) string    { return c.Dir + name[len(c.Workdir):] }
func (c *Copy) inWorkdir(name string) string { return c.Workdir + name[len(c.Dir):] }

// add copies a path, and all beneath it.
func (c *Copy) add(name string) error {
	if len(c.byPath) > maxCopiedPaths {
		return errTooLarge()
	}
	err := c.files.with(name, func(fd int, state *State) error {
		isDevice := state.Type() == unix.S_IFCHR || state.Type() == unix.S_IFBLK
		if state == nil || isDevice {
			return nil
		}
		file := &copied{path: name, original: state}
		if err := c.create(file, fd); err != nil {
			return err
		}
		return c.finish(file, fd)
	})
	if errors.Is(err, unix.EACCES) && name != c.Workdir {
		return nil // it lies in a directory that can be listed, and not entered
	}
	return err
}

func (c *Copy) create(file *copied, fd int) error {
	to := c.inCopy(file.path)
	switch file.original.Type() {
	case unix.S_IFDIR:
		return c.createDir(file.path)
	case unix.S_IFREG:
		return c.createRegular(file, fd)
	case unix.S_IFLNK:
		return os.Symlink(c.targetInCopy(file.path, string(file.original.Target)), to)
	}
	return unix.Mknod(to, file.original.Type()|0o600, 0)
}

func (c *Copy) createDir(name string) error {
	if err := os.Mkdir(c.inCopy(name), 0o700); err != nil || name == c.State {
		return err
	}
	children, err := c.files.list(name)
	if err != nil {
		return ignoreShut(err)
	}
	for _, child := range children {
		if err := c.add(name + "/" + child); err != nil {
			return err
		}
	}
	return nil
}

// ignoreShut passes over what the tool could not read either.
func ignoreShut(err error) error {
	if errors.Is(err, unix.EACCES) {
		return nil
	}
	return err
}

func (c *Copy) createRegular(file *copied, fd int) error {
	to := c.inCopy(file.path)
	// Not reopen, which would change the mode of a file that its owner has shut.
	from, err := os.OpenFile(fdPath(fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if ignoreShut(err) != nil {
		return fmt.Errorf("%q: %s", file.path, reasonOf(err))
	}
	defer from.Close()
	file.withheld = err != nil || !c.Shows(file.path, fd)
	if file.withheld {
		// A tool that knew the content could have the file taken for a harmless one.
		return os.WriteFile(to, []byte(rand.Text()), 0o600)
	}
	if first := c.firstName[file.original.ID]; first != "" && os.Link(first, to) == nil {
		return nil
	}
	if file.original.Links > 1 {
		c.firstName[file.original.ID] = to
	}
	made, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(copyBytes(made, from, file.original.Size), made.Close())
}

// targetInCopy makes a link lead to the same place, or to the copy of that.
func (c *Copy) targetInCopy(link, target string) string {
	if paths.Within(target, c.Workdir) {
		return c.inCopy(target)
	}
	if path.IsAbs(target) {
		return target
	}
	depth := strings.Count(link[len(c.Workdir):], "/") - 1
	if !strings.HasPrefix(path.Clean(target)+"/", strings.Repeat("../", depth+1)) {
		return target
	}
	outside := path.Join(path.Dir(link), target)
	if paths.Within(outside, c.Workdir) {
		return c.inCopy(outside)
	}
	return outside
}

// finish gives a copy the original's attributes, and notes both.
func (c *Copy) finish(file *copied, fd int) error {
	to := c.inCopy(file.path)
	made, err := unix.Open(to, pathOnly, 0)
	if err != nil {
		return err
	}
	defer unix.Close(made)
	// The state's file system may take no extended attributes. The rest is set all the same.
	err = setAttributes(made, file.original)
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("%q: %w", file.path, err)
	}
	if !file.original.isRegular() {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(file.original.Modified)}
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, to, times, unix.AT_SYMLINK_NOFOLLOW) // no change is judged by these
	}
	file.copy, err = stateOf(made)
	if err != nil {
		return err
	}
	c.byPath[file.path] = file
	c.byCopyID[file.copy.ID] = file
	if file.original.isRegular() && !file.withheld {
		c.Copied(file.path, fd, made)
	}
	return nil
}
