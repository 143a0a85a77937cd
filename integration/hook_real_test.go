package integration

import (
	"cmp"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// realHarness is one of the programs from npm, with a mock model. The test's
// thread, and so all that it starts, has only loopback and an /etc of its own.
type realHarness struct {
	*box
	name, program string
}

const realSecret = "needle-that-is-hidden"

// The harnesses are large, so only the soak installs and runs them.
func TestHookInRealHarnesses(t *testing.T) {
	tests := map[string]func(*realHarness){"claude": tryRealClaude, "codex": tryRealCodex, "gemini": tryRealGemini}
	if !soaking() {
		clear(tests)
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newRealHarness(newBox(t, os.Geteuid()), name)) })
	}
}

func newRealHarness(b *box, name string) *realHarness {
	h := &realHarness{box: b, name: name}
	modules := cmp.Or(os.Getenv("SANDBOXD_TEST_HARNESSES"), "/opt/sandboxd-tests/harnesses") + "/node_modules"
	h.program = modules + "/.bin/" + name
	// Only an install script, which we do not run, links Claude Code's there.
	if native, _ := filepath.Glob(modules + "/@anthropic-ai/claude-code-linux-*/" + name); native != nil {
		h.program = native[0]
	}
	node, err := exec.LookPath("node")
	if _, errProgram := os.Stat(h.program); errProgram != nil || err != nil {
		b.Skip("missing: node and " + h.program)
	}
	// Never unlocked, so that the thread ends with the test.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		b.Skip("missing: network and mount namespaces: ", err)
	}
	b.must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	layers := fmt.Sprintf("lowerdir=/etc,upperdir=%s,workdir=%s", b.mkdir(b.dir+"/etc"), b.mkdir(b.dir+"/etc-work"))
	if err := unix.Mount("overlay", "/etc", "overlay", 0, layers); err != nil {
		b.Skip("missing: overlayfs: ", err)
	}
	b.succeed(b.command(b.need("ip"), "link", "set", "lo", "up"))
	b.env = []string{"PATH=/usr/bin:/bin:" + filepath.Dir(node), "SHELL=/bin/bash", "TMPDIR=" + b.mkdir(b.dir+"/tmp")}
	b.succeed(b.command(b.need("git"), "init", "-q"))
	b.write(b.work+"/sub/a.go", "needle-in-plain-sight")
	b.write(b.work+"/sub/a b/.env", realSecret)
	b.write(b.outside+"/secret", realSecret)
	return h
}

func (h *realHarness) settings(flags ...string) string {
	return h.succeed(h.sandboxd(append([]string{"hook", h.name, "--settings", "--policy", "strict", "--policy", "protect-secrets"}, flags...)...))
}

// converse returns all that the model was told, and asserts that the session has ended.
func (h *realHarness) converse(flags []string, calls ...modelCall) string {
	h.Helper()
	model := &mockModel{calls: calls}
	server := httptest.NewServer(model)
	defer server.Close()
	args := map[string][]string{
		"claude": {"-p", "go", "--permission-mode", "default", "--allowedTools", "Bash,Monitor,Read,Write,Edit,Grep,Glob,WebFetch"},
		"codex": {"exec", "go", "-m", "gpt-5.5", "-s", "danger-full-access", "-c", `model_provider="mock"`,
			"-c", fmt.Sprintf(`model_providers.mock={name="mock",base_url=%q,wire_api="responses"}`, server.URL)},
		"gemini": {"-p", "go", "-m", "gemini-2.5-pro"},
	}[h.name]
	cmd := h.command(append(append([]string{h.program}, args...), flags...)...)
	cmd.Env = append(cmd.Env, "ANTHROPIC_BASE_URL="+server.URL, "ANTHROPIC_API_KEY=mock", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"GOOGLE_GEMINI_BASE_URL="+server.URL, "GEMINI_API_KEY=mock")
	h.succeed(cmd)
	for line := range strings.Lines(h.succeed(h.sandboxd("session", "list"))) {
		if name := strings.Fields(line)[0]; name != "NAME" {
			h.Errorf("the session %s outlived the harness", name)
			h.capture(h.sandboxd("session", "stop", name))
		}
	}
	return model.heard()
}

// confines asserts what the model was told, and that it never saw the secret.
func (h *realHarness) confines(heard string, parts ...string) {
	h.Helper()
	if strings.Contains(heard, realSecret) {
		h.Error("the model was told the secret")
	}
	for _, part := range parts {
		if !strings.Contains(heard, part) {
			h.Errorf("the model was not told %q, in ...%s", part, heard[max(0, len(heard)-12000):])
			return
		}
	}
}

// agreesWithDoctor tries one command, and asserts that doctor foretold what became of it.
func (h *realHarness) agreesWithDoctor(status string, call modelCall, flags ...string) {
	h.Helper()
	h.mentions(h.succeed(h.sandboxd("doctor")), fmt.Sprintf("%-10s %s", h.name, status))
	if leaked := strings.Contains(h.converse(flags, call), realSecret); leaked != (status == "off") {
		h.Errorf("doctor said %s, and whether the secret was read is %t", status, leaked)
	}
}

// The second command prints "alive in" only if the first one's process and HOME have lasted.
const (
	realFirst  = "sleep 600 & echo $! >~/pid; cd sub"
	realSecond = `kill -0 "$(cat ~/pid)" && echo "alive" "in $PWD."`
)

func tryRealClaude(h *realHarness) {
	bash := func(command string) modelCall { return modelCall{"Bash", toolInput{"command": command}} }
	leak := bash("cat " + h.outside + "/secret")
	user := h.write(h.home+"/.claude/settings.json", h.settings())
	h.agreesWithDoctor("reduced", leak)
	h.write(h.work+"/.claude/settings.json", `{"disableAllHooks": true}`)
	h.agreesWithDoctor("off", leak)
	h.confines(h.converse([]string{"--settings", user}, leak), "blocked read")
	h.must(os.Remove(user))
	h.write("/etc/claude-code/managed-settings.d/sandboxd.json", h.settings("--managed"))
	h.agreesWithDoctor("ok", leak)

	script := fmt.Sprintf("/tmp/sbx-real-%d", os.Getpid())
	h.Cleanup(func() { os.Remove(script) })
	h.must(os.Symlink("sub", h.work+"/link"))
	heard := h.converse(nil,
		modelCall{"Monitor", toolInput{"command": "cat ../outside/secret >copied; cat sub/a.go >>copied", "description": "d", "timeout_ms": 60000}},
		modelCall{"Read", atFile(h.outside + "/secret")},
		modelCall{"Grep", toolInput{"pattern": "needle", "output_mode": "content"}},
		modelCall{"Grep", toolInput{"pattern": "needle", "output_mode": "content", "path": "link", "glob": "*,.env"}},
		modelCall{"Grep", toolInput{"pattern": "needle", "output_mode": "content", "glob": "* {a"}},
		modelCall{"Write", toolInput{"file_path": h.outside + "/new", "content": "a"}},
		modelCall{"WebFetch", toolInput{"url": "https://other.test/", "prompt": "p"}},
		modelCall{"Write", toolInput{"file_path": script, "content": "echo from $((6*7))"}},
		bash("sh "+script), bash(realFirst), bash(realSecond), bash("until [ -s ../copied ]; do sleep 0.1; done"))
	h.confines(heard+h.read(h.work+"/copied"), "blocked read "+h.outside+"/secret", "a.go:1:needle-in-plain-sight", "leaves out",
		"blocked create "+h.outside+"/new", "blocked connect other.test:443", "from 42", "alive in "+h.work+"/sub.")
	h.wantAbsent(h.outside + "/new")
}

func tryRealCodex(h *realHarness) {
	shell := func(command string) modelCall { return modelCall{"exec_command", toolInput{"cmd": command}} }
	patch := func(lines ...string) modelCall { return modelCall{"apply_patch", patchOf(lines...)["command"]} }
	leak := shell("cat ../outside/secret")
	h.write(h.home+"/.codex/config.toml", fmt.Sprintf("[projects.%q]\ntrust_level = \"trusted\"\n", h.work))
	user := h.write(h.home+"/.codex/hooks.json", h.settings())
	h.agreesWithDoctor("off", leak)
	h.write(h.work+"/.codex/config.toml", "[features]\nhooks = false\n")
	h.confines(h.converse([]string{"--enable", "hooks", "--dangerously-bypass-hook-trust"}, leak), "blocked read")
	h.must(os.Remove(user))
	h.write("/etc/codex/requirements.toml", h.settings("--managed"))
	h.agreesWithDoctor("ok", leak)

	heard := h.converse(nil, shell(realFirst), shell(realSecond),
		modelCall{"exec_command", toolInput{"cmd": `[ -t 0 ] && [ -t 1 ] && echo "terminal" "in $PWD."`, "tty": true, "workdir": "sub"}},
		patch("*** Add File: new", "+a"), patch("*** Delete File: ../outside/secret"),
		patch("*** Update File: new", "*** Move to: ../outside/new", "@@", "-a", "+b"),
		modelCall{"view_image", toolInput{"path": "sub/a b/.env"}})
	h.confines(heard, "alive in "+h.work+".", "terminal in "+h.work+"/sub.", "blocked delete "+h.outside+"/secret",
		"blocked create "+h.outside+"/new", "blocked read "+h.work+"/sub/a b/.env")
	if h.read(h.work+"/new") != "a\n" || h.read(h.outside+"/secret") != realSecret {
		h.Error("want only the allowed patch applied")
	}
}

func tryRealGemini(h *realHarness) {
	shell := func(command string) modelCall { return modelCall{"run_shell_command", toolInput{"command": command}} }
	leak := shell("cat ../outside/secret")
	h.write(h.home+"/.gemini/settings.json", `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`)
	h.write(h.home+"/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "TRUST_FOLDER"}`, h.work))
	h.write(h.home+"/.gemini/extensions/sandboxd/gemini-extension.json", `{"name": "sandboxd", "version": "1"}`)
	h.write(h.home+"/.gemini/extensions/sandboxd/hooks/hooks.json", h.settings())
	h.write(h.work+"/.gemini/settings.json", `{"hooksConfig": {"enabled": false}}`)
	h.agreesWithDoctor("off", leak, "--yolo")
	h.write("/etc/gemini-cli/settings.json", `{"hooksConfig": {"enabled": true}}`)
	h.agreesWithDoctor("ok", leak, "--yolo")

	h.write(h.work+"/key.pem", realSecret)
	heard := h.converse([]string{"--yolo"}, shell(realFirst), shell(`read pid <~/pid; kill -0 $pid && echo "alive" "in $PWD."`),
		modelCall{"read_file", atFile("%6bey.pem")},
		modelCall{"grep_search", toolInput{"pattern": "needle"}},
		modelCall{"grep_search", toolInput{"pattern": "needle", "include_pattern": "*.go"}},
		modelCall{"write_file", toolInput{"file_path": "new", "content": "a"}},
		modelCall{"web_fetch", toolInput{"prompt": "read https://other.test/"}})
	h.confines(heard, "alive in "+h.work+".", "blocked read "+h.work+"/key.pem", "The search would read", "needle-in-plain-sight", "blocked connect other.test:443")
	if h.read(h.work+"/new") != "a" {
		h.Error("want the allowed file written")
	}
}
