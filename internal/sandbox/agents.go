package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"
)

// A preset that wraps a whole agent keeps its state in the cache, where it cannot write
// its own settings. So the answers that it would ask for at its first start are put there for it.

// renewed begins a file that follows the policy, until the user makes it their own.
const renewed = "# sandboxd writes this file at each start. Remove this line to keep your changes.\n"

// agentFiles returns those of the agent that has this directory of the cache, by path from the cache.
func (s *Sandbox) agentFiles(dir string) map[string]string {
	switch dir {
	case "claude":
		return map[string]string{
			"claude/.claude.json":  `{"hasCompletedOnboarding": true}`, // onboarding insists on reaching a login host
			"claude/settings.json": "{}",
		}
	case "codex":
		config, _ := toml.Marshal(map[string]any{ // texts always encode
			"openai_base_url":             s.Plan.Bound.Environment.Set["OPENAI_BASE_URL"],
			"check_for_update_on_startup": false,
			"sandbox_mode":                "danger-full-access", // its own sandbox cannot start inside ours
			"projects":                    map[string]any{s.Plan.Host.Workdir: map[string]string{"trust_level": "trusted"}},
		})
		return map[string]string{
			"codex/auth.json":   `{"auth_mode": "apikey", "OPENAI_API_KEY": "openshell:resolve:env:OPENAI_API_KEY"}`,
			"codex/config.toml": renewed + string(config),
		}
	case "gemini":
		return map[string]string{"gemini/.gemini/settings.json": `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`}
	}
	return nil
}

func (s *Sandbox) furnishAgents() error {
	for _, listed := range s.Plan.Bound.Filesystem.ReadWrite {
		if isPresets := listed.Optional; !isPresets || filepath.Dir(listed.Text) != s.Plan.Cache {
			continue
		}
		for name, text := range s.agentFiles(filepath.Base(listed.Text)) {
			if err := s.putInCache(name, text); err != nil {
				return fmt.Errorf("write %s in the cache: %w", name, err)
			}
		}
	}
	return nil
}

// putInCache goes through a root and makes a new file, since earlier tools may have left links there.
func (s *Sandbox) putInCache(name, text string) error {
	cache, err := os.OpenRoot(s.Plan.Cache)
	if err != nil {
		return err
	}
	defer cache.Close()
	if info, err := cache.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		const largest = 1 << 20
		if err != nil || !info.Mode().IsRegular() || info.Size() > largest {
			return err
		}
		if old, _ := cache.ReadFile(name); !bytes.HasPrefix(old, []byte(renewed)) || string(old) == text {
			return nil
		}
	}
	fresh := name + "." + s.name
	err = s.makeDirForTool(cache, filepath.Dir(name))
	if err == nil {
		err = cache.WriteFile(fresh, []byte(text), 0o600)
	}
	if user := s.Plan.User; err == nil && user.Switches() {
		err = cache.Lchown(fresh, user.UID, user.GID)
	}
	if err != nil {
		return err
	}
	return cache.Rename(fresh, name)
}
