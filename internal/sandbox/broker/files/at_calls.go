package files

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// The calls of Linux 6.13 and later that take their values in a structure.

// NamedOrEmpty is Named, except that with AT_EMPTY_PATH the path may be null.
func NamedOrEmpty(path PathArgument, flags int) Subject {
	if flags&unix.AT_EMPTY_PATH != 0 {
		return NamedOrOpened(path, flags)
	}
	return Named(path, flags)
}

// xattrArgs is struct xattr_args.
type xattrArgs struct {
	Value       uint64
	Size, Flags uint32
}

// SetXattrAt answers setxattrat.
func (c *Call) SetXattrAt(s Subject, nameAddress, argsAddress, argsSize uint64) trap.Reply {
	var args xattrArgs
	if err := c.readExtensible(argsAddress, argsSize, &args); err != nil {
		return trap.Result(err)
	}
	return c.SetXattr(s, nameAddress, args.Value, uint64(args.Size), int(args.Flags))
}

// GetXattrAt answers getxattrat.
func (c *Call) GetXattrAt(s Subject, nameAddress, argsAddress, argsSize uint64) trap.Reply {
	var args xattrArgs
	if err := c.readExtensible(argsAddress, argsSize, &args); err != nil {
		return trap.Result(err)
	}
	if args.Flags != 0 {
		return trap.Result(unix.EINVAL)
	}
	return c.GetXattr(s, nameAddress, args.Value, uint64(args.Size))
}

// SetFileAttributes answers file_setattr, which is chattr by path.
func (c *Call) SetFileAttributes(s Subject, address, size uint64) trap.Reply {
	var attributes [24]byte // struct file_attr
	if err := c.readExtensible(address, size, &attributes); err != nil {
		return trap.Result(err)
	}
	return c.alter(s, byOwner, func(f *File) error {
		link, err := unix.BytePtrFromString(trap.OwnLink(f.FD))
		if err != nil {
			return err
		}
		anywhere := unix.AT_FDCWD
		_, _, errno := unix.Syscall6(unix.SYS_FILE_SETATTR, uintptr(anywhere), uintptr(unsafe.Pointer(link)),
			uintptr(unsafe.Pointer(&attributes)), uintptr(len(attributes)), 0, 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
}
