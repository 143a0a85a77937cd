package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// stallPatience is how long a stalled reader of the output holds up a call that was told to end.
const stallPatience = 2 * time.Second

// Streams are the caller's side of a command. The process is taken to exist for
// this call alone: its signals are passed on, and its terminal may be made raw.
type Streams struct {
	Stdin          *os.File
	Stdout, Stderr io.Writer

	// These are optional.
	OnWarning  func(string)
	OnApproval func(records.Approval)
}

// DetachedError says that the caller left a command running on its terminal.
type DetachedError struct {
	RunID string
	// Signal is what ended the call, or 0 for the key that detaches.
	Signal unix.Signal
}

func (e DetachedError) Error() string { return fmt.Sprintf("detached from %s", e.RunID) }

// client is the caller's end of an accepted call.
type client struct {
	link    *link
	streams Streams
	onLog   func(launcher.Output) error
	// onTerminal hears that a command with a terminal has started.
	onTerminal func(runID string)

	broken      [standardError + 1]bool
	writeErr    error
	writes      atomic.Int64 // odd during a write of the output
	interrupted atomic.Bool
}

// awaitAnswer passes on all that comes before the answer.
func (c *client) awaitAnswer() (*answer, error) {
	defer c.link.close()
	for {
		on, data, err := c.link.receiveFrame()
		if err != nil {
			return nil, ErrLost
		}
		if on != messages {
			c.write(on, data)
			continue
		}
		var m message
		if err := json.Unmarshal(data, &m); err != nil {
			return nil, fmt.Errorf("read the supervisor's answer: %w", err)
		}
		if m.Answer != nil {
			return m.Answer, m.Answer.err()
		}
		if err := c.hear(m); err != nil {
			return nil, err
		}
	}
}

func (c *client) hear(m message) error {
	switch {
	case m.Log != nil:
		return c.onLog(*m.Log)
	case m.Started != "" && c.onTerminal != nil:
		c.onTerminal(m.Started)
	case m.Warning != "" && c.streams.OnWarning != nil:
		c.streams.OnWarning(m.Warning)
	case m.Approval != nil && c.streams.OnApproval != nil:
		c.streams.OnApproval(*m.Approval)
	}
	return nil
}

func (c *client) write(on channel, data []byte) {
	if c.broken[on] {
		return
	}
	to, name := c.streams.Stdout, "stdout"
	if on == standardError {
		to, name = c.streams.Stderr, "stderr"
	}
	c.writes.Add(1)
	_, err := to.Write(data)
	c.writes.Add(1)
	if err == nil {
		return
	}
	c.broken[on] = true
	broken := &brokenStream{Channel: on}
	if !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		c.writeErr = fmt.Errorf("write the tool's %s: %w", name, err)
		broken.Error = c.writeErr.Error()
	}
	c.link.tell(message{Broken: broken})
}

// catch calls handle for each of the signals that our caller has not had us ignore.
func catch(handle func(unix.Signal), signals ...unix.Signal) (stop func()) {
	caught := make(chan os.Signal, 32)
	for _, each := range signals {
		if !signal.Ignored(each) {
			signal.Notify(caught, each)
		}
	}
	go func() {
		for each := range caught {
			handle(each.(unix.Signal))
		}
	}()
	return func() {
		signal.Stop(caught)
		close(caught)
	}
}

// passSignals hands ours to the command. SIGPIPE is about a write of our own.
func (c *client) passSignals() (stop func()) {
	return catch(c.pass, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGPIPE)
}

func (c *client) pass(caught unix.Signal) {
	if caught == unix.SIGPIPE {
		return
	}
	if caught == unix.SIGINT {
		c.interrupted.Store(true)
	}
	c.link.tell(message{Signal: caught})
	if asksToEnd(caught) {
		c.exitIfStalled(caught)
	}
}

// exitIfStalled ends the process, since nothing else interrupts a write to a full pipe.
func (c *client) exitIfStalled(by unix.Signal) {
	before := c.writes.Load()
	time.AfterFunc(stallPatience, func() {
		if before%2 == 1 && c.writes.Load() == before {
			os.Exit(128 + int(by))
		}
	})
}

// settle adds to a result what only the caller's side knows.
func (c *client) settle(result *launcher.Result) {
	if c.writeErr != nil {
		result.Reason = records.Error
		result.ExitCode = launcher.ExitCannotStart
		result.Error = c.writeErr.Error()
	}
	diedOfIt := result.Reason == records.Signaled && result.ExitCode == 128+int(unix.SIGINT)
	result.Interrupted = c.interrupted.Load() && (diedOfIt || result.Error != "")
}
