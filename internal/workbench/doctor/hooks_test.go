package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The files are named from a root that holds etc, home and the project, work. In
// their text, ROOT stands for it.
type files map[string]string

func diagnoseFiles(t *testing.T, harness string, layers ...files) Finding {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, layer := range layers {
		for name, text := range layer {
			path := filepath.Join(root, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "ROOT", root)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	findings := diagnoseHooks(surroundings{dir: root + "/work", home: root + "/home", etc: root + "/etc", getenv: func(string) string { return "" }})
	if len(findings) != 1 || findings[0].Name != harness {
		t.Fatalf("want one finding about %s, got %+v", harness, findings)
	}
	return findings[0]
}

func hookFile(event, harness string) string {
	return `{"hooks": {"` + event + `": [{"hooks": [{"type": "command", "command": "sandboxd hook ` + harness + ` --workdir / || exit 2"}]}]}}`
}

func TestHookIsInForceAsTheHarnessWouldHaveIt(t *testing.T) {
	claudeHook := hookFile("PreToolUse", "claude")
	claudeUser := files{"home/.claude/settings.json": claudeHook}
	claudeManaged := files{"etc/claude-code/managed-settings.d/a.json": claudeHook}
	claudeOff := files{"work/.claude/settings.json": "\ufeff{\"disableAllHooks\": true, \"DisableAllHooks\": false}\r\n"}
	changedClaude := func(old, changed string) files {
		return files{"home/.claude/settings.json": strings.Replace(claudeHook, old, changed, 1)}
	}

	const codexTrust = "[hooks.state.\"ROOT/home/.codex/hooks.json:pre_tool_use:0:0\"]\ntrusted_hash = \"sha256:474a58bfb613681e4c9d37b9041c9a9f68ad2ec4f24516fae7e318f053362efe\"\n"
	const codexProject = "[projects.\"ROOT/work\"]\ntrust_level = \"trusted\"\n"
	const codexRequired = "[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ncommand = 'sandboxd hook codex --workdir /'\n"
	codexUser := files{"home/.codex/hooks.json": hookFile("PreToolUse", "codex"), "home/.codex/config.toml": codexTrust + codexProject}
	codexOff := files{"work/.codex/config.toml": "[features]\nhooks = false", "home/.codex/config.toml": codexTrust + codexProject}

	geminiHook := hookFile("BeforeTool", "gemini")
	geminiUser := files{"home/.gemini/settings.json": "// mine\n" + geminiHook}
	geminiExtension := files{"home/.gemini/extensions/s/hooks/hooks.json": geminiHook, "home/.gemini/extensions/s/gemini-extension.json": `{"name": "s", "version": "1"}`}
	geminiTrusted := files{"home/.gemini/trustedFolders.json": `{"ROOT/other": "TRUST_PARENT"}`}
	geminiOff := files{"work/.gemini/settings.json": `{"hooksConfig": {"enabled": false}}`}

	for _, c := range []struct {
		harness string
		layers  []files
		status  Status
		says    string
	}{
		{"claude", []files{{"home/.claude/settings.json": ""}}, Off, "no settings file"},
		{"claude", []files{claudeUser}, Reduced, "is in force here"},
		{"claude", []files{claudeUser, claudeOff}, Off, "work/.claude/settings.json sets disableAllHooks"},
		{"claude", []files{claudeUser, claudeOff, {"work/.claude/settings.local.json": `{"disableAllHooks": false}`}}, Reduced, "is in force here"},
		{"claude", []files{claudeManaged, claudeOff}, OK, "no checkout"},
		{"claude", []files{claudeUser, {"etc/claude-code/managed-settings.json": `{"allowManagedHooksOnly": true}`}}, Off, "allowManagedHooksOnly"},
		{"claude", []files{claudeUser, {"work/.claude/settings.json": "{"}}, Off, "cannot tell"},
		{"claude", []files{changedClaude(`[{"hooks"`, `[{"matcher": "Bash", "hooks"`)}, Reduced, "sees only"},
		{"claude", []files{changedClaude("--workdir /", "--workdir '/other place'")}, Reduced, "its workdir is /other place"},
		{"claude", []files{changedClaude("sandboxd", "ROOT/sandboxd")}, Reduced, "has gone"},

		{"codex", []files{codexUser}, Reduced, "is in force here"},
		{"codex", []files{codexUser, {"home/.codex/config.toml": ""}}, Off, "does not trust"},
		{"codex", []files{codexUser, {"home/.codex/hooks.json": strings.Replace(hookFile("PreToolUse", "codex"), "exit 2", "true", 1)}}, Off, "does not trust"},
		{"codex", []files{codexUser, {"home/.codex/config.toml": codexTrust + "enabled = false"}}, Off, "disabled"},
		{"codex", []files{codexUser, codexOff}, Off, "feature off"},
		{"codex", []files{codexUser, codexOff, {"home/.codex/config.toml": codexTrust}}, Reduced, "is in force here"},
		{"codex", []files{codexOff, {"etc/codex/requirements.toml": codexRequired}}, Off, "feature off"},
		{"codex", []files{codexOff, {"etc/codex/requirements.toml": codexRequired + "[features]\nhooks = true"}}, OK, "no checkout"},

		{"gemini", []files{geminiUser}, Off, "not trusted"},
		{"gemini", []files{geminiUser, geminiTrusted}, Reduced, "is in force here"},
		{"gemini", []files{geminiExtension, geminiOff}, Reduced, "is in force here"},
		{"gemini", []files{geminiExtension, geminiOff, geminiTrusted}, Off, "hooksConfig.enabled"},
		{"gemini", []files{geminiExtension, {"home/.gemini/extensions/extension-enablement.json": `{"s": {"overrides": ["!ROOT/*"]}}`}}, Off, "no settings file"},
		{"gemini", []files{geminiUser, geminiTrusted, {"work/.gemini/settings.json": `{"hooksConfig": {"disabled": ["sandboxd hook gemini --workdir / || exit 2"]}}`}}, Off, "hooksConfig.disabled"},
	} {
		if got := diagnoseFiles(t, c.harness, c.layers...); got.Status != c.status || !strings.Contains(got.Detail, c.says) {
			t.Errorf("%v: want %s and %q, got %+v", c.layers, c.status, c.says, got)
		}
	}
}
