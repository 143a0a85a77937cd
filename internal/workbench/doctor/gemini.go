package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

func examineGemini(s surroundings, r *settingsReader) hookState {
	config := filepath.Join(cmp.Or(s.getenv("GEMINI_CLI_HOME"), s.home), ".gemini")
	state := hookState{inUse: exists(config), strongest: "Install what `sandboxd hook gemini --settings` prints as an extension's hooks/hooks.json, " +
		`and as root put {"hooksConfig": {"enabled": true}} in /etc/gemini-cli/settings.json.`}
	systemFile := cmp.Or(s.getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), s.etc+"/gemini-cli/settings.json")
	system := readIfRootsAlone(r, systemFile)
	defaults := readIfRootsAlone(r, cmp.Or(s.getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Dir(systemFile)+"/system-defaults.json"))
	layers := []settings{system, r.read(config + "/settings.json"), defaults}
	trusted := geminiTrusts(s, r, config, layers)
	if trusted {
		layers = slices.Insert(layers, 1, r.read(s.dir+"/.gemini/settings.json"))
	}

	// An extension's hooks run in any folder; those in settings only in a trusted one.
	state.hook = r.findHook("BeforeTool", readGeminiExtensions(s, r, config)...)
	if state.hook == nil {
		state.hook = r.findHook("BeforeTool", layers...)
		state.weak = "Gemini CLI would skip it in a folder that is not trusted"
		if !trusted {
			state.off = "Gemini CLI runs only extensions' hooks in a folder that is not trusted"
		}
	}
	if state.hook == nil {
		return state
	}
	enabled, file := decidingSwitch(layers, "hooksConfig", "enabled")
	if file != "" && !enabled {
		state.off = file + " sets hooksConfig.enabled to false"
	}
	if file != system.file {
		state.weak = "a trusted checkout's hooksConfig.enabled would switch it off"
	} else if state.hook.Name == "" {
		state.weak = "it has no name, so a checkout's hooksConfig.disabled could list its command"
	}
	for _, layer := range layers {
		if slices.Contains(valueAt[[]any](layer.tree, "hooksConfig", "disabled"), any(cmp.Or(state.hook.Name, state.hook.Command))) {
			state.off = layer.file + " lists it in hooksConfig.disabled"
		}
	}
	return state
}

// readIfRootsAlone skips a system file that another user could change, as Gemini CLI does.
func readIfRootsAlone(r *settingsReader, file string) settings {
	for path := fsrules.Resolve(file); path != filepath.Dir(path); path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
			return settings{file: file}
		}
	}
	return r.read(file)
}

func geminiTrusts(s surroundings, r *settingsReader, config string, layers []settings) bool {
	forced := s.getenv("GEMINI_CLI_TRUST_WORKSPACE")
	if forced == "false" || s.getenv("GEMINI_RESTRICTED_MODE") == "true" {
		return false
	}
	asks, file := decidingSwitch(layers, "security", "folderTrust", "enabled")
	if forced == "true" || file != "" && !asks {
		return true
	}
	// The longest rule that covers the directory decides.
	rules := r.read(cmp.Or(s.getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), config+"/trustedFolders.json"))
	longest := ""
	for rule, level := range valueAt[map[string]any](rules.tree) {
		folder := rule
		if level == "TRUST_PARENT" {
			folder = filepath.Dir(rule)
		}
		if paths.Within(s.dir, fsrules.Resolve(folder)) && len(rule) > len(longest) {
			longest = rule
		}
	}
	return strings.HasPrefix(valueAt[string](rules.tree, longest), "TRUST_")
}

// readGeminiExtensions returns the hooks of those that are enabled in the directory.
func readGeminiExtensions(s surroundings, r *settingsReader, config string) []settings {
	var hooks []settings
	enablement := r.read(config + "/extensions/extension-enablement.json")
	entries, _ := os.ReadDir(config + "/extensions") // most users have none
	for _, entry := range entries {
		dir := filepath.Join(config, "extensions", entry.Name())
		manifest := r.read(dir + "/gemini-extension.json")
		name := valueAt[string](manifest.tree, "name")
		isWhole := name != "" && valueAt[string](manifest.tree, "version") != ""
		if isWhole && isEnabledIn(s.dir, valueAt[[]any](enablement.tree, name, "overrides")) {
			hooks = append(hooks, r.read(dir+"/hooks/hooks.json"))
		}
	}
	return hooks
}

// isEnabledIn goes by the last of rules such as "!/home/me/*" that covers dir.
func isEnabledIn(dir string, overrides []any) bool {
	enabled := true
	for _, override := range overrides {
		rule, disables := strings.CutPrefix(valueAt[string](override), "!")
		folder, withBelow := strings.CutSuffix(rule, "*")
		folder = filepath.Clean(folder)
		if folder == dir || withBelow && paths.Within(dir, folder) {
			enabled = !disables
		}
	}
	return enabled
}
