package doctor

import (
	"path/filepath"
	"slices"
)

func examineClaude(s surroundings, r *settingsReader) hookState {
	config := s.configDir("CLAUDE_CONFIG_DIR", ".claude")
	state := hookState{inUse: exists(config), strongest: "Put what `sandboxd hook claude --settings --managed` prints in " +
		"/etc/claude-code/managed-settings.d/sandboxd.json. Without root, leave out --managed and start `claude --settings FILE`."}
	managed := readClaudeManaged(s, r)
	others := []settings{r.read(s.dir + "/.claude/settings.local.json"), r.read(s.dir + "/.claude/settings.json"), r.read(config + "/settings.json")}
	// The repository's local settings apply in its subdirectories too.
	if root := repositoryRoot(s.dir); root != s.dir {
		others = slices.Insert(others, 0, r.read(root+"/.claude/settings.local.json"))
	}

	state.hook = r.findHook("PreToolUse", managed...)
	if state.hook != nil {
		if disabled, file := decidingSwitch(managed, "disableAllHooks"); disabled {
			state.off = file + " sets disableAllHooks"
		}
		return state
	}
	state.hook = r.findHook("PreToolUse", others...)
	state.weak = "a checkout's disableAllHooks would switch it off"
	if disabled, file := decidingSwitch(slices.Concat(managed, others), "disableAllHooks"); disabled {
		state.off = file + " sets disableAllHooks"
	}
	if only, file := decidingSwitch(managed, "allowManagedHooksOnly"); only {
		state.off = file + " sets allowManagedHooksOnly"
	}
	for _, variable := range []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"} {
		if isSet(s.getenv(variable)) {
			state.off = variable + " is set"
		}
	}
	return state
}

// readClaudeManaged returns the strongest first: a later name overrides an earlier one.
func readClaudeManaged(s surroundings, r *settingsReader) []settings {
	managed := []settings{r.read(s.etc + "/claude-code/managed-settings.json")}
	dropIns, _ := filepath.Glob(s.etc + "/claude-code/managed-settings.d/[^.]*.json")
	for _, file := range dropIns {
		managed = append(managed, r.read(file))
	}
	slices.Reverse(managed)
	return managed
}

// repositoryRoot returns the nearest directory with a .git, or else dir.
func repositoryRoot(dir string) string {
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if exists(above + "/.git") {
			return above
		}
	}
	return dir
}
