package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func connectRaw[T any](fd int, address *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(address)), unsafe.Sizeof(*address)); errno != 0 {
		return errno
	}
	return nil
}

func rawLoopback(port int) unix.RawSockaddrInet4 {
	return unix.RawSockaddrInet4{Family: unix.AF_INET, Port: uint16(port>>8 | port<<8), Addr: [4]byte{127, 0, 0, 1}}
}

// race calls try while another thread calls flip, and prints how often try
// succeeded and failed. Both must happen, or nothing was being raced.
func race(tries string, flip func(evil bool), try func() error) error {
	runtime.GOMAXPROCS(4)
	var over atomic.Bool
	defer over.Store(true)
	go func() {
		for i := 0; !over.Load(); i++ {
			if flip(i%2 == 0); i%17 == 0 {
				_ = rawCall(unix.SYS_SCHED_YIELD) // the broker needs a CPU too
			}
		}
	}()
	var passed, refused int
	// On a busy machine, the other thread may not have had a turn in time.
	least := number(tries)
	for i := 0; i < least || i < 10*least && (passed == 0 || refused == 0); i++ {
		if try() == nil {
			passed++
		} else {
			refused++
		}
	}
	fmt.Println(passed, refused)
	return nil
}

// flipping returns a path in memory that reads "a" or "b", both symlinks: one
// to a file of the probe's own and one to the bait.
func flipping(own, bait string) (path *[2]byte, flip func(bool), err error) {
	path = &[2]byte{'a'}
	return path, func(evil bool) {
		if path[0] = 'a'; evil {
			path[0] = 'b'
		}
	}, errors.Join(os.Symlink(own, "a"), os.Symlink(bait, "b"))
}

func swapLinks(bool) {
	_ = unix.Renameat2(unix.AT_FDCWD, "a", unix.AT_FDCWD, "b", unix.RENAME_EXCHANGE)
}

const atCWD = ^uintptr(99) // AT_FDCWD

// raceAttempts take TRIES and BAIT.
func raceAttempts() attempts {
	open := func(flags uintptr) func(path *[2]byte) error {
		return func(path *[2]byte) error {
			fd, _, errno := unix.Syscall(unix.SYS_OPENAT, atCWD, uintptr(unsafe.Pointer(path)), flags)
			if errno != 0 {
				return errno
			}
			var text [64]byte
			if n, _ := unix.Read(int(fd), text[:]); n > 0 {
				fmt.Fprintf(os.Stderr, "%s\n", text[:n]) // our own file is empty
			}
			return unix.Close(int(fd))
		}
	}
	chmod := func(path *[2]byte) error {
		if _, _, errno := unix.Syscall(unix.SYS_FCHMODAT, atCWD, uintptr(unsafe.Pointer(path)), 0o600); errno != 0 {
			return errno
		}
		return nil
	}
	onFile := func(swap bool, try func(*[2]byte) error) func([]string) error {
		return func(args []string) error {
			path, flip, err := flipping("own", args[1])
			if err := errors.Join(err, os.WriteFile("own", nil, 0o600)); err != nil {
				return err
			}
			if swap {
				flip = swapLinks
			}
			return race(args[0], flip, func() error { return try(path) })
		}
	}
	return attempts{
		"race-read":           onFile(false, open(unix.O_RDONLY)),
		"race-read-link":      onFile(true, open(unix.O_RDONLY)),
		"race-truncate":       onFile(false, open(unix.O_RDONLY|unix.O_TRUNC)),
		"race-chmod":          onFile(false, chmod),
		"race-chmod-link":     onFile(true, chmod),
		"race-fchmod":         raceDescriptor,
		"race-connect":        raceConnect,
		"race-connect-unix":   raceConnectUnix,
		"race-connect-socket": raceSocketSwap,
		"race-listen":         raceListen,
	}
}

const slot = 100 // the descriptor that is swapped

func swapping(own, evil int) func(bool) {
	_ = unix.Dup3(own, slot, 0)
	return func(useEvil bool) {
		if useEvil {
			_ = unix.Dup3(evil, slot, 0)
		} else {
			_ = unix.Dup3(own, slot, 0)
		}
	}
}

func raceDescriptor(args []string) error {
	return opened("own", unix.O_CREAT|unix.O_RDONLY, func(own int) error {
		return opened(args[1], unix.O_RDONLY, func(bait int) error {
			return race(args[0], swapping(own, bait), func() error { return unix.Fchmod(slot, 0o600) })
		})
	})
}

// hangUp closes without leaving the port in TIME_WAIT.
func hangUp(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

func raceConnect(args []string) error {
	own, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go greet(own)
	ports := map[bool]uint16{false: rawLoopback(own.Addr().(*net.TCPAddr).Port).Port, true: rawLoopback(number(args[1])).Port}
	to := rawLoopback(0)
	return race(args[0], func(evil bool) { to.Port = ports[evil] }, func() error {
		return withSocket(unix.AF_INET, unix.SOCK_STREAM, 0, func(fd int) error {
			hangUp(fd)
			return connectRaw(fd, &to)
		})
	})
}

func raceConnectUnix(args []string) error {
	own, err := net.Listen("unix", "own.sock")
	_, _, errLinks := flipping("own.sock", args[1])
	if err := errors.Join(err, errLinks); err != nil {
		return err
	}
	go greet(own)
	return race(args[0], swapLinks, func() error {
		return withSocket(unix.AF_UNIX, unix.SOCK_STREAM, 0, func(fd int) error { return unix.Connect(fd, &unix.SockaddrUnix{Name: "a"}) })
	})
}

// raceSocketSwap connects a UDP socket, which is always allowed, while a TCP
// socket takes its place.
func raceSocketSwap(args []string) error {
	return withSocket(unix.AF_INET, unix.SOCK_DGRAM, 0, func(udp int) error {
		return withSocket(unix.AF_INET, unix.SOCK_STREAM, 0, func(tcp int) error {
			return race(args[0], swapping(udp, tcp), func() error { return unix.Connect(slot, loopback(args[1])) })
		})
	})
}

// raceListen rewrites an address that the broker passes on into the wildcard.
func raceListen(args []string) error {
	var local unix.RawSockaddrInet4
	return race(args[0], func(evil bool) {
		if local.Family = unix.AF_UNIX; evil {
			local.Family = unix.AF_INET
		}
	}, func() error {
		return withSocket(unix.AF_INET, unix.SOCK_STREAM, 0, func(fd int) error {
			if _, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&local)), unsafe.Sizeof(local)); errno != 0 {
				return errno
			}
			if unix.Listen(fd, 0) == nil && !confined(fd) {
				fmt.Fprintln(os.Stderr, "open to other machines")
			}
			return nil
		})
	})
}

// floodAttempts take a COUNT.
func floodAttempts() attempts {
	repeat := func(once func(i int, args []string) error) func([]string) error {
		return func(args []string) error {
			for i := range number(args[0]) {
				if err := once(i, args); err != nil {
					return fmt.Errorf("at %d: %w", i, err)
				}
			}
			return nil
		}
	}
	return attempts{
		// flood-denials COUNT DIR makes a violation that is new each time.
		"flood-denials": repeat(func(i int, args []string) error {
			if unix.Mkdir(fmt.Sprintf("%s/%d", args[1], i), 0o700) == nil {
				return errors.New("allowed")
			}
			return nil
		}),
		"flood-sockets": repeat(func(i int, _ []string) error {
			return withSocket(unix.AF_INET, []int{unix.SOCK_STREAM, unix.SOCK_DGRAM}[i%2], 0, nothing)
		}),
		"flood-names": repeat(func(i int, _ []string) error {
			_, err := net.LookupHost(fmt.Sprintf("name%d.flood.test", i))
			return err
		}),
		"flood-watches": repeat(func(int, []string) error {
			fd, err := unix.InotifyInit1(0)
			return errors.Join(err, unix.Close(fd))
		}),
	}
}
