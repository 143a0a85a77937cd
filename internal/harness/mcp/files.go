package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

const (
	readFile  = "read_file"
	writeFile = "write_file"
	editFile  = "edit_file"
)

func fileTools(self string) []policies.Tool {
	// Any path will do: the sandbox decides, and records what it refuses.
	path := &policies.Argument{Type: "string", Format: "path", Roots: []string{"/"}, Description: "Absolute, or relative to the working directory that the server started in"}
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

func isFileTool(t *policies.Tool) bool {
	return t.Source == builtIn && (t.Name == readFile || t.Name == writeFile || t.Name == editFile)
}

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

func (t *toolbox) callFileTool(ctx context.Context, tool *policies.Tool, c toolCall) outcome {
	given, err := t.expandHome(c.args)
	if err != nil {
		return notCalled(tool.Name, err)
	}
	var args fileArgs
	call, err := toolargs.Fill(withText(*tool), given, t.places)
	err = cmp.Or(err, json.Unmarshal(call.Args, &args))
	if err != nil {
		return notCalled(tool.Name, err)
	}
	if tool.Name == readFile {
		return t.read(ctx, args.Path, call.Args, c.progress)
	}
	// One change to a file at a time, so that each builds on the last.
	release, err := t.known.hold(ctx, args.Path)
	if err != nil {
		return notCalled(tool.Name, err)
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
	order := helperOrder{Content: after, Staging: t.stagingName(args.Path, len(after))}
	from := "/dev/null"
	if known {
		order.SHA256 = digest(before)
		from = args.Path
	}
	f := t.runHelper(ctx, order, launcher.Call{Tool: tool.Name, Args: encode(strictjson.Object{"path": encode(args.Path)}),
		Preview: udiff.Unified(from, args.Path, before, after)}, c.progress)
	if f.succeeded() {
		t.known.set(args.Path, after)
		return f.saying(fmt.Sprintf("Wrote %d bytes to %s.", len(after), args.Path))
	}
	if order.Staging != "" {
		// A helper that was killed has left it. The name is random, so no other file can be meant.
		_ = unix.Unlink(filepath.Join(filepath.Dir(args.Path), order.Staging))
	}
	return f.outcome()
}

// expandHome makes a path that starts with ~/ mean what it does to the shell.
func (t *toolbox) expandHome(given json.RawMessage) (json.RawMessage, error) {
	args, _ := toolargs.Parse(given) // Fill says what is wrong with them
	path, _ := args.Text("path")
	inHome, found := strings.CutPrefix(path, "~/")
	if !found || t.jobTools == nil {
		return given, nil
	}
	all, err := t.session.open()
	if err != nil {
		return nil, err
	}
	args["path"] = encode(all.sandbox.Home() + "/" + inHome)
	return encode(args), nil
}

// stagingName returns a name for the new content beside path, or "" unless the
// policy allows both. A refusal must be recorded for the file that the agent
// named, and never for a name of ours. This grants nothing: the sandbox decides.
func (t *toolbox) stagingName(path string, size int) string {
	if limit := t.spec.Policy.Limits.FileSize; limit > 0 && int64(size) > limit {
		return ""
	}
	name := ".sandboxd-" + strings.ToLower(rand.Text()) + ".tmp"
	if t.session.isPrivate(path) {
		return name
	}
	checker, err := check.New(t.spec)
	if err != nil {
		return ""
	}
	for _, each := range [...]string{path, filepath.Join(filepath.Dir(path), name)} {
		answer, err := checker.Check(policies.Question{Write: each})
		if err != nil || answer.Decision != records.Allow {
			return ""
		}
	}
	return name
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

func (t *toolbox) read(ctx context.Context, path string, args json.RawMessage, p *progress) outcome {
	order := helperOrder{MaxBytes: min(t.outputLimit(), maxFileBytes)}
	f := t.runHelper(ctx, order, launcher.Call{Tool: readFile, Args: args}, p)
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

func (t *toolbox) runHelper(ctx context.Context, order helperOrder, call launcher.Call, p *progress) finished {
	const longestEscape = len(`\u0000`)
	spec := t.spec
	spec.Policy = t.filePolicy
	spec.Beside = t.session.sandbox()
	spec.Call = &call
	spec.Routine = call.Tool == readFile
	spec.Stdin = bytes.NewReader(encode(order))
	spec.DefaultOutputLimit = int64(2*longestEscape*maxFileBytes + maxOutputBytes)
	var stdout, stderr capture.Buffer
	spec.Stdout = &stdout
	spec.Stderr = &stderr
	return finished{t.run(ctx, spec, p), &stdout, &stderr}
}
