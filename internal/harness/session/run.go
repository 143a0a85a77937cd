package session

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/launcher"
)

// Command is one call of Run. Fields without a comment mean what those of
// launcher.Command do.
type Command struct {
	Streams
	Argv               []string
	Script             string
	Dir                string
	Env                []string
	Task               string
	Agent              string
	RunID              string
	Timeout            time.Duration
	DefaultOutputLimit int64

	// Records is a name that --records takes.
	Records string
	// Background returns once the command has started. It gets none of Streams.
	Background bool
	// Unattended tells the next result of each violation, for a command that may never return.
	Unattended bool
	Terminal   bool
}

// Background describes a command that was left to run.
type Background struct {
	RunID    string   `json:"run_id"`
	Session  string   `json:"session"`
	Warnings []string `json:"warnings"`
}

// Outcome is how a call of Run went. Unless there is an error, it has a Result
// or a Background.
type Outcome struct {
	Result     *launcher.Result
	Background *Background
	// WasLost says that the session was started afresh, in place of one that was killed.
	WasLost bool
}

// Run runs a command in a session, which it starts if there is none.
func Run(name string, settings Settings, command Command) (Outcome, error) {
	req, err := command.request(settings)
	if err != nil {
		return Outcome{}, err
	}
	input, err := command.openInput(req)
	if err != nil {
		return Outcome{}, err
	}
	defer input.close()
	l, wasLost, err := callOrStart(name, req)
	outcome := Outcome{WasLost: wasLost}
	if err != nil {
		return outcome, err
	}
	c := &client{link: l, streams: command.Streams}
	reply, err := input.converse(c)
	if err != nil {
		return outcome, err
	}
	outcome.Result = reply.Result
	outcome.Background = reply.Background
	if reply.Result != nil {
		c.settle(reply.Result)
	}
	return outcome, nil
}

// input is a way in which a call gives a command its stdin.
type input interface {
	// converse sees an accepted call through.
	converse(*client) (*answer, error)
	close()
}

func (c Command) openInput(req *request) (input, error) {
	if c.Terminal {
		req.Terminal = cmp.Or(c.terminalSize(), &launcher.TerminalSize{})
	}
	switch {
	case c.Background:
		return &stdinRelay{}, nil
	case c.Terminal:
		return newAttachment(req, c.Stdin)
	}
	return newStdinRelay(req, c.Stdin)
}

func (c Command) request(settings Settings) (*request, error) {
	wide, err := settings.forWire()
	if err != nil {
		return nil, err
	}
	req := &request{Operation: opRun, RunID: exact(c.RunID), Settings: wide}
	req.Command = &wireCommand{
		Argv:        convert[exact](c.Argv),
		Script:      exact(c.Script),
		Dir:         exact(c.Dir),
		Env:         convert[exact](c.variables()),
		Task:        exact(c.Task),
		TraceParent: exact(os.Getenv("TRACEPARENT")),
		Agent:       exact(c.Agent),
		Timeout:     c.Timeout,
		OutputLimit: c.DefaultOutputLimit,
		Background:  c.Background,
		Unattended:  c.Unattended || c.Background,
		OneStream:   isOneFile(c.Stdout, c.Stderr),
	}
	return req, req.addRecords(c.Records)
}

// variables gives each name its value here, as the supervisor has the first call's.
func (c Command) variables() []string {
	asked := c.Env
	if c.Terminal {
		asked = append([]string{"TERM"}, asked...)
	}
	var variables []string
	for _, variable := range asked {
		if variable == "" || strings.Contains(variable, "=") {
			variables = append(variables, variable)
		} else if value, isSet := os.LookupEnv(variable); isSet {
			variables = append(variables, variable+"="+value)
		}
	}
	return variables
}

func isOneFile(a, b io.Writer) bool {
	first, isFile := a.(*os.File)
	second, isFileToo := b.(*os.File)
	if !isFile || !isFileToo {
		return false
	}
	one, other := statOf(first), statOf(second)
	return one.Dev == other.Dev && one.Ino == other.Ino
}

func (r *request) addRecords(name string) error {
	switch {
	case name == "":
	case recordfile.NamesDescriptor(name):
		file, err := recordfile.Open(name)
		if err != nil {
			return err
		}
		r.records = file.Descriptor()
		if r.records == nil {
			return fmt.Errorf("--records %q: nothing reads it", name)
		}
	case filepath.IsAbs(name):
		r.Command.RecordsPath = exact(name)
	default:
		current, err := os.Getwd()
		r.Command.RecordsPath = exact(current + "/" + name) // not cleaned, as ".." may follow a link
		return err
	}
	return nil
}
