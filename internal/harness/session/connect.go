package session

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// answerPatience is how long a supervisor gets to start, to end, or to accept a call.
	answerPatience = 30 * time.Second
	retryInterval  = 5 * time.Millisecond
)

// errNoSupervisor means that nothing listens under a name.
var errNoSupervisor = errors.New("the session has no supervisor")

// withRegistry calls attempt again while the session is starting or ending.
func withRegistry(name string, attempt func(registry) error) error {
	if err := CheckName(name); err != nil {
		return err
	}
	r, err := openRegistry()
	if err != nil {
		return err
	}
	defer r.close()
	giveUp := time.Now().Add(answerPatience)
	for {
		err := attempt(r)
		if !errors.Is(err, errTryAgain) || time.Now().After(giveUp) {
			return err
		}
		time.Sleep(retryInterval)
	}
}

// callExisting returns a link on which a request has been accepted.
func callExisting(name string, req *request) (accepted *link, err error) {
	err = withRegistry(name, func(r registry) error {
		accepted, err = r.call(name, req)
		if errors.Is(err, errNoSupervisor) {
			return r.explainAbsence(name)
		}
		return err
	})
	return accepted, err
}

// callOrStart is callExisting, but starts the session if there is none.
func callOrStart(name string, req *request) (accepted *link, wasLost bool, err error) {
	err = withRegistry(name, func(r registry) error {
		accepted, err = r.call(name, req)
		if !errors.Is(err, errNoSupervisor) {
			return err
		}
		// Of two first calls, one gets the lock and the other joins.
		lock, err := r.lock(name)
		if err != nil {
			return err
		}
		defer lock.Close()
		wasLost = r.hasSocket(name)
		accepted, err = r.start(name, lock, req)
		return err
	})
	return accepted, wasLost && err == nil, err
}

func (r registry) explainAbsence(name string) error {
	if !r.hasSocket(name) {
		return unknownError(fmt.Sprintf("there is no session called %q", name))
	}
	lock, err := r.lock(name)
	if err != nil {
		return err
	}
	lock.Close()
	return ErrLost
}

func (r registry) call(name string, req *request) (*link, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: r.socketPath(name)})
	switch {
	case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED):
		return nil, errNoSupervisor
	case errors.Is(err, unix.EAGAIN):
		return nil, errTryAgain
	case err != nil:
		return nil, fmt.Errorf("reach the session: %w", err)
	}
	l := &link{conn: conn}
	if settings := req.Settings; settings != nil && len(settings.Policies) > 0 && settings.Loaded == nil {
		if _, err := settings.load(); err != nil {
			l.close()
			return nil, err
		}
	}
	_ = conn.SetDeadline(time.Now().Add(answerPatience))
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	return l, l.propose(req)
}

// propose sends a request, and closes the link unless it is accepted.
func (l *link) propose(req *request) error {
	var reply message
	err := l.sendRequest(req)
	if err == nil {
		err = l.receiveJSON(&reply)
	}
	if reply.Accepted {
		return nil
	}
	l.close()
	if err != nil || reply.Answer == nil {
		return errTryAgain
	}
	return reply.Answer.err()
}

func (a *answer) err() error {
	switch {
	case a.Unknown:
		return unknownError(a.Error)
	case a.Error != "":
		return errors.New(a.Error)
	}
	return nil
}

// start starts a supervisor, whose first call is req.
func (r registry) start(name string, lock *os.File, req *request) (*link, error) {
	if err := r.checkRoom(); err != nil {
		_ = os.Remove(r.lockPath(name))
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(ends[0]), "first call")
	defer ours.Close()
	err = startDetached(name, ends[1], descriptorOf(lock))
	unix.Close(ends[1])
	if err != nil {
		return nil, fmt.Errorf("start the session's supervisor: %w", err)
	}
	l, err := linkOver(ours)
	if err != nil {
		return nil, err
	}
	err = l.propose(req)
	if errors.Is(err, errTryAgain) {
		return nil, errors.New("the session's supervisor ended as it started")
	}
	return l, err
}

// startDetached leaves every descriptor at its number, so that the supervisor
// can read a policy from /dev/fd/63. It closes them once it has.
func startDetached(name string, firstCall, lock int) error {
	argv := []string{supervisorName, name}
	for _, fd := range []int{firstCall, lock} {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0); err != nil {
			return err
		}
		argv = append(argv, strconv.Itoa(fd))
	}
	leader, err := startSelf(argv, &unix.SysProcAttr{Setsid: true})
	if err != nil {
		return err
	}
	_, err = leader.Wait()
	return err
}

// startSelf does not go by this program's path, where a tool may have put another.
func startSelf(argv []string, attributes *unix.SysProcAttr) (*os.Process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	return os.StartProcess("/proc/self/exe", argv, &os.ProcAttr{Files: []*os.File{os.Stdin, null, null}, Sys: attributes})
}
