package files

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// The flags whose meaning we know. A later kernel's others are refused, as an
// earlier kernel would refuse them.
const (
	// firstOpenFlags are those up to O_TMPFILE, on amd64 and arm64 alike.
	firstOpenFlags = 1<<23 - 1
	resolveCached  = 0x20 // RESOLVE_CACHED, which only asks for speed
	resolveFlags   = unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS | unix.RESOLVE_NO_SYMLINKS |
		unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT | resolveCached
)

// OpenHow answers openat2. Its flags are in memory, where the tool could change
// them to ones that Landlock does not judge, so it never proceeds.
func (c *Call) OpenHow(arg PathArgument, howAddress, size uint64) trap.Reply {
	how, err := c.readOpenHow(howAddress, size)
	if err != nil {
		return trap.Result(err)
	}
	o := opening{Call: c, flags: int(how.Flags), mode: uint32(how.Mode), resolve: how.Resolve &^ resolveCached, mustNotProceed: true}
	var r trap.Reply
	if o.has(unix.O_PATH) {
		r = o.openPlace(arg)
	} else {
		r = o.resolveAndOpen(arg)
	}
	if r.Proceeds() {
		return trap.Result(unix.EACCES)
	}
	return r
}

func (c *Call) readOpenHow(address, size uint64) (unix.OpenHow, error) {
	var how unix.OpenHow
	if err := c.readExtensible(address, size, &how); err != nil {
		return how, err
	}
	if how.Flags&^firstOpenFlags != 0 || how.Resolve&^resolveFlags != 0 {
		return how, unix.EINVAL
	}
	// The kernel checks the combination before it finds that the path is empty.
	var empty byte
	noDirectory := -1
	_, _, errno := unix.Syscall6(unix.SYS_OPENAT2, uintptr(noDirectory), uintptr(unsafe.Pointer(&empty)), uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow, 0, 0)
	if errno != unix.ENOENT {
		return how, errno
	}
	return how, nil
}

// maxStructBytes bounds a structure that comes with its size.
const maxStructBytes = 4096

// readExtensible reads a structure that later kernels may add fields to. As in
// the kernel, fields that we do not know must be zero.
func (c *Call) readExtensible(address, size uint64, into any) error {
	known := binary.Size(into)
	if size < uint64(known) {
		return unix.EINVAL
	}
	if size > maxStructBytes {
		return unix.E2BIG
	}
	raw := make([]byte, size)
	if err := c.Read(address, raw); err != nil {
		return err
	}
	if slices.ContainsFunc(raw[known:], func(b byte) bool { return b != 0 }) {
		return unix.E2BIG
	}
	_, err := binary.Decode(raw, binary.NativeEndian, into)
	return err
}

// openPlace handles O_PATH. The kernel will not copy such a descriptor into
// another process, so the tool gets one for reading, which serves the same ends.
// Where there can be none, ENOSYS sends the caller back to openat.
func (o *opening) openPlace(arg PathArgument) trap.Reply {
	name, err := o.PathOf(arg)
	if err != nil {
		return o.fault(err)
	}
	resolver, err := o.resolver(arg.Dir, name)
	if err != nil {
		return o.fault(err)
	}
	lookup := 0
	if o.has(unix.O_NOFOLLOW) {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	f, err := resolver.FindNamed(arg.Dir, name, lookup)
	switch {
	case err != nil:
		return o.fault(err)
	case o.has(unix.O_DIRECTORY) && !f.Is(unix.S_IFDIR):
		return trap.Result(unix.ENOTDIR)
	case !f.Is(unix.S_IFDIR) && !f.Is(unix.S_IFREG):
		return trap.Result(unix.ENOSYS) // opening it could have effects
	case !o.judgeOpen(fsrules.Read, &f).Allowed || errors.Is(f.Permits(unix.R_OK), unix.EACCES):
		return trap.Result(unix.ENOSYS)
	}
	o.flags &^= unix.O_PATH
	return o.openExisting(&f)
}
