package relay

import (
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// hangLimit only ends a test that would otherwise never end.
const hangLimit = 20 * time.Second

// eachSocket runs a test with each kind of socket that a tool may bring, tied
// to loopback as the broker leaves it.
func eachSocket(t *testing.T, test func(t *testing.T, sock int)) {
	for name, kind := range map[string][2]int{
		"blocking": {unix.AF_INET, 0}, "non-blocking": {unix.AF_INET, unix.SOCK_NONBLOCK}, "ipv6": {unix.AF_INET6, unix.SOCK_NONBLOCK},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sock, err := unix.Socket(kind[0], unix.SOCK_STREAM|unix.SOCK_CLOEXEC|kind[1], 0)
			if errors.Is(err, unix.EAFNOSUPPORT) {
				t.Skip("missing: IPv6")
			}
			must(t, err)
			defer unix.Close(sock)
			must(t, unix.SetsockoptInt(sock, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, 1))
			if test(t, sock); Blocks(sock) != (kind[1] == 0) {
				t.Error("the socket's blocking mode has changed")
			}
		})
	}
}

func wantJoined(t *testing.T, sock int, ours *net.TCPConn) {
	t.Helper()
	defer ours.Close()
	must(t, ours.SetDeadline(time.Now().Add(hangLimit)))
	_, err := ours.Write([]byte("in"))
	must(t, err)
	buf := make([]byte, 2)
	if !await(sock, unix.POLLIN, hangLimit) {
		t.Fatal("nothing reached the tool")
	}
	_, err = unix.Read(sock, buf)
	must(t, err)
	_, err = unix.Write(sock, append(buf, "out"...))
	must(t, errors.Join(err, unix.Shutdown(sock, unix.SHUT_WR)))
	if got, err := io.ReadAll(ours); string(got) != "inout" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJoinerDropsStrangers(t *testing.T) {
	eachSocket(t, func(t *testing.T, sock int) {
		var joiner Joiner
		defer joiner.Close()
		first, _, err := loopbackSocket(0)
		must(t, err)
		defer first.Close()
		opened, err := joiner.Join(int(first.Fd()))
		must(t, err)
		defer opened.Close()

		stranger, err := net.Dial("tcp4", fmt.Sprint("127.0.0.1:", joiner.port))
		must(t, err)
		defer stranger.Close()
		ours, err := joiner.Join(sock)
		must(t, err)
		wantJoined(t, sock, ours)
		must(t, stranger.SetDeadline(time.Now().Add(hangLimit)))
		if got, err := io.ReadAll(stranger); len(got) > 0 || err != nil {
			t.Errorf("the stranger got %q, %v", got, err)
		}
	})
}

func hold(t *testing.T, sock int, wait time.Duration) *Held {
	t.Helper()
	held, err := Hold(sock)
	must(t, err)
	if await(sock, unix.POLLOUT, wait) {
		t.Fatal("the attempt ended by itself")
	}
	return held
}

func TestHeldAttemptJoins(t *testing.T) {
	// The longer wait outlasts the first copy of the SYN.
	for _, wait := range []time.Duration{0, 1100 * time.Millisecond} {
		t.Run(wait.String(), func(t *testing.T) {
			eachSocket(t, func(t *testing.T, sock int) {
				ours, err := hold(t, sock, wait).Join()
				must(t, err)
				wantJoined(t, sock, ours)
			})
		})
	}
}

func TestHeldAttemptIsRefused(t *testing.T) {
	eachSocket(t, func(t *testing.T, sock int) {
		hold(t, sock, 0).Refuse()
		code, err := unix.GetsockoptInt(sock, unix.SOL_SOCKET, unix.SO_ERROR)
		must(t, err)
		if errno := unix.Errno(code); errno != unix.ECONNREFUSED && errno != unix.ECONNRESET {
			t.Errorf("got %v, want a refusal", errno)
		}
	})
}

func TestHeldAttemptThatTheToolGaveUpDoesNotJoin(t *testing.T) {
	eachSocket(t, func(t *testing.T, sock int) {
		held := hold(t, sock, 0)
		must(t, unix.Shutdown(sock, unix.SHUT_RDWR))
		if conn, err := held.Join(); err == nil {
			t.Errorf("joined %v", conn.RemoteAddr())
		}
	})
}
