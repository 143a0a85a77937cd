package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

func fileCalls() rules {
	const why = "judged by the file rules"
	return slices.Concat(
		opens("open", why, 1, func(c *Call) trap.Reply {
			return c.Files.Open(c.Files.Path(0), c.Int(1), c.Uint32(2))
		}),
		opens("openat", why, 2, func(c *Call) trap.Reply {
			return c.Files.Open(c.Files.PathAt(0), c.Int(2), c.Uint32(3))
		}),
		handle("openat2", why, func(c *Call) trap.Reply {
			return c.Files.OpenHow(c.Files.PathAt(0), c.Args[2], c.Args[3])
		}),
		// A question about existence or execution alone is left to the kernel.
		handle("access", why, func(c *Call) trap.Reply {
			return c.Files.Access(c.Files.Path(0), c.Int(1), 0)
		}).forEach(1, has, unix.R_OK, unix.W_OK),
		handle("faccessat", why, func(c *Call) trap.Reply {
			return c.Files.Access(c.Files.PathAt(0), c.Int(2), 0)
		}).forEach(2, has, unix.R_OK, unix.W_OK),
		handle("faccessat2", why, func(c *Call) trap.Reply {
			return c.Files.Access(c.Files.PathAt(0), c.Int(2), c.Int(3))
		}).forEach(2, has, unix.R_OK, unix.W_OK),
		handle("creat", why, func(c *Call) trap.Reply {
			return c.Files.Open(c.Files.Path(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.Uint32(1))
		}),
		handle("truncate", why, func(c *Call) trap.Reply {
			return c.Files.Truncate(c.Files.Path(0), int64(c.Args[1]))
		}),
		handle("mkdir", why, func(c *Call) trap.Reply {
			return c.Files.Mkdir(c.Files.Path(0), c.Uint32(1))
		}),
		handle("mkdirat", why, func(c *Call) trap.Reply {
			return c.Files.Mkdir(c.Files.PathAt(0), c.Uint32(2))
		}),
		handle("mknod", why, func(c *Call) trap.Reply {
			return c.Files.Mknod(c.Files.Path(0), c.Uint32(1))
		}),
		handle("mknodat", why, func(c *Call) trap.Reply {
			return c.Files.Mknod(c.Files.PathAt(0), c.Uint32(2))
		}),
		handle("symlink", why, func(c *Call) trap.Reply {
			return c.Files.Symlink(c.Args[0], c.Files.Path(1))
		}),
		handle("symlinkat", why, func(c *Call) trap.Reply {
			return c.Files.Symlink(c.Args[0], c.Files.PathAt(1))
		}),
		handle("link", why, func(c *Call) trap.Reply {
			return c.Files.Link(c.Files.Path(0), c.Files.Path(1), 0)
		}),
		handle("linkat", why, func(c *Call) trap.Reply {
			return c.Files.Link(c.Files.PathAt(0), c.Files.PathAt(2), c.Int(4))
		}),
		handle("unlink", why, func(c *Call) trap.Reply {
			return c.Files.Unlink(c.Files.Path(0), 0)
		}),
		handle("unlinkat", why, func(c *Call) trap.Reply {
			return c.Files.Unlink(c.Files.PathAt(0), c.Int(2))
		}),
		handle("rmdir", why, func(c *Call) trap.Reply {
			return c.Files.Unlink(c.Files.Path(0), unix.AT_REMOVEDIR)
		}),
		handle("rename", why, func(c *Call) trap.Reply {
			return c.Files.Rename(c.Files.Path(0), c.Files.Path(1), 0)
		}),
		handle("renameat", why, func(c *Call) trap.Reply {
			return c.Files.Rename(c.Files.PathAt(0), c.Files.PathAt(2), 0)
		}),
		handle("renameat2", why, func(c *Call) trap.Reply {
			return c.Files.Rename(c.Files.PathAt(0), c.Files.PathAt(2), uint(c.Uint32(4)))
		}),
		handle("memfd_create", why, func(c *Call) trap.Reply {
			return c.Files.Memfd(c.Args[0], c.Int(1))
		}),
		handle("execve", why, func(c *Call) trap.Reply {
			return c.Process.Exec(c.Files.Path(0), 0, c.Args[1], c.Args[2])
		}),
		handle("execveat", why, func(c *Call) trap.Reply {
			return c.Process.Exec(c.Files.PathAt(0), c.Int(4), c.Args[2], c.Args[3])
		}),
	)
}

// opens traps every open, or where reads are skipped, those that can write,
// create or truncate. flags is the index of that argument.
func opens(name, why string, flags uint, open Handler) rules {
	// Only the broker can give shm_open its files.
	sharedMemory := Condition{Arg: flags, Mask: unix.O_NOCTTY | unix.O_NONBLOCK | noFollow, Value: noFollow}
	quick := quickOpen(int(flags))
	return slices.Concat(
		handle(name, why, open).quickly(quick).only(readsTrapped),
		handle(name, why, open).forEach(flags, has, unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC, tmpfileBit).only(readsSkipped),
		handle(name, why, open).quickly(quick).when(sharedMemory).only(readsSkipped),
	)
}

// quickOpen is for open or openat, given the index of its flags.
func quickOpen(flags int) *Quick {
	return &Quick{
		Suits: func(c *Call) bool { return files.OnlyReads(c.Int(flags)) },
		Handle: func(c *Call) (trap.Reply, bool) {
			if flags == 1 {
				return c.Files.QuickOpen(c.Files.Path(0), c.Int(flags))
			}
			return c.Files.QuickOpen(c.Files.PathAt(0), c.Int(flags))
		},
	}
}

func metadataCalls() rules {
	const why = "judged by the file rules"
	return slices.Concat(
		handle("chmod", why, func(c *Call) trap.Reply {
			return c.Files.Chmod(files.Named(c.Files.Path(0), 0), c.Uint32(1))
		}),
		handle("fchmod", why, func(c *Call) trap.Reply {
			return c.Files.Chmod(files.Opened(c.Int(0)), c.Uint32(1))
		}),
		handle("fchmodat", why, func(c *Call) trap.Reply {
			return c.Files.Chmod(files.Named(c.Files.PathAt(0), 0), c.Uint32(2))
		}),
		handle("fchmodat2", why, func(c *Call) trap.Reply {
			return c.Files.Chmod(files.Named(c.Files.PathAt(0), c.Int(3)), c.Uint32(2))
		}),
		handle("chown", why, func(c *Call) trap.Reply {
			return c.Files.Chown(files.Named(c.Files.Path(0), 0), c.Int(1), c.Int(2))
		}),
		handle("lchown", why, func(c *Call) trap.Reply {
			return c.Files.Chown(files.Named(c.Files.Path(0), unix.AT_SYMLINK_NOFOLLOW), c.Int(1), c.Int(2))
		}),
		handle("fchown", why, func(c *Call) trap.Reply {
			return c.Files.Chown(files.Opened(c.Int(0)), c.Int(1), c.Int(2))
		}),
		handle("fchownat", why, func(c *Call) trap.Reply {
			return c.Files.Chown(files.Named(c.Files.PathAt(0), c.Int(4)), c.Int(2), c.Int(3))
		}),
		handle("utime", why, func(c *Call) trap.Reply {
			return c.Files.SetTimes(files.Named(c.Files.Path(0), 0), c.Args[1], files.WholeSeconds)
		}),
		handle("utimes", why, func(c *Call) trap.Reply {
			return c.Files.SetTimes(files.Named(c.Files.Path(0), 0), c.Args[1], files.Microseconds)
		}),
		handle("futimesat", why, func(c *Call) trap.Reply {
			return c.Files.SetTimes(files.NamedOrOpened(c.Files.PathAt(0), 0), c.Args[2], files.Microseconds)
		}),
		handle("utimensat", why, func(c *Call) trap.Reply {
			return c.Files.SetTimes(files.NamedOrOpened(c.Files.PathAt(0), c.Int(3)), c.Args[2], files.Nanoseconds)
		}),
		handle("setxattr", why, func(c *Call) trap.Reply {
			return c.Files.SetXattr(files.Named(c.Files.Path(0), 0), c.Args[1], c.Args[2], c.Args[3], c.Int(4))
		}),
		handle("lsetxattr", why, func(c *Call) trap.Reply {
			return c.Files.SetXattr(files.Named(c.Files.Path(0), unix.AT_SYMLINK_NOFOLLOW), c.Args[1], c.Args[2], c.Args[3], c.Int(4))
		}),
		handle("fsetxattr", why, func(c *Call) trap.Reply {
			return c.Files.SetXattr(files.Opened(c.Int(0)), c.Args[1], c.Args[2], c.Args[3], c.Int(4))
		}),
		handle("removexattr", why, func(c *Call) trap.Reply {
			return c.Files.RemoveXattr(files.Named(c.Files.Path(0), 0), c.Args[1])
		}),
		handle("lremovexattr", why, func(c *Call) trap.Reply {
			return c.Files.RemoveXattr(files.Named(c.Files.Path(0), unix.AT_SYMLINK_NOFOLLOW), c.Args[1])
		}),
		handle("fremovexattr", why, func(c *Call) trap.Reply {
			return c.Files.RemoveXattr(files.Opened(c.Int(0)), c.Args[1])
		}),
		handle("getxattr", why, func(c *Call) trap.Reply {
			return c.Files.GetXattr(files.Named(c.Files.Path(0), 0), c.Args[1], c.Args[2], c.Args[3])
		}),
		handle("lgetxattr", why, func(c *Call) trap.Reply {
			return c.Files.GetXattr(files.Named(c.Files.Path(0), unix.AT_SYMLINK_NOFOLLOW), c.Args[1], c.Args[2], c.Args[3])
		}),
		handle("listxattr", why, func(c *Call) trap.Reply {
			return c.Files.ListXattrs(files.Named(c.Files.Path(0), 0), c.Args[1], c.Args[2])
		}),
		handle("llistxattr", why, func(c *Call) trap.Reply {
			return c.Files.ListXattrs(files.Named(c.Files.Path(0), unix.AT_SYMLINK_NOFOLLOW), c.Args[1], c.Args[2])
		}),
		handle("setxattrat", why, func(c *Call) trap.Reply {
			return c.Files.SetXattrAt(files.NamedOrEmpty(c.Files.PathAt(0), c.Int(2)), c.Args[3], c.Args[4], c.Args[5])
		}),
		handle("getxattrat", why, func(c *Call) trap.Reply {
			return c.Files.GetXattrAt(files.NamedOrEmpty(c.Files.PathAt(0), c.Int(2)), c.Args[3], c.Args[4], c.Args[5])
		}),
		handle("listxattrat", why, func(c *Call) trap.Reply {
			return c.Files.ListXattrs(files.NamedOrEmpty(c.Files.PathAt(0), c.Int(2)), c.Args[3], c.Args[4])
		}),
		handle("removexattrat", why, func(c *Call) trap.Reply {
			return c.Files.RemoveXattr(files.NamedOrEmpty(c.Files.PathAt(0), c.Int(2)), c.Args[3])
		}),
		handle("file_setattr", why, func(c *Call) trap.Reply {
			return c.Files.SetFileAttributes(files.NamedOrEmpty(c.Files.PathAt(0), c.Int(4)), c.Args[2], c.Args[3])
		}),
		handle("inotify_init", why, func(c *Call) trap.Reply {
			return c.Files.InotifyInit(0)
		}),
		handle("inotify_init1", why, func(c *Call) trap.Reply {
			return c.Files.InotifyInit(c.Int(0))
		}),
		handle("inotify_add_watch", why, func(c *Call) trap.Reply {
			return c.Files.InotifyWatch(c.Int(0), c.Files.Path(1), c.Uint32(2))
		}),
		handle("ioctl", why, func(c *Call) trap.Reply {
			return c.Files.SetAttributes(c.Int(0), c.Uint32(1), c.Args[2])
		}).forEach(1, is, unix.FS_IOC_SETFLAGS, fsSetXattr),
	)
}
