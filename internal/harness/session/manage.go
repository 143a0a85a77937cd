package session

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

// State says whether a session can be used.
type State string

// The states.
const (
	Running State = "running"
	Lost    State = "lost"
	// Unreachable is a session whose supervisor does not answer, or is of another version.
	Unreachable State = "unreachable"
)

// Info describes a session. One that is not running has only a name and a state.
type Info struct {
	Name     string          `json:"name"`
	State    State           `json:"state"`
	PID      int             `json:"pid,omitzero"` // the supervisor's
	Workdir  string          `json:"workdir,omitzero"`
	Cwd      string          `json:"cwd,omitzero"` // where the next script starts
	Home     string          `json:"home,omitzero"`
	Policies []string        `json:"policies,omitzero"`
	Started  time.Time       `json:"started,omitzero"`
	LastCall time.Time       `json:"last_call,omitzero"`
	IdleMS   int64           `json:"idle_limit_ms,omitzero"`
	Commands []launcher.Info `json:"commands,omitzero"`
}

// Target is one command of a session.
type Target struct{ Session, RunID string }

func ask(name string, req *request, c *client) (*answer, error) {
	l, err := callExisting(name, req)
	if err != nil {
		return nil, err
	}
	c.link = l
	return c.awaitAnswer()
}

// List describes the user's sessions, in the order of their names.
func List() ([]Info, error) {
	r, err := openRegistry()
	if err != nil {
		return nil, err
	}
	defer r.close()
	names, err := r.names()
	sessions := []Info{}
	for _, name := range names {
		info, err := Show(name)
		switch {
		case err == nil:
			sessions = append(sessions, info)
		case !errors.Is(err, ErrUnknown): // otherwise it has just ended
			sessions = append(sessions, Info{Name: name, State: Unreachable})
		}
	}
	return sessions, err
}

// Show describes a session. It does not count as a call.
func Show(name string) (Info, error) {
	reply, err := ask(name, &request{Operation: opShow}, &client{})
	switch {
	case errors.Is(err, ErrLost):
		return Info{Name: name, State: Lost}, nil
	case err != nil:
		return Info{}, err
	}
	return *reply.Session, nil
}

// Stop returns once nothing of a session is left.
func Stop(name string) error {
	_, err := ask(name, &request{Operation: opStop}, &client{})
	if errors.Is(err, ErrLost) {
		return withRegistry(name, func(r registry) error { return r.forget(name) })
	}
	return err
}

// Grant widens a session for a period, or until it ends if that is 0.
func Grant(name string, source policies.Source, period time.Duration) (*launcher.Granted, error) {
	reply, err := ask(name, &request{Operation: opGrant, Grant: &source, Period: period}, &client{})
	if err != nil {
		return nil, err
	}
	return reply.Granted, nil
}

// act returns the command's description once a request about it is carried out.
func (t Target) act(req *request, c *client) (*launcher.Info, error) {
	req.RunID = exact(t.RunID)
	reply, err := ask(t.Session, req, c)
	if err != nil {
		return nil, err
	}
	return reply.Command, nil
}

// Logs hands each the command's output from offset on: once, or to its end if follow is set.
func (t Target) Logs(offset int64, follow bool, each func(launcher.Output) error) error {
	_, err := t.act(&request{Operation: opLogs, Offset: offset, Follow: follow}, &client{onLog: each})
	return err
}

// Input returns once the command has been given all of from.
func (t Target) Input(from io.Reader, thenClose bool) (*launcher.Info, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer readEnd.Close()
	copied := make(chan error, 1)
	go func() {
		defer writeEnd.Close()
		_, err := io.Copy(writeEnd, from)
		copied <- err
	}()
	info, err := t.act(&request{Operation: opInput, stdin: readEnd}, &client{})
	if err != nil {
		return nil, err
	}
	if err := <-copied; err != nil {
		return nil, fmt.Errorf("read the input: %w", err)
	}
	// This is a call of its own, so that a caller that is killed never ends the input.
	if thenClose {
		return t.act(&request{Operation: opCloseInput}, &client{})
	}
	return info, nil
}

// Kill ends all the command's processes, or sends them a signal that is not 0.
func (t Target) Kill(signal unix.Signal) (*launcher.Info, error) {
	return t.act(&request{Operation: opKill, Signal: signal}, &client{})
}

// Resize changes the size of the command's terminal.
func (t Target) Resize(size launcher.TerminalSize) (*launcher.Info, error) {
	return t.act(&request{Operation: opResize, Terminal: &size}, &client{})
}

// Wait returns the command's result, once it has one.
func (t Target) Wait() (*launcher.Result, error) {
	reply, err := ask(t.Session, &request{Operation: opWait, RunID: exact(t.RunID)}, &client{})
	if err != nil {
		return nil, err
	}
	return reply.Result, nil
}

// Attach is Wait, but gives the command the caller's input, and shows its output from offset on.
func (t Target) Attach(offset int64, streams Streams) (*launcher.Result, error) {
	req := &request{Operation: opAttach, RunID: exact(t.RunID), Offset: offset, Terminal: streams.terminalSize()}
	input, err := newAttachment(req, streams.Stdin)
	if err != nil {
		return nil, err
	}
	defer input.close()
	l, err := callExisting(t.Session, req)
	if err != nil {
		return nil, err
	}
	c := &client{link: l, streams: streams}
	reply, err := input.converse(c)
	if err != nil {
		return nil, err
	}
	c.settle(reply.Result)
	return reply.Result, nil
}
