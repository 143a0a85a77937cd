package hook

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
)

// prefixForm stands in for a harness's name to ask for a shell prefix.
const prefixForm = "prefix"

// Settings writes what to install: a harness's JSON, or the script that serves
// as a shell prefix. The workdir may be relative here, and is printed in full.
func Settings(c Config, out io.Writer) (err error) {
	c.Workdir, err = filepath.Abs(c.Workdir)
	if err != nil {
		return err
	}
	s, err := c.check()
	if err != nil {
		return err
	}
	if c.Harness == prefixForm {
		_, err = fmt.Fprintf(out, prefixScript, s.runLine(""))
		return err
	}
	h, err := findHarness(c.Harness)
	if err != nil {
		return err
	}
	type handler struct {
		Type    string `json:"type"`
		Command string `json:"command"`
	}
	type group struct {
		Matcher string    `json:"matcher"`
		Hooks   []handler `json:"hooks"`
	}
	// A binary that is missing or killed would otherwise let the call through.
	command := join(append([]string{s.self, "hook", h.name}, s.flags()...)) + " || exit 2"
	events := map[string][]group{}
	for _, name := range append(h.after, h.before) {
		events[name] = []group{{h.matcher, []handler{{"command", command}}}}
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(map[string]map[string][]group{"hooks": events})
}

const prefixScript = `#!/bin/sh
[ $# -eq 1 ] || { echo "sandboxd: a shell prefix takes the whole command as one argument" >&2; exit 2; }
exec %s "$1"
`
