package broker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"

	"golang.org/x/sys/unix"
)

// commandSet is the attached commands.
type commandSet struct {
	changed int // an eventfd, which wakes the first thread
	stopped atomic.Bool

	mu  sync.Mutex
	all []*Attached // replaced whole, never changed
}

func (s *commandSet) list() []*Attached {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all
}

func (s *commandSet) add(a *Attached) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(slices.Clip(s.all), a)
	s.wake()
}

func (s *commandSet) remove(a *Attached) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(slices.Clone(s.all), func(other *Attached) bool { return other == a })
	s.wake()
}

// stop ends the first thread.
func (s *commandSet) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wake()
	s.stopped.Store(true)
}

// wake must be called with the lock held, which keeps stop from coming between.
func (s *commandSet) wake() {
	if !s.stopped.Load() {
		_, _ = unix.Write(s.changed, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	}
}

// current returns the commands, and takes back the wake-ups that led to them.
func (s *commandSet) current() (all []*Attached, stopped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var count [8]byte
	_, _ = unix.Read(s.changed, count[:])
	return s.all, s.stopped.Load()
}

// serve is the sandbox's first thread. It answers every command that has no crew.
func (b *Broker) serve() error {
	for {
		commands, stopped := b.commands.current()
		if stopped {
			return nil
		}
		if err := b.serveUntilChanged(commands); err != nil {
			return err
		}
	}
}

// serveUntilChanged answers one call of each command that has one, round after
// round. It uses poll, as epoll would lose the synchronous wake-up.
func (b *Broker) serveUntilChanged(commands []*Attached) error {
	commands = slices.DeleteFunc(slices.Clone(commands), func(a *Attached) bool { return a.hasCrew })
	var fds []unix.PollFd
	for _, a := range commands {
		fds = append(fds, unix.PollFd{Fd: int32(a.command.Listener), Events: unix.POLLIN})
	}
	fds = append(fds, unix.PollFd{Fd: int32(b.commands.changed), Events: unix.POLLIN})
	for {
		_, err := unix.Poll(fds, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		for i, a := range commands {
			switch ready := fds[i].Revents; {
			case ready&(unix.POLLHUP|unix.POLLNVAL) != 0:
				fds[i].Fd = -1 // no process is left under its filter
			case ready&unix.POLLIN != 0:
				if err := a.answerOne(); err != nil {
					return err
				}
				if a.hasCrew {
					return nil
				}
			}
		}
		if fds[len(commands)].Revents != 0 {
			return nil
		}
	}
}

// answerOne answers a call that poll has announced.
func (a *Attached) answerOne() error {
	c := &syscalls.Call{}
	received, err := a.receive(c)
	if !received {
		return err
	}
	a.answer(c)
	a.calls++
	if a.calls%busyCalls == 0 {
		a.hasCrew = a.startCrew()
	}
	return nil
}

func (a *Attached) receive(c *syscalls.Call) (received bool, err error) {
	a.broker.turn.RLock()
	defer a.broker.turn.RUnlock()
	if a.detached {
		return false, nil // its listener's number may be another file's by now
	}
	err = a.command.Receive(&c.Call)
	if errors.Is(err, unix.ENOENT) {
		return false, nil // a signal withdrew the call before we got to it
	}
	return err == nil, err
}
