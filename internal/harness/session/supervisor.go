package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/harness/session/idle"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// farewellPatience is how long callers get to read their results as the session ends.
	farewellPatience = 2 * time.Second
	// trimDelay is how long a session is quiet before it gives back spare memory.
	trimDelay = 2 * time.Second
)

// supervisor owns one session.
type supervisor struct {
	name      string
	started   time.Time
	settings  *wireSettings
	idleLimit time.Duration

	registry registry
	listener *control.Listener
	sandbox  *launcher.Sandbox
	records  recordKeeper
	unheard  unheard
	idle     *idle.Timer
	trim     *time.Timer

	// working is held for reading by each call that is owed an answer.
	working sync.RWMutex
	// ending takes the call that stops the session, or nil once it is idle.
	ending chan *link
}

// supervise returns once the session has ended.
func supervise(name string, first *link) error {
	inherited := inheritedDescriptors()
	killed := catchEndings()
	req, err := first.receiveRequest()
	if err != nil {
		return err
	}
	s := &supervisor{name: name, started: time.Now(), settings: req.Settings, ending: make(chan *link)}
	if err := s.open(req, inherited); err != nil {
		_ = s.clearUp()
		first.tell(message{Answer: failed(err)})
		return err
	}
	s.trim = time.AfterFunc(trimDelay, debug.FreeOSMemory)
	s.idle = idle.NewTimer(s.idleLimit, func() { s.ending <- nil })
	s.idle.Begin()
	go func() {
		defer s.idle.End()
		s.serve(first, req)
	}()
	go s.acceptCalls()

	select {
	case stopper := <-s.ending:
		err = s.clearUp()
		if stopper != nil {
			stopper.tell(message{Answer: failed(err)})
		}
		return err
	case <-killed:
		// The socket stays, so that the next call hears that the state was lost.
		return s.closeSandbox()
	}
}

func (s *supervisor) open(req *request, inherited []int) (err error) {
	s.registry, err = openRegistry()
	if err != nil {
		return err
	}
	config, err := s.configure(req)
	if err != nil {
		return err
	}
	s.sandbox, err = launcher.Open(config)
	if err != nil {
		return err
	}
	s.records.exposes = s.sandbox.Exposes
	if err := releaseCaller(inherited); err != nil {
		return err
	}
	// A reload may need the directory, for a policy's relative name.
	if !s.settings.Reload {
		_ = os.Chdir("/")
	}
	s.listener, err = control.Listen(s.registry.socketPath(s.name))
	if err != nil {
		return fmt.Errorf("make the session's socket: %w", err)
	}
	return nil
}

// configure settles the session's settings from its first call.
func (s *supervisor) configure(req *request) (launcher.Config, error) {
	settings := s.settings
	asked := *settings
	policy, err := settings.load()
	if err != nil {
		return launcher.Config{}, err
	}
	settings.Memory = policy.Limits.Memory
	s.idleLimit = policy.Limits.IdleLimit()
	if settings.Workdir == "" {
		current, err := os.Getwd()
		if err != nil {
			return launcher.Config{}, fmt.Errorf("find the workdir: %w", err)
		}
		settings.Workdir = exact(current)
	}
	config := launcher.Config{
		Name:         s.name,
		Policy:       policy,
		Workdir:      string(settings.Workdir),
		Hosts:        settings.Hosts,
		CgroupParent: string(settings.CgroupParent),
		NoFallback:   settings.NoFallback,
	}
	if settings.Reload {
		config.Reload = func() (*policies.Policy, error) { return asked.load() }
	} else {
		s.unheard.watchPolicy(policy.Files)
	}
	config.Records, err = s.records.openSessionFile(req)
	return config, err
}

func (s *supervisor) acceptCalls() {
	for {
		conn, err := s.listener.Accept()
		switch {
		case err == nil:
			go s.receive(&link{conn: conn.(*net.UnixConn)})
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(10 * time.Millisecond) // out of descriptors
		}
	}
}

func (s *supervisor) receive(l *link) {
	defer l.close()
	req, err := l.receiveRequest()
	if err != nil {
		return
	}
	defer req.closeFiles()
	switch req.Operation {
	case opStop:
		l.tell(message{Accepted: true})
		s.ending <- l
		select {} // the link stays open until we exit
	case opShow: // watching a session does not keep it alive
		s.serve(l, req)
	default:
		// If the session is ending, the caller tries again.
		if s.idle.Begin() {
			defer s.idle.End()
			s.serve(l, req)
		}
	}
}

// serve carries out a request, and answers it.
func (s *supervisor) serve(l *link, req *request) {
	defer l.close()
	defer s.trim.Reset(trimDelay)
	s.working.RLock()
	defer s.working.RUnlock()
	if err := s.check(req); err != nil {
		l.tell(message{Answer: failed(err)})
		return
	}
	if l.sendJSON(message{Accepted: true}) != nil {
		req.closeFiles()
		return
	}
	c := newCall(l, req)
	defer c.cancel(context.Canceled)
	reply, err := s.carryOut(c)
	req.closeFiles()
	if err != nil {
		reply = failed(err)
	}
	l.tell(message{Answer: reply})
}

func (s *supervisor) check(req *request) error {
	switch {
	case req.Protocol != protocol:
		return fmt.Errorf("another version of sandboxd started this session; end it with: sandboxd session stop %s", s.name)
	case !req.isWhole():
		return errors.New("the session's supervisor is out of descriptors")
	case req.Operation == opRun && req.Settings != s.settings:
		return s.checkJoining(req.Settings)
	}
	return nil
}

func failed(err error) *answer {
	if err == nil {
		return &answer{}
	}
	return &answer{Error: err.Error(), Unknown: errors.Is(err, ErrUnknown)}
}

// closeSandbox ends every command, and lets their callers hear of it.
func (s *supervisor) closeSandbox() error {
	if s.idle != nil {
		s.idle.Stop()
	}
	if s.sandbox == nil {
		return nil
	}
	err := s.sandbox.Close()
	answered := make(chan struct{})
	go func() {
		s.working.Lock() // and no further call is accepted
		close(answered)
	}()
	select {
	case <-answered:
	case <-time.After(farewellPatience):
	}
	return err
}

// clearUp frees the name last, so that a successor never meets our listeners.
func (s *supervisor) clearUp() error {
	var errs []error
	if s.listener != nil {
		errs = append(errs, s.listener.Close())
	}
	errs = append(errs, s.closeSandbox())
	if s.registry.dir != nil {
		errs = append(errs, os.Remove(s.registry.lockPath(s.name)))
	}
	return errors.Join(errs...)
}
