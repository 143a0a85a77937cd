package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
	upstream "sigs.k8s.io/agent-sandbox/packages/sandboxd/pkg/server"
	watcherv1 "sigs.k8s.io/agent-sandbox/packages/sandboxd/spec/watcher/v1"

	"github.com/sandboxd/sandboxd/launcher"
)

// A directory is watched as files are handled: by agent-sandbox's own code, in a command of the
// session. That reads the request on stdin, writes events on stdout, and exits with gRPC's code.

const watchCommand = "watch"

type watchService struct {
	watcherv1.UnimplementedFileWatcherServiceServer
	commands *processService
}

func (s watchService) WatchDir(request *watcherv1.WatchDirRequest, stream watcherv1.FileWatcherService_WatchDirServer) error {
	argv, err := s.commands.session.helper(watchCommand)
	if err != nil {
		return err
	}
	input, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	const longestMessage = 4096
	stderr := &prefix{room: longestMessage}
	output, fromHelper := io.Pipe()
	process, err := s.commands.start(stream.Context(), launcher.Command{
		Argv: argv, Task: "watch " + request.GetPath(), Stdin: bytes.NewReader(input), Stdout: fromHelper, Stderr: stderr,
	})
	if err != nil {
		return err
	}
	go func() {
		<-process.Returned()
		fromHelper.Close()
	}()
	for events := bufio.NewReader(output); ; {
		var event watcherv1.FileEvent
		if protodelim.UnmarshalFrom(events, &event) != nil || stream.Send(&event) != nil {
			break
		}
	}
	output.Close()
	process.Kill()              // unless it has ended, and so closed its output
	result, _ := process.Wait() // the result holds the error
	code := codes.Code(result.ExitCode)
	if code > codes.Unauthenticated { // the last of them: so it was killed, or did not start
		code = codes.Aborted
	}
	return status.Error(code, string(bytes.ToValidUTF8(append(stderr.kept, explain(result)...), nil)))
}

// watchAndExit is the helper's side.
func watchAndExit(root string) {
	var request watcherv1.WatchDirRequest
	input, err := io.ReadAll(os.Stdin)
	if err == nil {
		err = proto.Unmarshal(input, &request)
	}
	if err == nil {
		err = upstream.NewFileWatcherServer(root, logr.Discard()).WatchDir(&request, eventWriter{})
	}
	outcome := status.Convert(err)
	_, _ = os.Stderr.WriteString(outcome.Message()) // the status says enough
	os.Exit(int(outcome.Code()))
}

// eventWriter is as much of a stream as the watcher uses.
type eventWriter struct{ grpc.ServerStream }

func (eventWriter) Context() context.Context { return context.Background() }

func (eventWriter) Send(event *watcherv1.FileEvent) error {
	_, err := protodelim.MarshalTo(os.Stdout, event)
	return err
}
