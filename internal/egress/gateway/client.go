package gateway

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const (
	// These bound the pause between looks at a client that has stopped sending.
	shortestPause = 20 * time.Millisecond
	longestPause  = time.Second
	// greetingPatience is how long the tool may stay silent before we look whether the server spoke.
	greetingPatience = 250 * time.Millisecond
)

// watchClient sets x.abandoned, and returns what stops the watch.
//
// net/http ends a request's context when the client stops sending, but one that
// closed only its sending half still waits for the response.
func (x *exchange) watchClient() (stop func()) {
	if x.r.ProtoMajor != 1 {
		x.abandoned = x.r.Context()
		return func() {}
	}
	abandoned, abandon := context.WithCancel(context.WithoutCancel(x.r.Context()))
	x.abandoned = abandoned
	unwatch := context.AfterFunc(x.r.Context(), func() {
		x.awaitClose(abandoned)
		abandon()
	})
	return func() {
		unwatch()
		abandon()
	}
}

// awaitClose returns when the tool has closed its socket, or the run or ctx has
// ended. TCP shows a close and a half-close alike, so it asks the kernel.
func (s *Session) awaitClose(ctx context.Context) {
	tool := s.link.Tool.RemoteAddr().(*net.TCPAddr).AddrPort()
	ours := s.link.Tool.LocalAddr().(*net.TCPAddr).AddrPort()
	for pause := shortestPause; proc.SocketIsHeld(tool, ours); pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return
		case <-s.ended.Done():
			return
		case <-time.After(pause):
		}
	}
}

// serverSpeaksFirst waits for the tool's first byte, and reports whether it is
// waiting for a greeting instead, as MySQL and SMTP clients do. They would hang.
func (s *Session) serverSpeaksFirst() bool {
	// A deadline fails only on a closed connection, which the next read finds too.
	defer func() { _ = s.link.Tool.SetReadDeadline(time.Time{}) }()
	for pause := greetingPatience; ; pause *= 2 {
		_ = s.link.Tool.SetReadDeadline(time.Now().Add(pause))
		_, err := s.stream.reader.Peek(1)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
		if isGreeting(peek(s.link.Upstream)) {
			return true
		}
	}
}

// isGreeting leaves out how a web server ends an idle connection, with a 408 or a
// TLS alert, and the zero that starts the settings of cleartext HTTP/2.
func isGreeting(start []byte) bool {
	const tlsAlert = 0x15
	return len(start) > 0 && start[0] != tlsAlert && start[0] != 0 && string(start) != "HTTP/"
}

// peek returns the first few bytes that have arrived, without taking them.
func peek(conn *net.TCPConn) []byte {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	start := make([]byte, len("HTTP/"))
	n := 0
	_ = raw.Control(func(fd uintptr) { // a closed connection has sent nothing
		n, _, _ = unix.Recvfrom(int(fd), start, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	})
	return start[:max(n, 0)]
}
