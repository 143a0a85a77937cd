package sockets

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
)

func socketType(fd int) int {
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return kind
}

func (c *Call) bindUnix(s *socket, local address) trap.Reply {
	if local.name == "" || local.abstract() {
		if s.standIn != nil {
			return trap.Result(c.sandbox.network.datagrams.bind(s.standIn, local))
		}
		return trap.Proceed()
	}
	e, err := c.FindEntryNamed(unix.AT_FDCWD, local.name)
	if err != nil {
		return c.Leave(fsrules.Create, err)
	}
	if e.Exists() {
		return trap.Result(unix.EADDRINUSE)
	}
	d := c.JudgeNew(&e, fsrules.Special)
	if !d.Allowed {
		return c.Deny(d, fsrules.Create, &e.File, e.MayChange(c.sandbox.UID))
	}
	if err := c.Admit(d, &e); err != nil {
		return trap.Result(err)
	}
	if s.path == "" {
		// File times come from a clock that lags by up to a tick.
		s.path = e.Path
		s.made = time.Now().Add(-20 * time.Millisecond)
	}
	if s.standIn != nil {
		c.sandbox.network.datagrams.bindPath(s.standIn, local, e.Path)
	}
	// The socket reports the name that it was bound by, and programs pass that
	// on. The real path will do, as every rename of the tool's waits for us.
	name := e.Path
	if len(name) >= len(unix.RawSockaddrUnix{}.Path) {
		name = trap.OwnLink(e.Dir.FD) + "/" + e.Name
		if len(name) >= len(unix.RawSockaddrUnix{}.Path) {
			return trap.Result(unix.ENAMETOOLONG)
		}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(s.fd, &stat); err != nil {
		return trap.Result(err)
	}
	return c.MakeEntry(&e, stat.Mode&0o777, func(mode uint32) error {
		return errors.Join(unix.Fchmod(s.fd, mode), c.sandbox.bindBeneath(e.Dir.FD, s.fd, name))
	}, nil)
}

// bindBeneath binds by a path, on a thread that Landlock keeps to the directory
// that was judged. Another sandbox could swap a part of the path for a link.
func (sb *Sandbox) bindBeneath(dir, sock int, name string) error {
	done := make(chan error)
	sb.AsTool(func(err error) {
		if err == nil {
			err = fsrules.KeepSocketsBeneath(dir)
		}
		if err == nil {
			err = withAddress(unix.SYS_BIND, sock, address{family: unix.AF_UNIX, name: name})
		}
		done <- err
	})
	return <-done
}

func (c *Call) listenUnix(s *socket, backlog int) trap.Reply {
	u := &c.sandbox.network.unix
	if u.full() {
		c.Report(trap.LimitViolation("sockets", "The sandbox already listens on as many Unix sockets as sandboxd keeps at once; close some first."))
		return trap.Result(unix.EMFILE)
	}
	r := c.Perform(func() error { return unix.Listen(s.fd, backlog) })
	if r.Errno != 0 {
		return r
	}
	defer c.sandbox.copies.release(s)
	if err := u.track(s); err != nil {
		return trap.Result(err)
	}
	if bound := boundAddress(s.fd); bound.abstract() {
		u.abstract[abstractName{bound.name, socketType(s.fd)}] = s.inode
	} else if f, err := c.FindNamed(unix.AT_FDCWD, s.path, unix.AT_SYMLINK_NOFOLLOW); err == nil && c.leadsTo(&f, s) {
		if fd, err := trap.Dup(f.FD); err == nil {
			// The file takes the place of our copy of the socket.
			u.files[files.InodeOf(&f.Stat)] = heldSocket{trap.LeasedFD{FD: fd, Lease: s.lease}, s.inode}
			s.lease = nil
		}
	}
	return r
}

// leadsTo proves that f is the file of our new listener, by connecting through
// it and answering from the listener. Since bind, the tool could have moved one
// of the host's sockets to that name.
func (c *Call) leadsTo(f *files.File, s *socket) bool {
	// Spare an older socket even the empty connection.
	var born unix.Statx_t
	if !f.Is(unix.S_IFSOCK) || unix.Statx(f.FD, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &born) != nil ||
		born.Mask&unix.STATX_BTIME != 0 && time.Unix(born.Btime.Sec, int64(born.Btime.Nsec)).Before(s.made) {
		return false
	}
	probe, err := c.CloseAtEnd(unix.Socket(unix.AF_UNIX, socketType(s.fd)|socketFlags, 0))
	if err != nil || unix.Connect(probe, &unix.SockaddrUnix{Name: trap.OwnLink(f.FD)}) != nil {
		return false
	}
	token := []byte(rand.Text())
	// The tool shares the socket's mode, and can take our connection and leave us blocked.
	if spare, err := c.CloseAtEnd(trap.Dup(s.fd)); err == nil {
		defer time.AfterFunc(time.Second, func() { _ = unix.Shutdown(spare, unix.SHUT_RDWR) }).Stop()
	}
	if relay.WithoutBlocking(s.fd, func() error {
		accepted, _, err := unix.Accept4(s.fd, socketFlags)
		if err != nil {
			return err
		}
		defer unix.Close(accepted)
		return unix.Sendto(accepted, token, unix.MSG_NOSIGNAL, nil)
	}) != nil {
		return false
	}
	got := make([]byte, len(token))
	_, err = unix.Read(probe, got)
	return err == nil && bytes.Equal(got, token)
}

func (c *Call) connectUnix(s *socket, to address) trap.Reply {
	if to.name != "" && to.name == c.sandbox.SSHAgent {
		return c.connectAgent(s)
	}
	u := &c.sandbox.network.unix
	var own bool
	var target string
	if to.abstract() {
		own = u.listening(u.abstract[abstractName{to.name, socketType(s.fd)}])
		if !own && !c.mayReachAbstract(to) {
			return c.denyAbstract(to)
		}
		target = printedName(to)
	} else {
		f, err := c.FindNamed(unix.AT_FDCWD, to.name, 0)
		if err != nil {
			return c.Unresolved(fsrules.Read, err)
		}
		_, own = u.files[files.InodeOf(&f.Stat)]
		if !own && !c.mayReachSocket(&f) {
			return c.denyUnix(&f)
		}
		target = f.Path
		to.name = trap.OwnLink(f.FD) // the file that we judged, whatever its name becomes
	}
	var who trap.Caller
	if !own {
		who = c.Caller()
	}
	return c.attempt(s, true, func(fd int) trap.Reply {
		err := withAddress(unix.SYS_CONNECT, fd, to)
		if err == nil && !own {
			reportConnection(who, target)
		}
		return c.sandbox.copies.settle(s, fd, err)
	})
}

func printedName(to address) string { return strings.ReplaceAll(to.name, "\x00", "@") }

func (c *Call) mayReachSocket(f *files.File) bool {
	return !f.Deleted && slices.Contains(c.sandbox.UnixSockets, f.Path) && !control.Marked(&f.Stat)
}

func (c *Call) mayReachAbstract(to address) bool {
	return slices.Contains(c.sandbox.UnixSockets, "@"+to.name[1:])
}

func (c *Call) denyAbstract(to address) trap.Reply {
	table, err := proc.Read(os.Getpid(), "net/unix")
	ownUnready := c.sandbox.copies.find(func(s *socket) bool {
		return s.bound && s.kind == unixSocket && s.fd >= 0 && boundAddress(s.fd).name == to.name
	})
	if ownUnready != nil || err == nil && !bytes.Contains(table, []byte(" "+printedName(to)+"\n")) {
		return trap.Result(unix.ECONNREFUSED) // nobody is there
	}
	c.reportUnix(printedName(to), grant.Grant{})
	return trap.Result(unix.EACCES)
}

// denyUnix refuses a connection, as a violation if it could have succeeded.
func (c *Call) denyUnix(f *files.File) trap.Reply {
	// A datagram connect sends nothing, and fails as any connect would if the
	// file is stale or closed to this user.
	probe, err := c.CloseAtEnd(unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|socketFlags, 0))
	if err == nil {
		err = unix.Connect(probe, &unix.SockaddrUnix{Name: trap.OwnLink(f.FD)})
	}
	switch {
	case err != nil && !errors.Is(err, unix.EPROTOTYPE):
		return trap.Result(err)
	case c.sandbox.copies.find(func(s *socket) bool { return s.path == f.Path }) != nil:
		return trap.Result(unix.ECONNREFUSED) // the sandbox's own, not yet listening
	}
	// The C library tries these for every lookup, and carries on without them.
	for _, service := range [...]string{"/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/run/systemd/machine", "/run/avahi-daemon", "/var/lib/sss"} {
		if paths.Within(f.Path, service) {
			return trap.Result(unix.ECONNREFUSED)
		}
	}
	if control.Marked(&f.Stat) {
		c.Report(events.Verdict{Attempt: events.Connect{Target: f.Path}, Policies: []string{"sandboxd"},
			Reason: "This socket controls sandboxd, so no policy can let a tool reach it."})
		return trap.Result(unix.EACCES)
	}
	c.reportUnix(f.Path, grant.Grant{Sockets: grant.Sockets{Unix: []string{f.Path}}})
	return trap.Result(unix.EACCES)
}

func (c *Call) reportUnix(target string, lacks grant.Grant) {
	c.Report(events.Verdict{Attempt: events.Connect{Target: target}, Lacks: lacks,
		Reason: fmt.Sprintf("The Unix socket %q belongs to a process outside the sandbox, and sockets.unix does not name it.", target)})
}
