package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	readFile  = "read_file"
	writeFile = "write_file"
	editFile  = "edit_file"
)

func fileTools(self string) []policies.Tool {
	// Any path will do: the sandbox decides, and records what it refuses.
	path := &policies.Argument{Type: "string", Format: "path", Roots: []string{"/"}, Description: "Absolute, or relative to the working directory"}
	write := policies.Tool{Name: writeFile, Source: builtIn, Description: "Create a text file, or replace one that you have read.",
		Argv: []string{self, "mcp", HelperCommand, "write", "{path}"}, Args: map[string]*policies.Argument{"path": path},
		Capabilities: []policies.Capability{policies.FilesystemWrite}}
	edit := write
	edit.Name = editFile
	edit.Description = "Replace exact text in a file that you have read."
	return []policies.Tool{{
		Name: readFile, Source: builtIn, Description: "Read lines of a text file. Read a file before you change it.",
		Argv: []string{self, "mcp", HelperCommand, "read", "{path}", "{offset}", "{limit}"},
		Args: map[string]*policies.Argument{"path": path,
			"offset": {Type: "integer", Minimum: "1", Default: "1", Description: "The first line, counted from 1"},
			"limit":  {Type: "integer", Minimum: "1", Default: "2000", Description: "How many lines"}},
		Capabilities: []policies.Capability{policies.FilesystemRead},
	}, write, edit}
}

func isFileTool(t *policies.Tool) bool { return t.Source == builtIn && !t.Can(policies.Shell) }

// withText adds the arguments that hold a file's text. They are too long for a
// command line, so the gate gets them as a diff and the helper on its input.
func withText(t policies.Tool) *policies.Tool {
	if !isFileTool(&t) {
		return &t
	}
	t.Args = maps.Clone(t.Args)
	switch t.Name {
	case writeFile:
		t.Args["content"] = &policies.Argument{Type: "string"}
	case editFile:
		t.Args["old_string"] = &policies.Argument{Type: "string", MinLength: "1", Description: "Must occur once, unless replace_all is set"}
		t.Args["new_string"] = &policies.Argument{Type: "string"}
		t.Args["replace_all"] = &policies.Argument{Type: "boolean", Default: "false"}
	}
	return &t
}

type fileArgs struct {
	Path    string `json:"path"` // resolved
	Content string `json:"content"`
	Old     string `json:"old_string"`
	New     string `json:"new_string"`
	All     bool   `json:"replace_all"`
}

func (t *toolbox) callFileTool(ctx context.Context, tool *policies.Tool, given json.RawMessage) outcome {
	var args fileArgs
	call, err := toolargs.Fill(withText(*tool), given, t.places)
	err = cmp.Or(err, json.Unmarshal(call.Args, &args))
	if err != nil {
		return refuse("%s was not called: %v.", tool.Name, err)
	}
	if tool.Name == readFile {
		return t.read(ctx, args.Path, call.Args)
	}
	// One change to a file at a time, so that each builds on the last.
	release, err := t.known.hold(ctx, args.Path)
	if err != nil {
		return refuse("%s was not called: %v.", tool.Name, err)
	}
	defer release()
	before, known := t.known.get(args.Path)
	after := args.Content
	if tool.Name == editFile {
		if !known {
			return refuse("%q was not changed: %v. If you have, note that %v.", args.Path, errUnread, errUnchangeable)
		}
		after, err = args.edit(before)
		if err != nil {
			return refuse("%q was not changed: %v.", args.Path, err)
		}
	}
	order := helperOrder{Content: after}
	from := "/dev/null"
	if known {
		order.SHA256 = digest(before)
		from = args.Path
	}
	f := t.runHelper(ctx, order, launcher.Call{Tool: tool.Name, Args: encode(strictjson.Object{"path": encode(args.Path)}),
		Preview: udiff.Unified(from, args.Path, before, after)})
	if f.succeeded() {
		t.known.set(args.Path, after)
		return f.saying(fmt.Sprintf("Wrote %d bytes to %s.", len(after), args.Path))
	}
	return f.outcome()
}

func (a fileArgs) edit(text string) (string, error) {
	switch n := strings.Count(text, a.Old); {
	case n == 0:
		return "", errors.New("old_string does not occur in the file as you last read it")
	case n > 1 && !a.All:
		return "", fmt.Errorf("old_string occurs %d times; add the text around it, or set replace_all", n)
	case len(text)+n*(len(a.New)-len(a.Old)) > maxFileBytes:
		return "", errUnchangeable
	}
	return strings.ReplaceAll(text, a.Old, a.New), nil
}

func (t *toolbox) read(ctx context.Context, path string, args json.RawMessage) outcome {
	order := helperOrder{MaxBytes: int(min(cmp.Or(t.spec.Policy.Limits.Output, maxOutputBytes), maxFileBytes))}
	f := t.runHelper(ctx, order, launcher.Call{Tool: readFile, Args: args})
	var reply helperReply
	if f.succeeded() && json.Unmarshal([]byte(f.stdout.String()), &reply) != nil {
		return refuse("%q could not be read: the helper's answer is not valid.", path)
	}
	// Forget it after a failure too, or a file that was deleted could never be made again.
	if reply.Whole == nil {
		t.known.forget(path)
	} else {
		t.known.set(path, *reply.Whole)
	}
	return f.saying(string(reply.Lines))
}

func (t *toolbox) runHelper(ctx context.Context, order helperOrder, call launcher.Call) finished {
	const longestEscape = len(`\u0000`)
	spec := t.spec
	spec.Policy = t.filePolicy
	spec.Call = &call
	spec.Stdin = bytes.NewReader(encode(order))
	spec.DefaultOutputLimit = int64(2*longestEscape*maxFileBytes + maxOutputBytes)
	return t.run(ctx, spec)
}
