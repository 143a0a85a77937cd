package main

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	processv1 "sigs.k8s.io/agent-sandbox/packages/sandboxd/spec/process/v1"

	"github.com/sandboxd/sandboxd/records"
)

// maxCapturedBytes bounds each stream of a command whose output is held until it ends.
const maxCapturedBytes = 16 << 20

// prefix keeps the start of a stream, and discards the rest.
type prefix struct {
	kept      []byte
	room      uint64
	truncated bool
}

func newPrefix(limit *uint64) (*prefix, error) {
	switch {
	case limit == nil:
		return &prefix{room: maxCapturedBytes}, nil
	case *limit == 0 || *limit > maxCapturedBytes:
		return nil, status.Errorf(codes.InvalidArgument, "a limit on output is from 1 to %d bytes", maxCapturedBytes)
	}
	return &prefix{room: *limit}, nil
}

func (p *prefix) Write(data []byte) (int, error) {
	n := min(p.room, uint64(len(data)))
	p.kept = append(p.kept, data[:n]...)
	p.room -= n
	p.truncated = p.truncated || n < uint64(len(data))
	return len(data), nil
}

func (s *processService) Execute(ctx context.Context, request *processv1.ExecuteRequest) (*processv1.ExecuteResponse, error) {
	r, err := s.ExecuteWithLimits(ctx, &processv1.ExecuteWithLimitsRequest{Config: request.GetConfig()})
	if err != nil {
		return nil, err
	}
	// This answer has no field that could say so.
	if r.StdoutTruncated || r.StderrTruncated {
		r.Stderr = fmt.Appendf(r.Stderr, "\nsandboxd: the output was cut short\n")
	}
	return &processv1.ExecuteResponse{ExitCode: r.ExitCode, Stdout: r.Stdout, Stderr: r.Stderr}, nil
}

func (s *processService) ExecuteWithLimits(ctx context.Context, request *processv1.ExecuteWithLimitsRequest) (*processv1.ExecuteWithLimitsResponse, error) {
	began := time.Now()
	command, err := commandOf(ctx, request.GetConfig())
	if err != nil {
		return nil, err
	}
	stdout, err := newPrefix(request.StdoutLimitBytes)
	if err != nil {
		return nil, err
	}
	stderr, err := newPrefix(request.StderrLimitBytes)
	if err != nil {
		return nil, err
	}
	command.Stdout = stdout
	command.Stderr = stderr
	if limit := request.GetTimeLimit(); limit != nil {
		command.Timeout = limit.AsDuration()
		if command.Timeout <= 0 {
			return nil, status.Error(codes.InvalidArgument, "time_limit must be positive")
		}
	}
	process, err := s.start(ctx, command)
	if err != nil {
		return nil, err
	}
	result, _ := process.Wait() // the result holds the error
	_, _ = stderr.Write(explain(result))
	reason := processv1.ExecuteTerminationReason_EXECUTE_TERMINATION_REASON_EXITED
	if result.Reason == records.Timeout {
		reason = processv1.ExecuteTerminationReason_EXECUTE_TERMINATION_REASON_TIME_LIMIT_EXCEEDED
	}
	return &processv1.ExecuteWithLimitsResponse{
		ExitCode: int32(result.ExitCode), TerminationReason: reason, ElapsedDuration: durationpb.New(time.Since(began)),
		Stdout: stdout.kept, StdoutTruncated: stdout.truncated || result.StdoutTruncated,
		Stderr: stderr.kept, StderrTruncated: stderr.truncated || result.StderrTruncated,
	}, nil
}
