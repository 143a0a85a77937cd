package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// hooked plays a harness that has the printed settings installed.
type hooked struct {
	*box
	name, tool, before, after string
	command                   string // the hook, as the settings give it
	calls                     int
}

func eachHarness(t *testing.T, test func(h *hooked)) {
	for _, h := range []hooked{
		{name: "claude", tool: "Bash", before: "PreToolUse", after: "PostToolUseFailure"},
		{name: "codex", tool: "Bash", before: "PreToolUse", after: "PostToolUse"},
		{name: "gemini", tool: "run_shell_command", before: "BeforeTool", after: "AfterTool"},
	} {
		t.Run(h.name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("bash")
				var settings struct {
					Hooks map[string][]struct{ Hooks []struct{ Command string } }
				}
				b.must(json.Unmarshal([]byte(b.capture(b.sandboxd("hook", h.name, "--settings")).stdout), &settings))
				h.box, h.command = b, settings.Hooks[h.before][0].Hooks[0].Command
				if settings.Hooks[h.after][0].Hooks[0].Command != h.command {
					b.Fatalf("want one hook for both events, got %+v", settings)
				}
				b.Cleanup(h.endSession)
				test(&h)
			})
		})
	}
}

type hookInput map[string]json.RawMessage

type hookOutput struct {
	Event        string    `json:"hookEventName"`
	Decision     string    `json:"permissionDecision"`
	UpdatedInput hookInput `json:"updatedInput"`
	ToolInput    hookInput `json:"tool_input"`
	Context      string    `json:"additionalContext"`
}

// hookedCall is a shell call that has been through the before event.
type hookedCall struct {
	*hooked
	id                  int
	original, rewritten hookInput
	decision, line      string
}

func (h *hooked) send(event string, id int, input hookInput) hookOutput {
	h.Helper()
	arguments, err := json.Marshal(input)
	h.must(err)
	callID := fmt.Sprintf(`"tool_use_id": "../call %d",`, id)
	if h.name == "gemini" {
		callID = ""
	}
	cmd := h.box.command("sh", "-c", h.command)
	// As after the model's cd.
	cmd.Dir, cmd.Stdin = h.outside, strings.NewReader(fmt.Sprintf(`{"session_id": "s", %s "cwd": %q, "hook_event_name": %q, "tool_name": %q, "tool_input": %s}`,
		callID, h.outside, event, h.tool, arguments))
	out := h.capture(cmd)
	var reply struct {
		Output hookOutput `json:"hookSpecificOutput"`
	}
	if json.Unmarshal([]byte(out.stdout), &reply) != nil || out.status != 0 || out.stderr != "" || out.stdout != "{}\n" && reply.Output.Event != event {
		h.Fatalf("want a reply to %s, got %+v", event, out)
	}
	return reply.Output
}

func (h *hooked) endSession() {
	cmd := h.box.command("sh", "-c", h.command)
	cmd.Stdin = strings.NewReader(`{"session_id": "s", "hook_event_name": "SessionEnd", "reason": "other"}`)
	if out := h.capture(cmd); out.status != 0 {
		h.Errorf("the end of the session: %+v", out)
	}
}

func (h *hooked) call(command string, others hookInput) hookedCall {
	h.Helper()
	h.calls++
	c := hookedCall{hooked: h, id: h.calls, original: hookInput{}}
	maps.Copy(c.original, others)
	c.original["command"], _ = json.Marshal(command)
	reply := h.send(h.before, c.id, c.original)
	if c.rewritten, c.decision = reply.UpdatedInput, reply.Decision; h.name == "gemini" {
		c.rewritten = reply.ToolInput
	}
	h.must(json.Unmarshal(c.rewritten["command"], &c.line))
	return c
}

func (c hookedCall) runIn(dir string) output {
	cmd := c.box.command("bash", "-c", c.line)
	cmd.Dir = dir
	return c.capture(cmd)
}

func (c hookedCall) context() string { return c.send(c.after, c.id, c.rewritten).Context }

func (h *hooked) recordFiles() []string {
	files, _ := filepath.Glob(h.dir + "/sandboxd-*/hooks/call-*")
	return files
}

func (b *box) wantAbsent(path string) {
	b.Helper()
	if _, err := os.Lstat(path); err == nil {
		b.Fatalf("%s exists", path)
	}
}

func TestHookKeepsTheCommandAndItsOtherFields(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		const command = "[[ -n $BASH ]] && printf %s \"$BASH_EXECUTION_STRING\"; exit 3 # it's \\ \"$(é)\" `<&>`\n\n"
		c := h.call(command, hookInput{"timeout": []byte("12345678901234567890"), "description": []byte(`"d"`)})
		if out := c.runIn(h.work); out != (output{stdout: command, status: 3}) {
			h.Fatalf("got %+v", out)
		}
		if string(c.rewritten["timeout"]) != "12345678901234567890" || len(c.rewritten) != 3 {
			h.Fatalf("got the input %s", c.rewritten)
		}
		if want := map[string]string{"codex": "allow"}[h.name]; c.decision != want {
			h.Fatalf("want the decision %q, got %q", want, c.decision)
		}
	})
}

func TestHookHandsEachCallItsOwnViolations(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		denied, allowed, other := h.call("echo >../outside/a", nil), h.call("echo ok >a", nil), h.call("echo >../outside/b", nil)
		for _, c := range []hookedCall{denied, allowed, other} {
			c.runIn(h.work)
		}
		h.wantAbsent(h.outside + "/a")
		if text := allowed.context(); text != "" || h.read(h.work+"/a") != "ok\n" {
			h.Fatalf("the allowed call got %q", text)
		}
		if text := denied.context(); !strings.Contains(text, "blocked create "+h.outside+"/a") || strings.Contains(text, h.outside+"/b") {
			h.Fatalf("the denied call got %q", text)
		}
		// Gemini CLI documents the original input here, and sends the rewritten one.
		if text := h.send(h.after, other.id, other.original).Context; !strings.Contains(text, h.outside+"/b") || len(h.recordFiles()) > 0 {
			h.Fatalf("got %q, and left %q", text, h.recordFiles())
		}
	})
}

func TestHookRecordsAreOutOfReachAndSwept(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		h.call("declined", nil)
		old := h.recordFiles()[0]
		c := h.call(fmt.Sprintf("echo forged >%s; rm %[1]s", old), nil)
		if out := c.runIn(h.work); out.status == 0 || h.read(old) != "" || !strings.Contains(c.context(), "blocked") {
			h.Fatalf("got %+v", out)
		}
		h.must(os.Chtimes(old, time.Time{}, time.Now().Add(-25*time.Hour)))
		h.call("true", nil)
		h.wantAbsent(old)
	})
}

func TestHookDirectoryDoesNotMoveTheWorkdir(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		sub := h.mkdir(h.work + "/it's a dir")
		if out := h.call("pwd; echo >../a", nil).runIn(sub); out != (output{stdout: sub + "\n"}) || h.read(h.work+"/a") != "\n" {
			h.Fatalf("got %+v", out)
		}
		c := h.call("echo >a", hookInput{"dir_path": fmt.Appendf(nil, "%q", h.outside)})
		c.runIn(h.outside)
		if h.wantAbsent(h.outside + "/a"); !strings.Contains(c.context(), "blocked create "+h.outside+"/a") {
			h.Fatal("the denial was not reported")
		}
	})
}

func TestHookWrapsSandboxdItself(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		wide := h.policy("filesystem_policy: {read_only: [/], read_write: [%q]}", h.outside)
		command := fmt.Sprintf("%s run --policy %s -- touch %s/a", sandboxdPath, wide, h.outside)
		h.env = []string{"SANDBOXD_POLICY=" + wide}
		for _, text := range []string{command, "touch ../outside/a"} {
			c := h.call(text, nil)
			c.runIn(h.work)
			if h.wantAbsent(h.outside + "/a"); !strings.Contains(c.context(), "blocked") {
				h.Fatalf("%s: the denial was not reported", text)
			}
		}
		if out := h.capture(h.box.command("sh", "-c", command)); out.status != 0 {
			h.Fatalf("without the hook, the command should work: %+v", out)
		}
	})
}

func TestHookReportsBackgroundCallsOnStderr(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		if field := map[string]string{"claude": "run_in_background", "gemini": "is_background"}[h.name]; field != "" {
			c := h.call("echo >../outside/a", hookInput{field: []byte("true")})
			if text, out := c.context(), c.runIn(h.work); text != "" || !strings.Contains(out.stderr, "sandboxd: blocked create") {
				h.Fatalf("got %q and %+v", text, out)
			}
		}
	})
}

func TestHookBlocksOnItsOwnErrors(t *testing.T) {
	eachUser(t, func(b *box) {
		message := func(input string) string {
			return `{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": ` + input + "}"
		}
		good, flags := message(`{"command": "true"}`), "claude --workdir "+b.work
		b.write(b.work+"/p.yaml", "version: 1")
		writable := func(path string) string {
			return flags + " --policy strict --policy " + b.policy("filesystem_policy: {read_write: [%q]}", path)
		}
		for _, c := range []struct{ args, stdin, says string }{
			{flags, good, ""},
			{flags + " --policy " + b.work + "/p.yaml", good, ""},
			{"", good, "name one harness"},
			{"cursor", good, "unknown harness"},
			{"prefix", good, "--settings"},
			{flags + " --json", good, "unknown flag"},
			{"claude", good, "absolute"},
			{"claude --workdir .", good, "absolute"},
			{flags + " --records r", good, "absolute"},
			{flags + " --records " + b.work + "/r", good, "a tool could change"},
			{flags + " --trust-tool [", good, "syntax error"},
			{flags + " --trust-tool Bash", good, "always judged"},
			{flags + " --managed", good, "--settings"},
			{flags + "/missing", good, "no such file"},
			{flags + " --policy p.yaml", good, "absolute"},
			{flags + " --policy " + b.policy("limts: {}"), good, "limts"},
			{writable(b.dir), good, "replace the workdir"},
			{writable(filepath.Dir(sandboxdPath)) + " --policy " + b.policy("protect: {except: [%q]}", sandboxdPath), good, "replace " + sandboxdPath},
			{flags, "", "not valid JSON"},
			{flags, "null", "not an event"},
			{flags, strings.Replace(good, "Bash", "Edit", 1), "file_path"},
			{flags, message(`{}`), "command"},
			{flags, message(`{"command": ["ls"]}`), "must be a string"},
			{flags, message(`{"command": "a", "command": "b"}`), "repeated"},
			{flags, message(`{"command": "a\u0000"}`), "NUL"},
			{flags, message(`{"command": "` + strings.Repeat("'", 40<<10) + `"}`), "120 KiB"},
			{flags, good + strings.Repeat(" ", 32<<20), "32 MiB"},
		} {
			cmd := b.sandboxd(strings.Fields("hook " + c.args)...)
			cmd.Stdin = strings.NewReader(c.stdin)
			out := b.capture(cmd)
			if blocked := out.status == 2 && out.stdout == "" && strings.Contains(out.stderr, c.says); c.says != "" && !blocked || c.says == "" && out.status != 0 {
				b.Errorf("hook %s < %.100s: want %q, got %+v", c.args, c.stdin, c.says, out)
			}
		}
	})
}

func TestHookSettingsBlockWithoutTheBinary(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		if out := h.capture(h.box.command("sh", "-c", strings.Replace(h.command, sandboxdPath, h.dir+"/gone", 1))); out.status != 2 || out.stderr == "" {
			h.Fatalf("got %+v", out)
		}
	})
}

func TestHookPrefixTakesOneArgument(t *testing.T) {
	eachUser(t, func(b *box) {
		prefix := b.write(b.home+"/prefix", b.capture(b.sandboxd("hook", "prefix", "--settings")).stdout)
		b.must(os.Chmod(prefix, 0o755))
		cmd := b.command(prefix, `[[ -n $BASH ]] && echo "it's" >../work/a; echo >a`)
		cmd.Dir = b.outside
		out := b.capture(cmd)
		if b.wantAbsent(b.outside + "/a"); b.read(b.work+"/a") != "it's\n" || !strings.Contains(out.stderr, "blocked create "+b.outside+"/a") {
			b.Fatalf("got %+v", out)
		}
		if out := b.capture(b.command(prefix, "echo", "two")); out.status != 2 || out.stdout != "" {
			b.Fatalf("got %+v", out)
		}
	})
}
