package files

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// plainRead reports whether an open only reads, follows no link, and leads to
// something that Landlock grants or to nothing. Most do, and telling takes two
// calls where resolving takes seven. Landlock still judges the open, so a race
// can spoil only its record.
func (o *opening) plainRead(dir int, name string) bool {
	if o.mustNotProceed || o.writes() || o.has(unix.O_CREAT) || name == "" {
		return false
	}
	full := name
	if name[0] != '/' {
		start, err := o.startPath(dir)
		if err != nil || !strings.HasPrefix(start, "/") || strings.HasSuffix(start, DeletedSuffix) {
			return false
		}
		full = start + "/" + name
	}
	clean := path.Clean(full)
	if paths.Within(clean, "/proc") || clean == accountsFile || o.sandbox.mayBeJavaStore(clean) {
		return false
	}
	if d := o.sandbox.Rules.Decide(fsrules.Read, clean); !d.Allowed || !d.ByKernel {
		return false
	}
	// What permissions refuse needs a record only if the tool is root.
	if o.sandbox.TookCapability(unix.CAP_DAC_OVERRIDE) && errors.Is(unix.Faccessat2(unix.AT_FDCWD, full, unix.R_OK, unix.AT_EACCESS), unix.EACCES) {
		return false
	}
	if o.has(unix.O_NOFOLLOW) && !strings.Contains(name, "/") {
		return true
	}
	// Asking for a directory spares us a descriptor to close for any other file.
	fd, err := o.CloseAtEnd(unix.Openat2(unix.AT_FDCWD, full, &unix.OpenHow{Flags: pathOnly | unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_SYMLINKS}))
	return fd >= 0 || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENOENT)
}
