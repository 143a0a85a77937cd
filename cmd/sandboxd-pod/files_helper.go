package main

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"

	"github.com/go-logr/logr"
	upstream "sigs.k8s.io/agent-sandbox/packages/sandboxd/pkg/server"
)

// filesCommand is the first argument of the command that files.go starts inside the sandbox.
const filesCommand = "files"

func answerFileRequest(root string) error {
	request, err := http.ReadRequest(bufio.NewReader(os.Stdin))
	if err != nil {
		return err
	}
	body, sink := io.Pipe()
	w := &pipedResponse{header: http.Header{}, body: sink, head: make(chan http.Response, 1)}
	go func() {
		upstream.NewRESTServer(root, metadataPrefix, logr.Discard()).Handler().ServeHTTP(w, request)
		w.WriteHeader(http.StatusOK)
		sink.Close()
	}()
	response := <-w.head
	response.Request = request
	response.Body = body
	out := bufio.NewWriter(os.Stdout)
	return errors.Join(response.Write(out), out.Flush())
}

// pipedResponse turns what a handler writes into an http.Response.
type pipedResponse struct {
	header  http.Header
	body    io.Writer
	head    chan http.Response
	hasHead bool
}

func (p *pipedResponse) Header() http.Header { return p.header }

func (p *pipedResponse) WriteHeader(status int) {
	if p.hasHead {
		return
	}
	p.hasHead = true
	// In chunks, so that a body which breaks off cannot pass for a whole one.
	response := http.Response{StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Header: p.header.Clone(), ContentLength: -1, TransferEncoding: []string{"chunked"}}
	if length, err := strconv.ParseInt(p.header.Get("Content-Length"), 10, 64); err == nil {
		response.ContentLength = length
		response.TransferEncoding = nil
	}
	p.head <- response
}

func (p *pipedResponse) Write(data []byte) (int, error) {
	p.WriteHeader(http.StatusOK)
	return p.body.Write(data)
}
