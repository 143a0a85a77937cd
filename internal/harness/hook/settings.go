package hook

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/sandboxd/sandboxd/internal/plan/project"
)

// prefixForm stands in for a harness's name to ask for a shell prefix.
const prefixForm = "prefix"

const prefixScript = `#!/bin/sh
[ $# -eq 1 ] || { echo "sandboxd: a shell prefix takes the whole command as one argument" >&2; exit 2; }
exec %s "$1"
`

type handler struct {
	Type    string `json:"type" toml:"type"`
	Name    string `json:"name,omitempty" toml:"-"`
	Command string `json:"command" toml:"command"`
}

// group is the handlers of an event. Without a matcher, they get every tool.
type group struct {
	Matcher string    `json:"matcher,omitempty" toml:"matcher,omitempty"`
	Hooks   []handler `json:"hooks" toml:"hooks"`
}

// Settings writes what to install: a harness's settings, or the script that serves
// as a shell prefix. Paths may be relative here, and are printed in full.
// Managed settings are for the harness's file in /etc.
func Settings(c Config, managed bool, out io.Writer) (err error) {
	c.Workdir, err = filepath.Abs(c.Workdir)
	if err == nil && c.Records != "" {
		c.Records, err = filepath.Abs(c.Records)
	}
	if err != nil {
		return err
	}
	s, err := c.check()
	if err != nil {
		return err
	}
	if c.Harness == prefixForm {
		return s.writePrefix(managed, out)
	}
	h, err := c.harness()
	if err != nil {
		return err
	}
	return s.writeSettings(h, managed, out)
}

// ProjectSettings is Settings for a project's own policy, which need not exist yet.
func ProjectSettings(harness, dir string, out io.Writer) error {
	c := Config{Harness: harness, Workdir: dir}
	s, err := c.check()
	if err != nil {
		return err
	}
	h, err := c.harness()
	if err != nil {
		return err
	}
	s.Policies = []string{project.Source}
	return s.writeSettings(h, false, out)
}

func (s *setup) writePrefix(managed bool, out io.Writer) error {
	if managed || s.Trusted != nil {
		return errors.New("--managed and --trust-tool are for a harness, not for a shell prefix")
	}
	_, err := fmt.Fprintf(out, prefixScript, s.prefixLine())
	return err
}

// writeSettings pins each switch that turns hooks off, which holds wherever the
// file outranks a checkout's.
func (s *setup) writeSettings(h harness, managed bool, out io.Writer) error {
	settings := map[string]any{}
	hook := handler{Type: "command", Command: s.hookLine(h)}
	switch {
	case h.name == "claude" && !managed: // in the managed file, it would overrule the user's choice for other hooks
		settings["disableAllHooks"] = false
	case h.name == "codex" && managed:
		settings["features"] = map[string]bool{"hooks": true}
	case h.name == "gemini":
		settings["hooksConfig"] = map[string]bool{"enabled": true}
		// A checkout can disable any hook whose name it knows, even a system one.
		hook.Name = "sandboxd-" + strings.ToLower(rand.Text()[:12])
	}
	events := map[string][]group{h.before: {{Hooks: []handler{hook}}}, endEvent: {{Hooks: []handler{hook}}}}
	for _, name := range h.after {
		events[name] = []group{{Matcher: h.afterMatcher, Hooks: []handler{hook}}}
	}
	settings["hooks"] = events
	if h.name == "codex" && managed {
		return toml.NewEncoder(out).Encode(settings)
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(settings)
}

func (s *setup) hookLine(h harness) string {
	words := append([]string{s.self, "hook", h.name}, s.flags()...)
	for _, pattern := range s.Trusted {
		words = append(words, "--trust-tool", pattern)
	}
	// A binary that is missing or killed would otherwise let the call through.
	return join(words) + " || exit 2"
}
