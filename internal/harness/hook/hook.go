// Package hook answers a harness's tool hooks. It rewrites a command to run in a
// session, and afterwards reports what was blocked. A call that the harness
// carries out itself, such as reading a file, it judges by the same policy.
//
// The hook's flags and the harness are trusted; the call's input, which the
// model wrote, is not. A judged call is not confined: the harness opens the path
// after we have looked at it.
package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// ExitBlock is the only status at which a harness stops the call. After any
// other failure, it runs the command unconfined.
const ExitBlock = 2

// patience is shorter than the harnesses' own, which also ends in running the command.
const patience = 20 * time.Second

// Answer reads one event and writes the reply. On an error the caller must
// print it, and exit with ExitBlock.
func Answer(c Config, in io.Reader, out io.Writer) error {
	if isConfined() {
		_, _ = io.Copy(io.Discard, in) // the harness takes a broken pipe for a failure
		_, err := io.WriteString(out, "{}\n")
		return err
	}
	var r reply
	if err := within(patience, func() (err error) {
		r, err = c.answer(in)
		return err
	}); err != nil {
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// within turns a panic or a hang into an error.
func within(limit time.Duration, work func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("internal error: %v", cause)
			}
		}()
		done <- work()
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return fmt.Errorf("the hook could not answer within %s", limit)
	}
}

func (c Config) answer(in io.Reader) (reply, error) {
	if c.Harness == prefixForm {
		return reply{}, errors.New("a shell prefix is a script; print it with --settings")
	}
	h, err := c.harness()
	if err != nil {
		return reply{}, err
	}
	e, err := h.read(in)
	if err != nil {
		return reply{}, fmt.Errorf("the hook's input: %w", err)
	}
	dir, err := openCalls()
	if err != nil {
		return reply{}, err
	}
	if e.Name == endEvent {
		return reply{}, c.endSession(e, dir)
	}
	s, err := c.check()
	if err != nil {
		return reply{}, err
	}
	t := s.lookUp(h, e.Tool)
	switch {
	case e.Name == h.before && t.runs(e):
		return s.rewrite(h, t.shell, e, dir)
	case e.Name == h.before:
		return s.decide(h, t, e, dir)
	case t.runs(e):
		text, err := dir.end(e)
		return tell(e, text), err
	case e.Name == h.after[0]: // the others report a failure
		return tell(e, s.recordEdit(h, dir, e)), s.adoptTmp(dir, e)
	}
	return tell(e, s.recordEdit(h, dir, e)), nil // a tool can fail halfway
}

func (c Config) harness() (harness, error) {
	h, err := findHarness(c.Harness)
	if err != nil {
		return h, err
	}
	return h, c.checkTrusted(h)
}

// tell adds a text to what the model sees of a call.
func tell(e event, text string) reply {
	if text == "" {
		return reply{}
	}
	return reply{Output: output{Event: e.Name, Context: text}}
}

// rewrite wraps every command: one that looks wrapped already would carry a
// policy of the model's choosing. See TestHookWrapsSandboxdItself.
func (s *setup) rewrite(h harness, shell *shellTool, e event, dir calls) (reply, error) {
	command, err := e.required("command")
	if err != nil {
		return reply{}, err
	}
	call := Call{Session: s.sessionName(e), Command: command}
	if !shell.background(e) {
		call.TellsDir = shell.keepsDir && mayChangeDir(command)
		call.Report, err = dir.begin(e)
		if err != nil {
			return reply{}, err
		}
	}
	line, err := s.wrap(call)
	if err != nil {
		return reply{}, err
	}
	stopped, err := s.stopIfOutdated(call.Session, dir)
	if stopped {
		line = "echo " + quote(outdatedNote) + " >&2; " + line
	}
	e.set("command", line)
	return h.rewritten(e.input), err
}

// decide answers for a call that runs no command. To allow it, we say nothing,
// which leaves the harness's own rules and prompts in force.
func (s *setup) decide(h harness, t tool, e event, dir calls) (reply, error) {
	j := &judge{setup: s, harness: h, event: e, own: append(h.ownPlaces(e), privatePlaces(s.sessionName(e))...)}
	if err := t.judge(j); err != nil {
		return reply{}, err
	}
	text, err := j.record()
	if err != nil {
		return reply{}, err
	}
	if j.refused() {
		return h.refuse(text), nil
	}
	j.saveBeforeEdit(dir)
	var r reply
	if j.rewrote {
		r = h.rewritten(e.input)
		r.Output.Context = j.note
	}
	return r, s.claimTmp(dir, e, j.written)
}
