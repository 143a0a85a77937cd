// Package hook answers a harness's tool hooks. Before a shell call it rewrites
// the command to run under `sandboxd run`; after it, it reports what was blocked.
//
// The hook's flags and the harness are trusted; the call's input, which the
// model wrote, is not. The harness's other tools are not confined.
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

const (
	// maxMessageBytes leaves room for the tool's output in an after event.
	maxMessageBytes = 32 << 20
	// patience is shorter than the harnesses' own, which also ends in running the command.
	patience = 20 * time.Second
)

// Answer reads one event and writes the reply. On an error the caller must
// print it, and exit with ExitBlock.
func Answer(c Config, in io.Reader, out io.Writer) error {
	var r reply
	if err := within(patience, func() (err error) {
		r.Output, err = c.answer(in)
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

func (c Config) answer(in io.Reader) (o output, err error) {
	if c.Harness == prefixForm {
		return o, errors.New("a shell prefix is a script; print it with --settings")
	}
	h, err := findHarness(c.Harness)
	if err != nil {
		return o, err
	}
	e, err := h.read(in)
	if err != nil {
		return o, fmt.Errorf("the hook's input: %w", err)
	}
	s, err := c.check()
	if err != nil {
		return o, err
	}
	dir, err := openCalls()
	if err != nil {
		return o, err
	}
	if e.name == h.before {
		return s.rewrite(h, e, dir)
	}
	o.Context, err = dir.end(e)
	if o.Context != "" {
		o.Event = e.name
	}
	return o, err
}

func (h harness) read(in io.Reader) (event, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxMessageBytes+1))
	if err != nil {
		return event{}, err
	}
	if len(data) > maxMessageBytes {
		return event{}, fmt.Errorf("it is larger than %d MiB", maxMessageBytes>>20)
	}
	return h.parse(data)
}

// rewrite wraps every command: one that looks wrapped already would carry a
// policy of the model's choosing. See TestHookWrapsSandboxdItself.
func (s *setup) rewrite(h harness, e event, dir calls) (o output, err error) {
	// Without a file, the run's summary goes to stderr, where the model finds it later.
	var file string
	if h.background == "" || string(e.input[h.background]) != "true" {
		file, err = dir.begin(e)
		if err != nil {
			return o, err
		}
	}
	line, err := s.wrap(e.command, file)
	if err != nil {
		return o, err
	}
	e.input["command"], err = json.Marshal(line)
	if err != nil {
		return o, err
	}
	o = h.rewrite(e.input)
	o.Event = e.name
	return o, nil
}
