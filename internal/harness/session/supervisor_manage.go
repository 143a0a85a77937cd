package session

import (
	"context"
	"fmt"
	"os"

	"github.com/sandboxd/sandboxd/launcher"
)

func (s *supervisor) carryOut(c *call) (*answer, error) {
	switch c.Operation {
	case opRun:
		return s.run(c)
	case opShow:
		return &answer{Session: s.describe()}, nil
	case opGrant:
		granted, err := s.sandbox.Grant(*c.Grant, c.Period)
		return &answer{Granted: granted}, err
	}
	p := s.sandbox.Process(string(c.RunID))
	if p == nil {
		return nil, unknownError(fmt.Sprintf("the session %q has no command %.200q; to see those it has: sandboxd session show %s", s.name, c.RunID, s.name))
	}
	go c.listen(p)
	if c.Operation == opAttach || c.Operation == opWait {
		return s.awaitResult(c, p)
	}
	err := c.actOn(p)
	return &answer{Command: new(p.Info())}, err
}

func (s *supervisor) describe() *Info {
	info := &Info{
		Name:     s.name,
		State:    Running,
		PID:      os.Getpid(),
		Workdir:  string(s.settings.Workdir),
		Cwd:      s.sandbox.Dir(),
		Home:     s.sandbox.Home(),
		Policies: s.settings.policyNames(),
		Started:  s.started,
		LastCall: s.idle.LastCall(),
		IdleMS:   s.idleLimit.Milliseconds(),
		Commands: []launcher.Info{},
	}
	for _, p := range s.sandbox.Processes() {
		info.Commands = append(info.Commands, p.Info())
	}
	return info
}

func (c *call) actOn(p *launcher.Process) error {
	switch c.Operation {
	case opLogs:
		c.sendLog(p)
		return nil
	case opInput:
		return c.feed(p, c.stdin)
	case opCloseInput:
		return p.CloseInput(c.ctx)
	case opResize:
		return p.Resize(*c.Terminal)
	case opKill:
		if c.Signal != 0 {
			return p.Signal(c.Signal)
		}
		p.Kill()
		return nil
	}
	return fmt.Errorf("the session's supervisor cannot %q", c.Operation)
}

func (c *call) sendLog(p *launcher.Process) {
	waiting, stopWaiting := context.WithCancel(c.ctx)
	defer stopWaiting()
	if !c.Follow {
		stopWaiting()
	}
	for offset := c.Offset; ; {
		part := p.Output(waiting, offset)
		c.link.tell(message{Log: &part})
		if part.Ended || waiting.Err() != nil {
			return
		}
		offset = part.Offset + int64(len(part.Data))
	}
}

func (s *supervisor) awaitResult(c *call, p *launcher.Process) (*answer, error) {
	if c.Operation == opAttach && c.await(p.Started()) {
		c.attach(p)
	}
	if !c.await(p.Returned()) {
		return nil, errCallerLeft
	}
	shared, _ := p.Wait() // the result holds the error
	result := *shared
	result.BackgroundViolations = nil // another result has told of those
	s.markHeard(result.Violations)
	return &answer{Result: &result}, nil
}

// attach joins the caller's streams to a command's, until that returns.
func (c *call) attach(p *launcher.Process) {
	if p.Info().Terminal {
		c.link.tell(message{Started: p.RunID()})
	}
	if c.Terminal != nil {
		_ = p.Resize(*c.Terminal) // it may have none
	}
	c.feedMeanwhile(p)
	running, stopWaiting := context.WithCancel(c.ctx)
	go func() {
		defer stopWaiting()
		c.await(p.Returned())
	}()
	for offset := c.Offset; ; {
		isLast := running.Err() != nil
		part := p.Output(running, offset)
		_ = c.link.sendFrame(standardOutput, part.Data)
		if isLast || part.Ended {
			return
		}
		offset = part.Offset + int64(len(part.Data))
	}
}
