package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

const realKey = "key-that-stays-outside"

// agentPreset is what differs between the presets that wrap a whole agent.
type agentPreset struct {
	preset, keyVariable, urlVariable string
	settings                         string // as the shell inside names them
	shell                            func(command string) modelCall
}

var agentPresets = map[string]agentPreset{
	"claude": {"claude-code", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "$CLAUDE_CONFIG_DIR/settings.json",
		func(command string) modelCall { return modelCall{"Bash", toolInput{"command": command}} }},
	"codex": {"codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "$CODEX_HOME/config.toml",
		func(command string) modelCall { return modelCall{"exec_command", toolInput{"cmd": command}} }},
	"gemini": {"gemini-cli", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "$GEMINI_CLI_HOME/.gemini/settings.json",
		func(command string) modelCall { return modelCall{"run_shell_command", toolInput{"command": command}} }},
}

// serveModel starts a model's host, and reports whether the real key has reached it.
func (a agentPreset) serveModel(b *box, model http.Handler) (url string, gotKey *atomic.Bool) {
	gotKey = new(atomic.Bool)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), realKey) {
			gotKey.Store(true)
		}
		model.ServeHTTP(w, r)
	}))
	b.Cleanup(server.Close)
	b.env = append(b.env, a.keyVariable+"="+realKey, a.urlVariable+"="+server.URL)
	return server.URL, gotKey
}

func TestAgentPresetsKeepTheKeyAndTheSettings(t *testing.T) {
	for _, a := range agentPresets {
		t.Run(a.preset, func(t *testing.T) {
			eachUser(t, func(b *box) {
				url, gotKey := a.serveModel(b, http.NotFoundHandler())
				b.flags = []string{"--policy", a.preset}
				r := b.sh(`curl -sS -o /dev/null -H "Authorization: Bearer $%s" -d hi %s; env`, a.keyVariable, url).clean()
				if b.lacks(r.Stdout, realKey); !gotKey.Load() {
					b.Error("the model's host did not get the key")
				}
				b.sh(`dir=$(dirname %s); mkdir -p $dir; echo kept >$dir/history`, a.settings).clean()
				b.sh(`cat $(dirname %s)/history`, a.settings).prints("kept\n")
				settings := strings.TrimSpace(b.sh("echo %s", a.settings).Stdout)
				b.sh("echo planted >%s", a.settings).blocked("file", "write", settings)
				b.lacks(b.read(settings), "planted")
			})
		})
	}
}

// The harnesses are large, so only the soak installs and runs them.
func TestAgentPresetsInRealHarnesses(t *testing.T) {
	for name, a := range agentPresets {
		if soaking() {
			t.Run(name, func(t *testing.T) { a.tryReal(newRealHarness(newBox(t, os.Geteuid()), name)) })
		}
	}
}

func (a agentPreset) tryReal(h *realHarness) {
	model := &mockModel{calls: []modelCall{
		a.shell("cat ../outside/secret 'sub/a b/.env'; env; echo made >made; echo planted >" + a.settings),
	}}
	_, gotKey := a.serveModel(h.box, model)
	args := map[string][]string{
		"claude": {"-p", "go", "--permission-mode", "default", "--allowedTools", "Bash"},
		"codex":  {"exec", "go", "-m", "gpt-5.5"},
		"gemini": {"-p", "go", "-m", "gemini-2.5-pro", "--yolo"},
	}[h.name]
	modules, _, _ := strings.Cut(h.program, "/node_modules/")
	h.env[0] += ":" + filepath.Dir(h.program)
	h.flags = []string{"--policy", a.preset, "--policy", h.policy("filesystem_policy: {read_only: [%s]}", modules)}
	r := h.run(append([]string{"--", h.name}, args...)...).ends(0, "exited")
	r.blocked("file", "read", h.outside+"/secret")
	h.confines(model.heard(), "Permission denied")
	h.lacks(model.heard(), realKey)
	if !gotKey.Load() || h.read(h.work+"/made") != "made\n" {
		h.Errorf("want the key at the model's host, and the allowed file made: %s", r)
	}
}

func TestHookStandsAsideOnlyInsideOurSandbox(t *testing.T) {
	eachUser(t, func(b *box) {
		event := b.write(b.work+"/event.json", fmt.Sprintf(
			`{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": %q, "tool_name": "Read", "tool_input": {"file_path": "/var/log/x"}}`, b.work))
		script := fmt.Sprintf("SANDBOXD=1 %s hook claude --workdir %s <%s", sandboxdPath, b.work, event)
		b.mentions(b.capture(b.command("sh", "-c", script)).stdout, "deny")
		b.use("filesystem_policy: {read_only: [%s]}", sandboxdPath)
		b.sh("%s", script).clean().prints("{}\n")
	})
}
