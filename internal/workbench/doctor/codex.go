package doctor

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
)

// codexTimeout is the number of seconds that Codex gives a hook by default.
const codexTimeout = 600

func examineCodex(s surroundings, r *settingsReader) hookState {
	config := s.configDir("CODEX_HOME", ".codex")
	state := hookState{inUse: exists(config), strongest: "Put what `sandboxd hook codex --settings --managed` prints in /etc/codex/requirements.toml. " +
		"Without root, leave out --managed, use ~/.codex/hooks.json, trust it in /hooks and start `codex --enable hooks`."}
	required := r.read(s.etc + "/codex/requirements.toml")
	legacy := r.read(s.etc + "/codex/managed_config.toml")
	system := r.read(s.etc + "/codex/config.toml")
	user := r.read(config + "/config.toml")
	projects, projectHooks := readCodexProjects(s, r, user)

	state.hook = r.findHook("PreToolUse", required, legacy, system, r.read(s.etc+"/codex/hooks.json"))
	if state.hook == nil {
		state.hook = r.findHook("PreToolUse", slices.Concat([]settings{r.read(config + "/hooks.json"), user}, projects, projectHooks)...)
		state.off = codexDistrust(state.hook, user)
		if valueAt[bool](required.tree, "allow_managed_hooks_only") {
			state.off = required.file + " sets allow_managed_hooks_only"
		}
	}
	on, file := codexFeature(slices.Concat([]settings{required, legacy}, projects, []settings{user, system}))
	if !on {
		state.off = file + " turns the hooks feature off"
	}
	if file != required.file && file != legacy.file {
		state.weak = "a checkout's `[features] hooks = false` would switch it off"
	}
	return state
}

// codexFeature also goes by the feature's former name.
func codexFeature(strongestFirst []settings) (on bool, file string) {
	for _, s := range strongestFirst {
		for _, name := range []string{"hooks", "codex_hooks"} {
			if on, ok := lookUp[bool](s.tree, "features", name); ok {
				return on, s.file
			}
		}
	}
	return true, ""
}

// readCodexProjects reads from dir up to the top of its repository. Codex ignores
// the files of a project that the user has not trusted.
func readCodexProjects(s surroundings, r *settingsReader, user settings) (configs, hooks []settings) {
	root := repositoryRoot(s.dir)
	trustOf := func(dir string) string { return valueAt[string](user.tree, "projects", dir, "trust_level") }
	for dir := s.dir; ; dir = filepath.Dir(dir) {
		if cmp.Or(trustOf(dir), trustOf(root), trustOf(mainCheckout(root))) == "trusted" {
			configs = append(configs, r.read(dir+"/.codex/config.toml"))
			hooks = append(hooks, r.read(dir+"/.codex/hooks.json"))
		}
		if dir == root {
			return configs, hooks
		}
	}
}

// mainCheckout returns the one whose trust a linked worktree shares, or "".
func mainCheckout(root string) string {
	link, _ := readSettings(root + "/.git") // a directory, unless this is such a worktree
	gitDir := string(bytes.TrimSpace(bytes.TrimPrefix(link, []byte("gitdir:"))))
	if gitDir == "" {
		return ""
	}
	if !filepath.IsAbs(gitDir) {
		gitDir = filepath.Join(root, gitDir)
	}
	return filepath.Join(gitDir, "../../..") // from .git/worktrees/NAME
}

// codexDistrust says why Codex would skip a hook that is not managed, or "".
func codexDistrust(hook *installedHook, user settings) string {
	if hook == nil {
		return ""
	}
	key := fmt.Sprintf("%s:pre_tool_use:%d:%d", hook.file, hook.groupIndex, hook.index)
	if enabled, ok := lookUp[bool](user.tree, "hooks", "state", key, "enabled"); ok && !enabled {
		return "it is disabled in /hooks"
	}
	if valueAt[string](user.tree, "hooks", "state", key, "trusted_hash") != codexHash(hook) {
		return "Codex does not trust it as it is now, and `codex exec` skips it without asking"
	}
	return ""
}

// codexHash is that of the hook as compact JSON, with its keys sorted.
func codexHash(hook *installedHook) string {
	entry := map[string]any{"type": "command", "command": hook.Command, "async": false, "timeout": cmp.Or(hook.Timeout, codexTimeout)}
	if hook.StatusMessage != "" {
		entry["statusMessage"] = hook.StatusMessage
	}
	identity := map[string]any{"event_name": "pre_tool_use", "hooks": []any{entry}}
	if hook.matcher != nil {
		identity["matcher"] = *hook.matcher
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(identity) // it holds only text and finite numbers
	return fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(text.Bytes())))
}
