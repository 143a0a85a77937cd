package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/launcher"
)

// startPatience is how long a background command's answer waits for it to run.
// Only a wait for approval takes longer.
const startPatience = 2 * time.Second

// commandOf turns a request, and the Spec that it has filled, into a session's command.
func commandOf(request runRequest, spec launcher.Spec) launcher.Command {
	command := launcher.Command{
		Script:             request.Command,
		Argv:               request.Argv,
		Dir:                spec.Dir,
		Env:                spec.Env,
		Task:               spec.Task,
		Agent:              spec.Agent,
		RunID:              spec.RunID,
		TraceParent:        spec.TraceParent,
		Timeout:            spec.Policy.Limits.Timeout,
		Stdin:              spec.Stdin,
		Stdout:             spec.Stdout,
		Stderr:             spec.Stderr,
		DefaultOutputLimit: spec.DefaultOutputLimit,
		Records:            spec.Records,
		Terminal:           request.Terminal.size,
		// Its client may never ask for its result.
		Unattended: request.Background,
	}
	// Input that came with the request is all of it.
	command.KeepInput = (request.Background || request.KeepInput) && spec.Stdin == nil
	return command
}

// runIn runs a command of a session until it returns.
func (s *Server) runIn(ctx context.Context, joined *session, request runRequest, spec launcher.Spec) *launcher.Result {
	process, err := joined.sandbox.Start(ctx, commandOf(request, spec))
	if err != nil {
		result := launcher.NotStarted(spec, err)
		result.Session = joined.id
		return result
	}
	result, _ := process.Wait() // the result holds the error
	if !result.LeftRunning {
		<-process.Done() // so that its id is free
		return result
	}
	if joined.room.AddBackground() {
		s.follow(joined, process)
		return result
	}
	// Uncounted, such processes could use up the descriptors that other runs are judged with.
	process.Kill()
	killed := *result
	killed.LeftRunning = false
	warning := fmt.Sprintf("what the command left running was killed: %v", outOfDescriptors("another background command"))
	killed.Warnings = append(slices.Clip(killed.Warnings), warning)
	return &killed
}

// startInBackground starts a command that outlives its request, and takes no slot of the pool.
func (s *Server) startInBackground(joined *session, request runRequest, spec launcher.Spec) (*launcher.Process, error) {
	if !joined.room.AddBackground() {
		return nil, outOfDescriptors("another background command")
	}
	process, err := joined.sandbox.Start(context.Background(), commandOf(request, spec))
	if err != nil {
		joined.room.RemoveBackground()
		return nil, joined.refusalFor(err)
	}
	s.follow(joined, process)
	select {
	case <-process.Started():
	case <-time.After(startPatience):
	}
	return process, nil
}

// follow keeps a command's id, and its descriptors, reserved until its last process ends.
func (s *Server) follow(joined *session, process *launcher.Process) {
	s.pool.nameBackground(process)
	go func() {
		<-process.Done()
		joined.room.RemoveBackground()
		s.pool.forgetBackground(process)
	}()
}

// refusalFor explains why the sandbox would not take a command. It returns any other error as it is.
func (s *session) refusalFor(err error) error {
	switch {
	case errors.Is(err, launcher.ErrClosed):
		return noSession(s.id)
	case errors.Is(err, launcher.ErrBusy):
		return busy.because("%v", err)
	}
	return err
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
