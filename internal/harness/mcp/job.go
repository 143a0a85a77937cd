package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// Output is taken to be complete after this much quiet, so that an echo does not pass for the answer.
	quietTime = 250 * time.Millisecond
	// longestBurst ends the wait for quiet when a command writes without a pause.
	longestBurst = 2 * time.Second
	// inputPatience is how long a command gets to take what is typed.
	inputPatience = 10 * time.Second
)

// job is one command of the shell.
type job struct {
	*launcher.Process
	args shellArgs
	// unread is the offset of the first output that the model has not had.
	unread atomic.Int64
	// caller is the progress of the latest call that could wait for its approvals.
	caller atomic.Pointer[progress]

	typing   chan struct{} // holds one token while a call types
	wasTyped atomic.Bool
	openLine string // what was typed after the last line's end
}

// result is nil until the command has returned.
func (j *job) result() *launcher.Result {
	select {
	case <-j.Returned():
		result, _ := j.Wait() // the result holds the error
		return result
	default:
		return nil
	}
}

func (j *job) hasEnded() bool {
	select {
	case <-j.Done():
		return true
	default:
		return false
	}
}

func (j *job) isWorthListing() bool {
	result := j.result()
	return result == nil || result.LeftRunning || j.args.detached()
}

func (j *job) state() string {
	result := j.result()
	if result == nil {
		return "is running"
	}
	status := fmt.Sprintf("exit status %d (%s)", result.ExitCode, result.Reason)
	if result.Error != "" {
		status += ": " + result.Error
	}
	if result.LeftRunning && !j.hasEnded() {
		return "has left processes running, after " + status
	}
	return "has ended with " + status
}

// awaitOutput returns once output from offset on has come and paused, or the
// command has ended, or the wait is over.
func (j *job) awaitOutput(ctx context.Context, offset int64, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	output := j.Output(ctx, offset)
	burst, endBurst := context.WithTimeout(ctx, longestBurst)
	defer endBurst()
	for len(output.Data) > 0 && !output.Ended && burst.Err() == nil {
		quiet, endQuiet := context.WithTimeout(burst, quietTime)
		output = j.Output(quiet, endOf(output))
		endQuiet()
	}
}

func (j *job) awaitEnd(ctx context.Context, wait time.Duration) {
	select {
	case <-j.Done():
	case <-ctx.Done():
	case <-time.After(wait):
	}
}

func endOf(output launcher.Output) int64 { return output.Offset + int64(len(output.Data)) }

// outputNow does not wait. It leaves half a character for the next read.
func (j *job) outputNow(offset int64) launcher.Output {
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	output := j.Output(noWait, offset)
	if !output.Ended {
		output.Data = output.Data[:capture.WholeCharacters(output.Data)]
	}
	return output
}

// readNew shows the start and the end of what the model has not had.
func (j *job) readNew(ctx context.Context, limit int) outcome {
	state := j.state() // first, so that "has ended" means that no output follows
	offset := j.unread.Load()
	output := j.outputNow(offset)
	if ctx.Err() == nil { // a cancelled call's answer is not sent
		j.unread.Store(endOf(output))
	}
	return j.show(state, offset, output, limit)
}

// readPage shows output from an offset on, with nothing left out in between.
func (j *job) readPage(offset int64, limit int) outcome {
	state := j.state()
	output := j.outputNow(offset)
	if len(output.Data) > limit {
		output.Data = output.Data[:max(capture.WholeCharacters(output.Data[:limit]), 1)]
	}
	j.unread.Store(max(j.unread.Load(), endOf(output)))
	return j.show(state, offset, output, limit)
}

func (j *job) show(state string, asked int64, output launcher.Output, limit int) outcome {
	kept := excerpt{limit: limit}
	_, _ = kept.Write(output.Data)
	text := fmt.Sprintf("[Run %s %s. This is its output from offset %d to %d, of %d bytes.", j.RunID(), state, output.Offset, endOf(output), j.Info().OutputBytes)
	if output.Offset > asked {
		text += fmt.Sprintf(" The %d bytes before it are no longer kept.", output.Offset-asked)
	}
	return outcome{output: []*capture.Buffer{kept.shown()}, text: text + "]"}
}

// typeText gives the command input, if the tool policy would let that text run as
// a command. Otherwise a shell in the background would take orders that no rule
// or approver saw.
func (j *job) typeText(ctx context.Context, text string) error {
	// One call at a time, so that the text arrives in the order in which it was judged.
	select {
	case j.typing <- struct{}{}:
		defer func() { <-j.typing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	j.wasTyped.Store(true)
	// With the start of its line, or a command could be typed in harmless pieces.
	lines := j.openLine + text
	judged := j.args
	judged.Command = strings.TrimRight(lines, "\r\n")
	answer := j.PassInput(ctx, judged.Command, encode(judged))
	if answer.Decision != records.Allow {
		return errors.New("the tool policy blocked it: " + records.Printable(strings.TrimSuffix(answer.Reason, ".")))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, inputPatience, errors.New("the command does not read its input"))
	defer cancel()
	err := j.Input(ctx, []byte(text))
	if err != nil {
		j.openLine = lines // any part of it may have arrived
		return err
	}
	j.openLine = lines[strings.LastIndexAny(lines, j.lineEnds())+1:]
	return nil
}

func (j *job) lineEnds() string {
	if j.args.TTY {
		return "\r\n"
	}
	return "\n"
}

// refusedInput reports whether a violation is one that typeText has already told of.
func (j *job) refusedInput(v records.Violation) bool {
	return j.wasTyped.Load() && v.Kind == records.Tool && v.Target == shellName
}
