package launcher

import (
	"context"
	"encoding/json"

	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/records"
)

// PassInput judges text before it is given to Input, in a sandbox that has a
// Config.Tool. The text passes the tool policy as would a command with that
// Script and these Args. It may wait for a person until ctx ends.
func (p *Process) PassInput(ctx context.Context, text string, args json.RawMessage) Answer {
	return p.inner.PassInput(ctx, text, args)
}

// TakeViolations returns what the next Result's BackgroundViolations would have held.
func (s *Sandbox) TakeViolations() []records.Violation { return s.inner.TakeViolations() }

// Home returns the private directory that is the commands' HOME.
func (s *Sandbox) Home() string { return s.inner.Home() }

func (s *Sandbox) unwrap() *sandbox.Sandbox {
	if s == nil {
		return nil
	}
	return s.inner
}
