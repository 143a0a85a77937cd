package fsrules

import (
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's limit on symlinks in one path.
const maxLinks = 40

type resolution struct {
	path  string   // where it leads, or would once created
	links []string // the symlinks on the way
	dir   bool
	err   error // the first fault on the way
}

// Resolve follows the symlinks of an absolute path, as far as it exists.
func Resolve(p string) string { return resolve(p).path }

// resolve differs from filepath.EvalSymlinks in reporting the links, and in
// going on past a missing name, since ".." can lead back to a link.
func resolve(p string) resolution {
	if !path.IsAbs(p) {
		return resolution{err: unix.ENOENT}
	}
	found := resolution{path: "/", dir: true}
	for rest := p; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" {
			continue
		}
		next := path.Join(found.path, name)
		var stat unix.Stat_t
		found.noteFault(unix.Lstat(next, &stat))
		kind := stat.Mode & unix.S_IFMT
		if kind == unix.S_IFLNK && len(found.links) <= maxLinks {
			rest = found.follow(next) + "/" + rest
			continue
		}
		found.path = next
		found.dir = kind == unix.S_IFDIR
	}
	return found
}

// follow notes a link, and returns its target.
func (r *resolution) follow(link string) string {
	r.links = append(r.links, link)
	if len(r.links) > maxLinks {
		r.noteFault(unix.ELOOP)
	}
	target, err := os.Readlink(link)
	r.noteFault(err)
	if path.IsAbs(target) {
		r.path = "/"
	}
	return target
}

func (r *resolution) noteFault(err error) {
	if r.err == nil {
		r.err = err
	}
}

// typeAt returns the S_IFMT bits of what has the name p, or 0 if nothing has.
func typeAt(p string) uint32 {
	var stat unix.Stat_t
	if unix.Lstat(p, &stat) != nil {
		return 0
	}
	return stat.Mode & unix.S_IFMT
}

// readSmallFile reads a regular file. A tool may have put a FIFO or a link there.
func readSmallFile(p string) ([]byte, error) {
	if typeAt(p) != unix.S_IFREG {
		return nil, fmt.Errorf("%q is not a regular file", p)
	}
	file, err := os.OpenFile(p, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxReviewedBytes+1))
	if len(text) > MaxReviewedBytes {
		return nil, fmt.Errorf("%q is larger than %d bytes", p, MaxReviewedBytes)
	}
	return text, err
}
