package trap

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNoCallers means that no process is left under a command's filter.
var ErrNoCallers = errors.New("no process is left under the filter")

// pollPatience bounds one poll. Before Linux 6.11 a process stays under its
// filter until it is reaped, and an orphan may never be.
const pollPatience = 10 * time.Second

// Intake lets several threads wait for one command's calls. It has its own copy
// of the listener, so a thread that waits cannot come to use a number that has
// passed to another file.
type Intake struct {
	command  *Command
	listener Listener
	// pollsFirst is set where a thread must not wait in the receive itself.
	pollsFirst bool
	// polling keeps a second thread from taking the call that poll announced,
	// which would leave the first in a receive that nothing ends.
	polling sync.Mutex
}

// OpenIntake returns an intake for the command, which must not have been closed.
func (cmd *Command) OpenIntake() (*Intake, error) {
	fd, err := Dup(int(cmd.Listener))
	if err != nil {
		return nil, err
	}
	var host unix.Utsname
	_ = unix.Uname(&host) // failing that, we poll
	return &Intake{command: cmd, listener: Listener(fd), pollsFirst: !endsReceives(unix.ByteSliceToString(host.Release[:]))}, nil
}

// endsReceives reports whether a kernel fails a receive once the filter's last
// process has gone. Before Linux 6.11 only a signal ends it, and our threads block those.
func endsReceives(release string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	return major > 6 || major == 6 && minor >= 11
}

// Next waits for a call, and takes it into c. It fails with ENOENT if there was
// none after all, and with ErrNoCallers if there will be no more.
func (in *Intake) Next(c *Call) error {
	if in.pollsFirst {
		return in.pollAndReceive(c)
	}
	err := in.receive(c)
	if errors.Is(err, unix.ENOENT) && in.poll(0)&unix.POLLHUP != 0 {
		return ErrNoCallers
	}
	return err
}

func (in *Intake) pollAndReceive(c *Call) error {
	in.polling.Lock()
	defer in.polling.Unlock()
	ready := in.poll(pollPatience)
	switch {
	case ready&unix.POLLHUP != 0:
		return ErrNoCallers
	case ready&unix.POLLIN == 0:
		return unix.ENOENT
	}
	return in.receive(c)
}

func (in *Intake) receive(c *Call) error {
	c.sandbox = in.command.Sandbox
	c.command = in.command
	return in.listener.Receive(&c.Notification)
}

// HasQueue reports whether a call is waiting that no thread has taken.
func (in *Intake) HasQueue() bool { return in.poll(0)&unix.POLLIN != 0 }

// WakeSynchronously is that of the command's Listener.
func (in *Intake) WakeSynchronously(on bool) { in.listener.WakeSynchronously(on) }

func (in *Intake) poll(limit time.Duration) int16 {
	fds := [1]unix.PollFd{{Fd: int32(in.listener), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds[:], int(limit.Milliseconds())) // the caller asks again
	return fds[0].Revents
}

// Close is called once no thread uses the intake.
func (in *Intake) Close() { unix.Close(int(in.listener)) }
