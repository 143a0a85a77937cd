package sockets

import (
	"bytes"
	"maps"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// unixListeners knows the Unix sockets that this run listens on. A file grant
// never implies connecting: /tmp holds the user's tmux, ssh-agent and X11.
type unixListeners struct {
	// files holds each socket's file open, so that its inode is not reused.
	files map[files.Inode]heldSocket
	// abstract maps a name and socket type to the socket that has it.
	abstract map[abstractName]uint64
	// epoll holds every listener weakly: closed ones drop out of its fdinfo.
	epoll   int
	pruneAt int
}

type heldSocket struct {
	trap.LeasedFD
	socket uint64
}

type abstractName struct {
	name string
	kind int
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
		u.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return err
		}
		u.files = map[files.Inode]heldSocket{}
		u.abstract = map[abstractName]uint64{}
	}
	return unix.EpollCtl(u.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{})
}

func (u *unixListeners) count() int { return len(u.files) + len(u.abstract) }

func (u *unixListeners) full() bool {
	if u.count() >= u.pruneAt {
		u.prune()
	}
	return u.count() >= maxCopies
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
			held.Close()
			delete(u.files, id)
		}
	}
	u.pruneAt = min(2*len(live)+firstSweep, maxCopies)
}

func (u *unixListeners) close() {
	trap.CloseAll(u.epoll)
	for _, held := range u.files {
		unix.Close(held.FD)
	}
}
