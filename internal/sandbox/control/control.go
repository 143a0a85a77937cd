// Package control marks the sockets through which sandboxd takes orders, so that
// every supervisor on the host can refuse them to its tool. A tool that reached
// one could approve its own requests, or run under another agent's policy.
//
// The mark is an abstract socket named after the file's inode. Unlike a mode bit
// or a file beside it, no tool can remove that, and it ends with the server. It
// is not seen from another network namespace.
package control

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

func markOf(file *unix.Stat_t) string {
	return fmt.Sprintf("@sandboxd-control/%d/%d", file.Dev, file.Ino)
}

// Mark marks a socket file of the caller's until the result is closed.
func Mark(file *unix.Stat_t) (io.Closer, error) { return listenAt(markOf(file)) }

func listenAt(name string) (io.Closer, error) {
	mark, err := net.Listen("unix", name)
	if err != nil {
		return nil, fmt.Errorf("mark the socket as closed to sandboxes: %w", err)
	}
	go drain(mark)
	return mark, nil
}

// drain closes each probe's connection, so that the queue never fills.
func drain(mark net.Listener) {
	for {
		conn, err := mark.Accept()
		switch {
		case err == nil:
			conn.Close()
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(10 * time.Millisecond) // out of descriptors
		}
	}
}

// Marked reports whether a socket file is marked, or might be.
func Marked(file *unix.Stat_t) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return true
	}
	defer unix.Close(probe)
	if err := unix.Connect(probe, &unix.SockaddrUnix{Name: markOf(file)}); err != nil {
		return !errors.Is(err, unix.ECONNREFUSED)
	}
	// Anyone can take an abstract name, but only the file's owner speaks for it.
	peer, err := unix.GetsockoptUcred(probe, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err != nil || peer.Uid == file.Uid
}
