package sandbox

import (
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/events/journal"
	"github.com/sandboxd/sandboxd/records"
)

// A lasting sandbox remembers its latest finished commands, so that a later call
// can read their output and results. These bound what that holds.
const (
	maxFinished      = 64
	maxFinishedBytes = 16 << 20
)

// State is how far a command has got.
type State string

// The states, in order.
const (
	Running    State = "running"
	Background State = "background" // it has returned, and left processes running
	Ended      State = "ended"
)

// Info describes a command.
type Info struct {
	RunID    string    `json:"run_id"`
	Argv     []string  `json:"argv"` // masked, as in a record
	Started  time.Time `json:"started"`
	State    State     `json:"state"`
	Terminal bool      `json:"tty"`
	// OutputBytes is how much it has written, and so the offset of what comes next.
	OutputBytes int64 `json:"output_bytes"`
	// These are set once it has returned.
	ExitCode *int           `json:"exit_code,omitempty"`
	Reason   records.Reason `json:"reason,omitempty"`
}

// Info describes the command as it is now.
func (p *Process) Info() Info {
	info := Info{RunID: p.id, Argv: p.shownArgv(), Started: p.created, State: Running, Terminal: p.command.Terminal != nil}
	_, info.OutputBytes = p.log.size()
	if !isClosed(p.done) {
		return info
	}
	info.ExitCode = new(p.result.ExitCode)
	info.Reason = p.result.Reason
	info.State = Background
	if isClosed(p.gone) {
		info.State = Ended
	}
	return info
}

func (p *Process) shownArgv() []string { return p.sandbox.secrets.RedactArgv(p.command.Argv) }

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// Processes returns the commands that still have a process and the latest that
// have ended, oldest first.
func (s *Sandbox) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Concat(s.finished, s.processes)
	slices.SortStableFunc(all, func(a, b *Process) int { return a.created.Compare(b.created) })
	return all
}

// Process returns the latest command with a run id, or nil.
func (s *Sandbox) Process(runID string) *Process {
	for _, p := range slices.Backward(s.Processes()) {
		if p.id == runID {
			return p
		}
	}
	return nil
}

// finish moves a command that has no process left to the history.
func (s *Sandbox) finish(p *Process) {
	p.releaseCaller()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = slices.DeleteFunc(s.processes, func(other *Process) bool { return other == p })
	if p.errand != nil {
		return
	}
	s.finished = append(s.finished, p)
	for len(s.finished) > maxFinished || logBytes(s.finished) > maxFinishedBytes {
		// A quick command's caller has had its output. Nobody may have read that of one left to itself.
		oldest := max(slices.IndexFunc(s.finished[:len(s.finished)/2], (*Process).wasAwaited), 0)
		s.finished = slices.Delete(s.finished, oldest, oldest+1)
	}
}

func (p *Process) wasAwaited() bool { return !p.takesInput() && !p.leftProcesses }

// releaseCaller lets go of the caller's buffers, which the history would keep alive.
func (p *Process) releaseCaller() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.command.Stdin = nil
	p.command.Stdout = nil
	p.command.Stderr = nil
	p.command.Records = nil
	p.command.OnViolation = nil
	p.command.OnWarning = nil
	p.command.OnApproval = nil
	p.journal = journal.New(p.id, nil, p.fail)
	p.env = nil
}

func logBytes(processes []*Process) int {
	total := 0
	for _, p := range processes {
		kept, _ := p.log.size()
		total += kept
	}
	return total
}
