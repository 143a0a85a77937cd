package sandbox

import (
	"context"
	"errors"
	"time"
)

// ErrNoInput is the answer to input for a command whose stdin is not kept open.
var ErrNoInput = errors.New("the command takes no input; start it in the background or with a terminal")

func (p *Process) takesInput() bool { return p.command.KeepInput || p.command.Terminal != nil }

// Input writes to the command's stdin. It waits while the command does not
// read, until ctx is done.
func (p *Process) Input(ctx context.Context, data []byte) error {
	<-p.started
	if !p.takesInput() {
		return ErrNoInput
	}
	input := p.stdio.input
	if input == nil {
		return ErrGone
	}
	// A deadline is the file's, so writers take turns.
	select {
	case p.inputTurn <- struct{}{}:
		defer func() { <-p.inputTurn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = input.SetWriteDeadline(time.Now())
	})
	_, err := input.Write(data)
	if !stop() {
		<-interrupted
		_ = input.SetWriteDeadline(time.Time{})
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return errors.New("the command no longer reads its input")
}

// CloseInput ends the command's stdin. On a terminal it types Ctrl-D.
func (p *Process) CloseInput(ctx context.Context) error {
	const endOfFile = 4
	<-p.started
	switch {
	case !p.takesInput():
		return ErrNoInput
	case p.stdio.terminal != nil:
		return p.Input(ctx, []byte{endOfFile})
	}
	p.stdio.input.Close() // closing it twice is harmless
	return nil
}

// Output returns what the command has written from offset on, to either stream.
// If that is nothing yet, it waits for more until ctx is done.
func (p *Process) Output(ctx context.Context, offset int64) Output { return p.log.read(ctx, offset) }
