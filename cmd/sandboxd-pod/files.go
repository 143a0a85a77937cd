package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// A file request is answered by agent-sandbox's own handler, in a command of the session that
// reads the request on stdin and writes the response on stdout. So it can do only what a
// tool can, whatever links a tool has left, and it is recorded and undone as any command is.

const (
	runIDHeader = "Sandboxd-Run-Id"
	// maxHeldBytes bounds a response's head, and a body that is held until its command has ended.
	maxHeldBytes = 1 << 20
)

// fileDenial is a file request that the policy has stopped.
type fileDenial struct{ records.Violation }

func (d fileDenial) Error() string {
	return fmt.Sprintf("sandboxd blocked %s %s: %s", d.Operation, d.Target, d.Reason)
}

func fileProxy(s *session) http.Handler {
	return &httputil.ReverseProxy{
		Transport: fileTransport{s},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "pod"
			// Tools are beside that command.
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Expect")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.As(err, new(fileDenial)) {
				refuse(w, http.StatusForbidden, "PERMISSION_DENIED", err.Error())
			} else {
				refuse(w, http.StatusServiceUnavailable, "UNAVAILABLE", err.Error())
			}
		},
	}
}

type fileTransport struct{ *session }

func (t fileTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	process, output, err := t.startHelper(r)
	if err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: output, N: maxHeldBytes}
	response, err := http.ReadResponse(bufio.NewReader(limited), r)
	if err == nil {
		response.Header.Set(runIDHeader, process.RunID())
	}
	if err == nil && r.Method == http.MethodGet && response.StatusCode < http.StatusBadRequest {
		const noLimit = 1 << 62
		limited.N = noLimit
		response.Body = struct {
			io.Reader
			io.Closer
		}{response.Body, output}
		return response, nil
	}
	// A client that has its answer can count on the change being on record.
	var body []byte
	if err == nil {
		body, err = io.ReadAll(response.Body)
	}
	output.Close()
	result, runErr := process.Wait()
	hasFailed := err != nil || response.StatusCode >= http.StatusBadRequest
	for _, v := range result.Violations {
		if hasFailed && v.Decision == records.Deny {
			return nil, fileDenial{v}
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the file helper gave no answer, and ended with status %d", result.ExitCode), runErr)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (t fileTransport) startHelper(r *http.Request) (*launcher.Process, io.ReadCloser, error) {
	argv, err := t.helper(filesCommand)
	if err != nil {
		return nil, nil, err
	}
	input, toHelper := io.Pipe()
	output, fromHelper := io.Pipe()
	process, err := t.start(r.Context(), launcher.Command{
		Argv: argv, Task: r.Method + " " + r.URL.Path, TraceParent: r.Header.Get("Traceparent"),
		Stdin: input, Stdout: fromHelper,
	})
	if err != nil {
		return nil, nil, err
	}
	go func() { toHelper.CloseWithError(r.Write(toHelper)) }()
	go func() {
		<-process.Returned()
		input.Close()
		fromHelper.Close()
	}()
	return process, output, nil
}
