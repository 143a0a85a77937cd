package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// refusalPatience is how long a background call waits to hear that its command
// was refused, or could not be executed.
const refusalPatience = 20 * time.Millisecond

func (s *supervisor) checkJoining(asked *wireSettings) error {
	// What an approval for good has added to the files is in force here already.
	if asked.Loaded != nil && slices.Equal(asked.Loaded.Files, s.settings.Loaded.Files) && s.sandbox.AmendedItsPolicy() {
		asked = new(*asked)
		asked.Loaded = nil
	}
	differences := s.settings.differences(asked)
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("cannot join the session %q: %s. Leave that out to use the session's, or start afresh after: sandboxd session stop %s",
		s.name, strings.Join(differences, "; "), s.name)
}

// run starts a command, and answers once it has returned or is left to itself.
func (s *supervisor) run(c *call) (*answer, error) {
	sink, err := s.records.sinkFor(c.request)
	if err != nil {
		return nil, err
	}
	defer sink.releaseCaller()
	heard := &hearing{unheard: &s.unheard}
	command := c.command()
	command.Records = sink.writer()
	if !command.Unattended {
		command.OnViolation = heard.note
	}

	lifetime, kill := context.WithCancelCause(context.Background())
	p, err := s.sandbox.Start(lifetime, command)
	if err != nil {
		kill(nil)
		sink.close()
		return nil, err
	}
	go func() {
		<-p.Done()
		kill(nil)
		sink.close()
	}()
	go c.listen(p)

	started := c.await(p.Started())
	if started && c.Command.Background && !failsToStart(p) {
		return &answer{Background: s.describeBackground(p)}, nil
	}
	if started && c.Terminal != nil && !c.Command.Background {
		c.link.tell(message{Started: p.RunID()})
		c.feedMeanwhile(p)
		if !c.await(p.Returned()) {
			heard.giveUp(p)
			return nil, errCallerLeft
		}
	}
	if !c.await(p.Returned()) {
		kill(context.Cause(c.ctx))
	}
	return &answer{Result: s.resultFor(c, p)}, nil
}

func (c *call) command() launcher.Command {
	asked := c.Command
	command := launcher.Command{
		Argv:        convert[string](asked.Argv),
		Script:      string(asked.Script),
		Dir:         string(asked.Dir),
		Env:         convert[string](asked.Env),
		Task:        string(asked.Task),
		TraceParent: string(asked.TraceParent),
		Agent:       string(asked.Agent),
		RunID:       string(c.RunID),
		Timeout:     asked.Timeout,
		Terminal:    c.Terminal,
		KeepInput:   asked.Background,
		Unattended:  asked.Unattended,
		OnWarning:   func(text string) { c.link.tell(message{Warning: text}) },
		OnApproval:  func(approval records.Approval) { c.link.tell(message{Approval: &approval}) },
	}
	if asked.Background {
		return command
	}
	command.DefaultOutputLimit = asked.OutputLimit
	command.Stdout = &stream{call: c, channel: standardOutput}
	command.Stderr = &stream{call: c, channel: standardError}
	if asked.OneStream {
		command.Stderr = command.Stdout
	}
	if c.Terminal == nil && c.stdin != nil {
		command.Stdin = c.stdin
	}
	return command
}

// failsToStart reports whether a command never came to run.
func failsToStart(p *launcher.Process) bool {
	if hasProcess := p.Signal(0) == nil; !hasProcess {
		<-p.Returned()
	}
	select {
	case <-p.Returned():
		_, err := p.Wait()
		return err != nil
	case <-time.After(refusalPatience):
		return false
	}
}

func (s *supervisor) describeBackground(p *launcher.Process) *Background {
	return &Background{RunID: p.RunID(), Session: s.name, Warnings: s.unheard.takeWarnings(s.sandbox.AmendedItsPolicy())}
}

// resultFor waits for a command's result, and adds what no caller has heard yet.
func (s *supervisor) resultFor(c *call, p *launcher.Process) *launcher.Result {
	shared, _ := p.Wait() // the result holds the error
	result := *shared
	if c.ctx.Err() != nil {
		s.unheard.add(result.BackgroundViolations...)
		if !c.Command.Unattended {
			s.unheard.add(result.Violations...)
		}
		return &result
	}
	if c.Command.Unattended {
		s.markHeard(result.Violations)
	}
	result.BackgroundViolations = append(s.unheard.takeViolations(), result.BackgroundViolations...)
	result.Warnings = append(s.unheard.takeWarnings(s.sandbox.AmendedItsPolicy()), result.Warnings...)
	return &result
}

// markHeard keeps the next result from repeating what a caller is being told.
func (s *supervisor) markHeard(told []records.Violation) {
	s.unheard.add(s.sandbox.TakeViolations()...)
	s.unheard.remove(told)
}
