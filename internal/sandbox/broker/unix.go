package broker

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/records"
)

// unixListeners knows the Unix sockets that this run listens on. A file grant
// never implies connecting: /tmp holds the user's tmux, ssh-agent and X11.
type unixListeners struct {
	// files holds each socket's file open, so that its inode is not reused.
	files map[inode]heldSocket
	// abstract maps a name and socket type to the socket that has it.
	abstract map[abstractName]uint64
	// epoll holds every listener weakly: closed ones drop out of its fdinfo.
	epoll   int
	pruneAt int
}

type heldSocket struct {
	leasedFD
	socket uint64
}

type abstractName struct {
	name string
	kind int
}

func socketType(fd int) int {
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return kind
}

func (u *unixListeners) live() map[uint64]bool {
	live := map[uint64]bool{}
	info, _ := proc.Read(os.Getpid(), "fdinfo/"+strconv.Itoa(u.epoll))
	for line := range bytes.Lines(info) {
		if _, rest, ok := bytes.Cut(line, []byte(" ino:")); ok {
			number, _, _ := bytes.Cut(rest, []byte(" "))
			id, _ := strconv.ParseUint(string(number), 16, 64)
			live[id] = true
		}
	}
	return live
}

func (u *unixListeners) listening(id uint64) bool { return id != 0 && u.live()[id] }

func (u *unixListeners) track(s *socket) (err error) {
	if u.epoll < 0 {
		if u.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return err
		}
		u.files, u.abstract = map[inode]heldSocket{}, map[abstractName]uint64{}
	}
	return unix.EpollCtl(u.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{})
}

func (u *unixListeners) count() int { return len(u.files) + len(u.abstract) }

func (u *unixListeners) full() bool {
	if u.count() >= u.pruneAt {
		u.prune()
	}
	return u.count() >= maxKept
}

// prune forgets the listeners that have closed.
func (u *unixListeners) prune() {
	if u.epoll < 0 {
		return
	}
	live := u.live()
	maps.DeleteFunc(u.abstract, func(_ abstractName, id uint64) bool { return !live[id] })
	for id, held := range u.files {
		if !live[held.socket] {
			held.close()
			delete(u.files, id)
		}
	}
	u.pruneAt = min(2*len(live)+firstSweep, maxKept)
}

func (u *unixListeners) close() {
	closeAll(u.epoll)
	for _, held := range u.files {
		unix.Close(held.fd)
	}
}

func (c *call) bindUnix(s *socket, local address) reply {
	if local.name == "" || local.abstract() {
		if s.standIn != nil {
			return result(c.b.net.datagrams.bind(s.standIn, local))
		}
		return proceed()
	}
	e, err := c.findEntryNamed(unix.AT_FDCWD, local.name)
	if err != nil {
		return c.leave(fsrules.Create, err)
	}
	if e.exists() {
		return proceed() // EADDRINUSE
	}
	d := c.judgeNew(&e, fsrules.Special)
	if !d.Allowed {
		return c.deny(d, fsrules.Create, &e.file, e.mayChange(c.b.UID))
	}
	if err := c.admit(d, &e); err != nil {
		return result(err)
	}
	if s.path == "" {
		// File times come from a clock that lags by up to a tick.
		s.path, s.made = e.path, time.Now().Add(-20*time.Millisecond)
	}
	if s.standIn != nil {
		c.b.net.datagrams.bindPath(s.standIn, local, e.path)
	}
	// The socket reports the name that it was bound by, and programs pass that
	// on. The real path will do, as every rename of the tool's waits for us.
	name := e.path
	if len(name) >= len(unix.RawSockaddrUnix{}.Path) {
		if name = ownLink(e.dir.fd) + "/" + e.name; len(name) >= len(unix.RawSockaddrUnix{}.Path) {
			return result(unix.ENAMETOOLONG)
		}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(s.fd, &stat); err != nil {
		return result(err)
	}
	return c.makeEntry(&e, stat.Mode&0o777, func(mode uint32) error {
		return errors.Join(unix.Fchmod(s.fd, mode), c.b.bindBeneath(e.dir.fd, s.fd, name))
	}, nil)
}

// bindBeneath binds by a path, on a thread that Landlock keeps to the directory
// that was judged. Another sandbox could swap a part of the path for a link.
func (b *Broker) bindBeneath(dir, sock int, name string) error {
	done := make(chan error)
	b.asTool(func(err error) {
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

func (c *call) listenUnix(s *socket, backlog int) reply {
	u := &c.b.net.unix
	if u.full() {
		c.report(limitViolation("sockets", "The sandbox already listens on as many Unix sockets as sandboxd keeps at once; close some first."))
		return result(unix.EMFILE)
	}
	r := c.perform(func() error { return unix.Listen(s.fd, backlog) })
	if r.errno != 0 {
		return r
	}
	defer c.b.kept.release(s)
	if err := u.track(s); err != nil {
		return result(err)
	}
	if bound := boundAddress(s.fd); bound.abstract() {
		u.abstract[abstractName{bound.name, socketType(s.fd)}] = s.inode
	} else if f, err := c.findNamed(unix.AT_FDCWD, s.path, unix.AT_SYMLINK_NOFOLLOW); err == nil && c.leadsTo(&f, s) {
		if fd, err := dup(f.fd); err == nil {
			// The file takes the place of our copy of the socket.
			u.files[inodeOf(&f.stat)] = heldSocket{leasedFD{fd, s.lease}, s.inode}
			s.lease = nil
		}
	}
	return r
}

// leadsTo proves that f is the file of our new listener, by connecting through
// it and answering from the listener. Since bind, the tool could have moved one
// of the host's sockets to that name.
func (c *call) leadsTo(f *file, s *socket) bool {
	// Spare an older socket even the empty connection.
	var born unix.Statx_t
	if !f.is(unix.S_IFSOCK) || unix.Statx(f.fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &born) != nil ||
		born.Mask&unix.STATX_BTIME != 0 && time.Unix(born.Btime.Sec, int64(born.Btime.Nsec)).Before(s.made) {
		return false
	}
	probe, err := c.keep(unix.Socket(unix.AF_UNIX, socketType(s.fd)|socketFlags, 0))
	if err != nil || unix.Connect(probe, &unix.SockaddrUnix{Name: ownLink(f.fd)}) != nil {
		return false
	}
	token := []byte(rand.Text())
	// The tool shares the socket's mode, and can take our connection and leave us blocked.
	if spare, err := c.keep(dup(s.fd)); err == nil {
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

func (c *call) connectUnix(s *socket, to address) reply {
	u := &c.b.net.unix
	if to.abstract() {
		if !u.listening(u.abstract[abstractName{to.name, socketType(s.fd)}]) && !c.mayReachAbstract(to) {
			return c.denyAbstract(to)
		}
	} else {
		f, err := c.findNamed(unix.AT_FDCWD, to.name, 0)
		if err != nil {
			return c.unresolved(fsrules.Read, err)
		}
		if _, own := u.files[inodeOf(&f.stat)]; !own && !c.mayReachSocket(&f) {
			return c.denyUnix(&f)
		}
		to.name = ownLink(f.fd) // the file that we judged, whatever its name becomes
	}
	return c.attempt(s, true, func(fd int) reply { return c.b.kept.settle(s, fd, withAddress(unix.SYS_CONNECT, fd, to)) })
}

func printedName(to address) string { return strings.ReplaceAll(to.name, "\x00", "@") }

func (c *call) mayReachSocket(f *file) bool {
	return !f.deleted && slices.Contains(c.b.UnixSockets, f.path) && !control.Marked(&f.stat)
}

func (c *call) mayReachAbstract(to address) bool {
	return slices.Contains(c.b.UnixSockets, "@"+to.name[1:])
}

func (c *call) denyAbstract(to address) reply {
	table, err := proc.Read(os.Getpid(), "net/unix")
	ownUnready := c.b.kept.find(func(s *socket) bool {
		return s.bound && s.kind == unixSocket && s.fd >= 0 && boundAddress(s.fd).name == to.name
	})
	if ownUnready != nil || err == nil && !bytes.Contains(table, []byte(" "+printedName(to)+"\n")) {
		return result(unix.ECONNREFUSED) // nobody is there
	}
	c.reportUnix(printedName(to), "")
	return result(unix.EACCES)
}

// denyUnix refuses a connection, as a violation if it could have succeeded.
func (c *call) denyUnix(f *file) reply {
	// A datagram connect sends nothing, and fails as any connect would if the
	// file is stale or closed to this user.
	probe, err := c.keep(unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|socketFlags, 0))
	if err == nil {
		err = unix.Connect(probe, &unix.SockaddrUnix{Name: ownLink(f.fd)})
	}
	switch {
	case err != nil && !errors.Is(err, unix.EPROTOTYPE):
		return result(err)
	case c.b.kept.find(func(s *socket) bool { return s.path == f.path }) != nil:
		return result(unix.ECONNREFUSED) // the sandbox's own, not yet listening
	}
	// The C library tries these for every lookup, and carries on without them.
	for _, service := range [...]string{"/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/run/systemd/machine", "/run/avahi-daemon", "/var/lib/sss"} {
		if paths.Within(f.path, service) {
			return result(unix.ECONNREFUSED)
		}
	}
	if control.Marked(&f.stat) {
		c.report(records.Violation{Kind: records.Network, Operation: "connect", Target: f.path, Policies: []string{"sandboxd"},
			Reason: "This socket controls sandboxd, so no policy can let a tool reach it."})
		return result(unix.EACCES)
	}
	type sockets struct {
		Unix []string `yaml:"unix,flow"`
	}
	list, _ := yaml.Marshal(sockets{[]string{f.path}})
	c.reportUnix(f.path, "version: 1\nsockets:\n  "+string(list))
	return result(unix.EACCES)
}

func (c *call) reportUnix(target, fix string) {
	c.report(records.Violation{Kind: records.Network, Operation: "connect", Target: target, Fix: fix,
		Reason: fmt.Sprintf("The Unix socket %q belongs to a process outside the sandbox, and sockets.unix does not name it.", target)})
}
