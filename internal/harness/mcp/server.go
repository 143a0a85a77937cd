package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/base/version"
	"github.com/sandboxd/sandboxd/launcher"
)

// revisions are those that we speak, newest first. The first has no handshake:
// each request names it.
func revisions() []string {
	return []string{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}
}

// Serve offers the policy's tools until the client leaves or a signal comes.
// Each call is a run like spec. Those of the shell share one sandbox.
func Serve(ctx context.Context, spec launcher.Spec, stdio Stdio) error {
	ctx, stop := signal.NotifyContext(ctx, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
	defer stop()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	tools, err := newToolbox(spec, stdio.Log)
	if err != nil {
		return err
	}
	defer tools.spec.Grants.Close()
	defer tools.session.close()
	c := newClient(stdio, hangUp)
	c.maxCalls = descriptors.Plan(maxCalls, 0)
	c.listen(ctx, func(r *request) {
		if r.ctx == nil {
			return // no notification or response needs anything of us
		}
		tools.noteClient(r)
		if refusal := checkRevision(r); refusal != nil {
			c.answer(r, refusal)
		} else if r.Method == jsonrpc.ToolsCall {
			c.call(r, func() *outcome { return new(c.callTool(r, tools)) })
		} else {
			c.answer(r, describe(r, tools))
		}
	})
	return nil
}

func (c *client) callTool(r *request, tools *toolbox) outcome {
	call := toolCall{name: r.tool, args: r.Arguments(), progress: new(progress)}
	stop := c.sendProgress(r, call.progress)
	defer stop()
	return tools.call(r.ctx, call)
}

func checkRevision(r *request) json.RawMessage {
	asked, _ := r.meta().Text("io.modelcontextprotocol/protocolVersion")
	if asked == "" || slices.Contains(revisions(), asked) {
		return nil
	}
	return encode(response{Version: "2.0", ID: r.ID, Error: &rpcError{Code: codeBadVersion, Message: "unsupported protocol version",
		Data: encode(strictjson.Object{"supported": encode(revisions()), "requested": encode(asked)})}})
}

// describe answers the requests that run nothing.
func describe(r *request, tools *toolbox) json.RawMessage {
	capabilities := json.RawMessage(`{"tools":{}}`)
	// Rules can depend on the user and the hour, so no answer may be kept or shared.
	result := strictjson.Object{"resultType": encode("complete"), "ttlMs": encode(0), "cacheScope": encode("private")}
	switch r.Method {
	case "ping":
		result = strictjson.Object{}
	case "initialize":
		params, _ := strictjson.ParseObject(r.Params)
		revision, _ := params.Text("protocolVersion")
		if withHandshake := revisions()[1:]; !slices.Contains(withHandshake, revision) {
			revision = withHandshake[0]
		}
		result = strictjson.Object{"protocolVersion": encode(revision), "capabilities": capabilities, "serverInfo": identity()}
	case "server/discover":
		result["supportedVersions"] = encode(revisions())
		result["capabilities"] = capabilities
		result["_meta"] = encode(strictjson.Object{"io.modelcontextprotocol/serverInfo": identity()})
	case methodList:
		offered, err := tools.list()
		if err != nil {
			return failure(r.ID, codeInternal, err.Error())
		}
		result["tools"] = encode(offered)
	default:
		return failure(r.ID, codeNoMethod, fmt.Sprintf("there is no method %.80q", r.Method))
	}
	return success(r.ID, encode(result))
}

func identity() json.RawMessage {
	return encode(map[string]string{"name": "sandboxd", "version": version.String()})
}
