package files

import (
	"strings"

	"golang.org/x/sys/unix"
)

// File is something that a path led to, held so that it cannot be swapped.
type File struct {
	FD   int    // O_PATH; -1 for an entry that does not exist
	Path string // as the kernel names fd, so the check and the use agree
	Stat unix.Stat_t
	// Deleted means that path is only a former name, which may now be another file's.
	Deleted bool
	// via lists the symlinks that the path went through, if the rules judge them.
	via []string
}

// Exists reports whether there is a file behind the path.
func (f *File) Exists() bool { return f.FD >= 0 }

// Is reports whether the file exists and has this S_IF type.
func (f *File) Is(kind uint32) bool { return f.Exists() && f.Stat.Mode&unix.S_IFMT == kind }

// anonymous reports whether f is a pipe, socket, memfd or the like, which only
// a descriptor of the sandbox's own can lead to.
func (f *File) anonymous() bool { return !strings.HasPrefix(f.Path, "/") || f.IsMemfd() }

// IsMemfd reports whether the file is held only in memory.
func (f *File) IsMemfd() bool { return f.Stat.Nlink == 0 && strings.HasPrefix(f.Path, "/memfd:") }

// Permits reports whether ordinary permissions give the tool this access.
func (f *File) Permits(access uint32) error {
	return unix.Faccessat2(f.FD, "", access, unix.AT_EMPTY_PATH|unix.AT_EACCESS)
}

// Entry is a name in a directory, and what it holds now.
type Entry struct {
	File
	Dir   File
	Name  string
	slash string // "/" if the path ended in one
	// tmpEntry is the entry of /tmp that this is or lies in, once it has been judged.
	tmpEntry string
}

// Inode identifies a file for as long as it exists.
type Inode struct{ dev, ino uint64 }

// InodeOf returns the identity of the file that stat describes.
func InodeOf(stat *unix.Stat_t) Inode { return Inode{stat.Dev, stat.Ino} }
