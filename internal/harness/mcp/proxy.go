package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// proxy stands between the client and a server in a sandbox.
type proxy struct {
	*client
	name    string
	checker *check.Checker

	forwarding sync.Mutex
	toServer   *io.PipeWriter
}

// Proxy runs spec's command as an MCP server, until it exits or the client
// leaves. Rules know the server by name, which defaults to its program's.
func Proxy(ctx context.Context, spec launcher.Spec, name string, stdio Stdio) *launcher.Result {
	checker, err := check.New(spec)
	if err != nil {
		return launcher.NotStarted(spec, err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	serverIn, toServer := io.Pipe()
	fromServer, serverOut := io.Pipe()
	p := &proxy{client: newClient(stdio, stop), name: cmp.Or(name, filepath.Base(spec.Argv[0])), checker: checker, toServer: toServer}

	spec.Stdin = serverIn
	spec.Stdout = serverOut
	spec.Mediate = func(ctx context.Context, pass launcher.PassCall) {
		// A server that has ended no longer reads, and a write to it would never return.
		context.AfterFunc(ctx, func() { serverIn.Close() })
		p.listen(ctx, func(r *request) { p.fromClient(r, pass) })
		toServer.Close()
	}
	var relaying sync.WaitGroup
	relaying.Go(func() {
		if err := p.relay(fromServer, spec.Policy.Limits.Output); err != nil {
			// An answer is lost, and its caller would wait for ever.
			p.Log("stopping the server: " + err.Error())
			stop()
			fromServer.Close()
		}
	})
	result, _ := launcher.Run(ctx, spec) // the result holds the error
	serverOut.Close()
	relaying.Wait()
	p.abandon(fmt.Sprintf("the server ended with status %d (%s)\n%s", result.ExitCode, result.Reason, result.Summary(result.Violations)))
	return result
}

func (p *proxy) fromClient(r *request, pass launcher.PassCall) {
	if r.Method != jsonrpc.ToolsCall {
		p.forward(r)
		return
	}
	p.call(r, func() *outcome {
		if answer := pass(r.ctx, p.name, r.tool, r.Arguments()); answer.Decision != records.Allow {
			return new(refuse("sandboxd: blocked call %s\n%s", answer.Target, records.Explanation(answer.Reason, "")))
		}
		p.forward(r)
		return nil
	})
}

// forward looks for a cancellation under the lock, or that could reach the
// server before the call that it is meant to stop.
func (p *proxy) forward(r *request) {
	p.forwarding.Lock()
	defer p.forwarding.Unlock()
	if r.ctx == nil || r.ctx.Err() == nil {
		_, _ = p.toServer.Write(append(bytes.Clone(r.text), '\n')) // abandon answers for a server that has gone
	}
}

// relay passes on the server's output. limit is limits.output, or 0.
func (p *proxy) relay(output io.Reader, limit int64) error {
	left := &io.LimitedReader{R: output, N: cmp.Or(limit, 1<<62)}
	for from := bufio.NewReaderSize(left, 64<<10); ; {
		line, err := readLine(from)
		switch {
		case errors.Is(err, errTooLarge):
			return err
		case left.N == 0 && !bytes.HasSuffix(line, []byte("\n")):
			return fmt.Errorf("it has used up limits.output, of %d bytes", limit)
		case err != nil:
			return nil
		}
		var items []json.RawMessage
		if json.Unmarshal(line, &items) != nil || len(items) == 0 {
			items = []json.RawMessage{line}
		}
		for _, item := range items {
			p.fromServer(item)
		}
	}
}

// fromServer is lenient about keys below the top: a result may hold any data.
func (p *proxy) fromServer(text []byte) {
	m, err := strictjson.ParseObject(text, "jsonrpc", "id", "method", "result", "error")
	answers := m["result"] != nil || m["error"] != nil
	switch version, _ := m.Text("jsonrpc"); {
	case err != nil || version != "2.0" || answers == m.Has("method") || answers && !m.Has("id"):
		p.Log(fmt.Sprintf("%s: %.2000s", p.name, text))
	case !answers:
		p.send(encode(m))
	default:
		r := p.find(m["id"])
		if r != nil && r.Method == methodList && m.Has("result") {
			m["result"], err = p.hideDenied(m["result"])
			if err != nil {
				p.answer(r, failure(r.ID, codeInternal, "the server's list of tools: "+err.Error()))
				return
			}
		}
		p.answer(r, encode(m))
	}
}

func (p *proxy) hideDenied(list json.RawMessage) (json.RawMessage, error) {
	var tools []json.RawMessage
	result, err := strictjson.ParseObject(list, "tools")
	err = cmp.Or(err, json.Unmarshal(result["tools"], &tools))
	if err != nil {
		return nil, err
	}
	offered := []json.RawMessage{}
	for _, text := range tools {
		tool, _ := strictjson.ParseObject(text, "name")
		name, _ := tool.Text("name")
		if name == "" {
			continue // it could not be called
		}
		answer, err := p.checker.Check(policies.Question{Server: p.name, Tool: name, Phase: "list"})
		if err != nil {
			return nil, err
		}
		if answer.Decision != records.Deny {
			offered = append(offered, text)
		}
	}
	result["tools"] = encode(offered)
	if result.Has("cacheScope") {
		result["cacheScope"] = encode("private") // the list now depends on who asks
	}
	return encode(result), nil
}
