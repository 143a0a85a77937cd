package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// recentAttempts use openat2, access, and the calls that Linux has added since 6.7.
func recentAttempts() attempts {
	return attempts{
		"resolve-all": resolveAll,
		"open-how": func(args []string) error {
			_, err := unix.Openat2(unix.AT_FDCWD, args[0], &unix.OpenHow{Flags: uint64(number(args[1]))})
			return err
		},
		"ask-access": askAccess,
		"mseal": func([]string) error {
			page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
			if err == nil {
				err = rawCall(unix.SYS_MSEAL, uintptr(unsafe.Pointer(&page[0])), uintptr(len(page)))
			}
			if err == nil && unix.Munmap(page) == nil {
				return errors.New("the page is not sealed")
			}
			return err
		},
		"signal-self": func([]string) error {
			caught := make(chan os.Signal, 1)
			signal.Notify(caught, unix.SIGUSR1)
			err := unix.PidfdSendSignal(unix.PIDFD_SELF, unix.SIGUSR1, nil, 0)
			if err == nil {
				<-caught
			}
			return err
		},
		// call NUMBER makes a call with zeros for its arguments.
		"call": func(args []string) error { return rawCall(uintptr(number(args[0]))) },
		"setxattrat": func(args []string) error {
			_, err := xattrAt(unix.SYS_SETXATTRAT, args[0], payload)
			return err
		},
		"getxattrat": func(args []string) error {
			value := make([]byte, 100)
			n, err := xattrAt(unix.SYS_GETXATTRAT, args[0], value)
			fmt.Printf("%s", value[:n])
			return err
		},
		"removexattrat": func(args []string) error {
			_, err := xattrAt(unix.SYS_REMOVEXATTRAT, args[0], payload)
			return err
		},
		"file_setattr": func(args []string) error {
			const noDump = 0x80 // FS_XFLAG_NODUMP
			attributes := [3]uint64{noDump}
			_, _, errno := unix.Syscall6(unix.SYS_FILE_SETATTR, workingDirectory(), uintptr(cString(args[0])), uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0, 0)
			return errorOf(errno)
		},
	}
}

func workingDirectory() uintptr {
	fd := unix.AT_FDCWD
	return uintptr(fd)
}

func cString(text string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(text + "\x00")) }

func errorOf(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

func xattrAt(call uintptr, path string, value []byte) (int, error) {
	args := struct {
		value       *byte
		size, flags uint32
	}{value: &value[0], size: uint32(len(value))}
	n, _, errno := unix.Syscall6(call, workingDirectory(), uintptr(cString(path)), 0,
		uintptr(cString("user.probe")), uintptr(unsafe.Pointer(&args)), unsafe.Sizeof(args))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// resolveAll opens each path from a directory with every set of RESOLVE_ flags,
// and prints where it led. It removes the files that it makes.
func resolveAll(args []string) error {
	dir, err := unix.Open(args[0], unix.O_PATH, 0)
	if err != nil {
		return err
	}
	for _, path := range args[1:] {
		for _, flags := range []uint64{unix.O_RDONLY, unix.O_NOFOLLOW, unix.O_PATH, unix.O_PATH | unix.O_DIRECTORY, unix.O_WRONLY | unix.O_CREAT, unix.O_PATH | unix.O_RDWR} {
			for resolve := range uint64(unix.RESOLVE_IN_ROOT << 1) {
				fmt.Printf("%s %#x %#x: %s\n", path, flags, resolve, placeOf(dir, path, unix.OpenHow{Flags: flags, Resolve: resolve}))
			}
		}
	}
	return nil
}

func placeOf(dir int, path string, how unix.OpenHow) string {
	fd, err := unix.Openat2(dir, path, &how)
	// A rename anywhere on the host can spoil a lookup of "..".
	for errors.Is(err, unix.EAGAIN) {
		fd, err = unix.Openat2(dir, path, &how)
	}
	if err != nil {
		return err.Error()
	}
	defer unix.Close(fd)
	place, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if strings.HasSuffix(place, "/new") {
		_ = os.Remove(place)
	}
	return place
}

// askAccess prints what access says of each path, and fails if open then disagrees.
func askAccess(paths []string) error {
	for _, path := range paths {
		for _, mode := range []uint32{unix.R_OK, unix.W_OK} {
			byOldCall := unix.Access(path, mode) == nil
			byNewCall := unix.Faccessat2(unix.AT_FDCWD, path, mode, unix.AT_EACCESS) == nil
			if works := opensFor(path, mode); byOldCall != works || byNewCall != works {
				return fmt.Errorf("%s, mode %d: access %t, faccessat2 %t, open %t", path, mode, byOldCall, byNewCall, works)
			}
			fmt.Print(byOldCall, " ")
		}
	}
	return nil
}

func opensFor(path string, mode uint32) bool {
	flags := unix.O_RDONLY
	if mode == unix.W_OK {
		flags = unix.O_WRONLY
	}
	fd, err := unix.Open(path, flags, 0)
	if errors.Is(err, unix.EISDIR) {
		fd, err = unix.Open(path, flags|unix.O_TMPFILE, 0o600)
	}
	unix.Close(fd)
	return err == nil
}
