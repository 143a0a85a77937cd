package main

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	processv1 "sigs.k8s.io/agent-sandbox/packages/sandboxd/spec/process/v1"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// processService runs commands in the session. A process's id is ours, and not the kernel's,
// so that a client can signal nothing else.
type processService struct {
	processv1.UnimplementedProcessServiceServer
	session *session
	lastID  atomic.Int32
	running sync.Map // of *launcher.Process, by id
}

func commandOf(ctx context.Context, config *processv1.ProcessConfig) (launcher.Command, error) {
	command := launcher.Command{Argv: config.GetCommand(), Dir: config.GetCwd()}
	if len(command.Argv) == 0 {
		return command, status.Error(codes.InvalidArgument, "the command is empty")
	}
	for name, value := range config.GetEnvVars() {
		if name == "" || strings.Contains(name, "=") {
			return command, status.Errorf(codes.InvalidArgument, "%.80q is no variable's name", name)
		}
		// Always with a value: a bare name would pass the daemon's own.
		command.Env = append(command.Env, name+"="+value)
	}
	if parents := metadata.ValueFromIncomingContext(ctx, "traceparent"); len(parents) == 1 {
		command.TraceParent = parents[0]
	}
	return command, nil
}

func (s *processService) start(ctx context.Context, command launcher.Command) (*launcher.Process, error) {
	process, err := s.session.start(ctx, command)
	switch {
	case errors.Is(err, launcher.ErrBusy):
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	case err != nil:
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	_ = grpc.SetHeader(ctx, metadata.Pairs(runIDHeader, process.RunID())) // the records have it too
	return process, nil
}

// explain says what was blocked. It goes on stderr, as the API has no other place that an agent reads.
func explain(result *launcher.Result) []byte {
	text := result.Summary(slices.Concat(result.Violations, result.BackgroundViolations))
	if result.Error != "" {
		text += "sandboxd: " + records.Printable(result.Error) + "\n"
	}
	return []byte(text)
}

// writerFunc sends what is written to it.
type writerFunc func(data []byte) error

func (send writerFunc) Write(data []byte) (int, error) { return len(data), send(bytes.Clone(data)) }

func (s *processService) Start(request *processv1.StartRequest, stream processv1.ProcessService_StartServer) error {
	command, err := commandOf(stream.Context(), request.GetConfig())
	if err != nil {
		return err
	}
	command.KeepInput = true
	if pty := request.GetPty(); pty != nil {
		size, err := sizeOf(pty.GetRows(), pty.GetCols())
		if err != nil {
			return err
		}
		command.Terminal = &size
	}
	// A stream takes one sender at a time, and its first event must be the id.
	var turn sync.Mutex
	send := func(event *processv1.StartResponse) error {
		turn.Lock()
		defer turn.Unlock()
		return stream.Send(event)
	}
	command.Stdout = writerFunc(func(data []byte) error {
		return send(&processv1.StartResponse{Event: &processv1.StartResponse_Stdout{Stdout: data}})
	})
	command.Stderr = writerFunc(func(data []byte) error {
		return send(&processv1.StartResponse{Event: &processv1.StartResponse_Stderr{Stderr: data}})
	})

	turn.Lock()
	process, err := s.start(stream.Context(), command)
	if err != nil {
		return err
	}
	id := s.lastID.Add(1)
	s.running.Store(id, process)
	defer s.running.Delete(id)
	// If it fails, the stream's context has ended, which kills the command.
	_ = stream.Send(&processv1.StartResponse{Event: &processv1.StartResponse_Init{Init: &processv1.InitEvent{ProcessId: id}}})
	turn.Unlock()

	result, _ := process.Wait() // the result holds the error
	if text := explain(result); len(text) > 0 {
		_, _ = command.Stderr.Write(text) // the next send fails too
	}
	return send(&processv1.StartResponse{Event: &processv1.StartResponse_Exit{Exit: &processv1.ExitEvent{ExitCode: int32(result.ExitCode)}}})
}

func sizeOf(rows, columns uint32) (launcher.TerminalSize, error) {
	if max(rows, columns) > math.MaxUint16 {
		return launcher.TerminalSize{}, status.Error(codes.InvalidArgument, "a terminal has at most 65,535 rows and columns")
	}
	return launcher.TerminalSize{Rows: uint16(rows), Columns: uint16(columns)}, nil
}

// drive does something to a process once it runs.
func (s *processService) drive(ctx context.Context, id int32, action func(*launcher.Process) error) error {
	found, isRunning := s.running.Load(id)
	if !isRunning {
		return status.Errorf(codes.NotFound, "there is no process %d", id)
	}
	process := found.(*launcher.Process)
	select {
	case <-process.Started():
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if err := action(process); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

func (s *processService) WriteStdin(ctx context.Context, request *processv1.WriteStdinRequest) (*processv1.WriteStdinResponse, error) {
	return &processv1.WriteStdinResponse{}, s.drive(ctx, request.GetProcessId(), func(p *launcher.Process) error {
		if request.GetEof() != nil {
			return p.CloseInput(ctx)
		}
		return p.Input(ctx, request.GetInput())
	})
}

func (s *processService) SendSignal(ctx context.Context, request *processv1.SendSignalRequest) (*processv1.SendSignalResponse, error) {
	// The API's values are the kernel's numbers.
	signal := syscall.Signal(request.GetSignal())
	if signal != syscall.SIGINT && signal != syscall.SIGKILL && signal != syscall.SIGTERM {
		return nil, status.Error(codes.InvalidArgument, "the signal must be SIGINT, SIGKILL or SIGTERM")
	}
	return &processv1.SendSignalResponse{}, s.drive(ctx, request.GetProcessId(), func(p *launcher.Process) error { return p.Signal(signal) })
}

func (s *processService) ResizeTTY(ctx context.Context, request *processv1.ResizeTTYRequest) (*processv1.ResizeTTYResponse, error) {
	size, err := sizeOf(request.GetRows(), request.GetCols())
	if err != nil {
		return nil, err
	}
	return &processv1.ResizeTTYResponse{}, s.drive(ctx, request.GetProcessId(), func(p *launcher.Process) error { return p.Resize(size) })
}
