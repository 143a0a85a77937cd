// Package pasting is the form in which a fix is shown to a person, and in which
// the loader knows it again at the end of a policy file.
package pasting

import (
	"slices"
	"strings"
)

// Heading is the comment above a pasted fix. Only below it may a file repeat a
// section. Anywhere else the author may have meant the second to replace the
// first, and joining them would grant too much.
const Heading = "# Added from a sandboxd fix"

// IsSection reports whether a fix can have this top-level key, besides version.
func IsSection(key string) bool {
	return slices.Contains([]string{"presets", "filesystem_policy", "exec", "network_policies", "sockets", "syscalls"}, key)
}

// Lines returns what to paste for a fix, which is a whole policy file.
func Lines(fix string) []string {
	lines := []string{Heading}
	for line := range strings.Lines(fix) {
		line = strings.TrimSuffix(line, "\n")
		key, _, _ := strings.Cut(line, ":")
		switch {
		case key == "version": // the file has one
		case IsSection(key), strings.HasPrefix(line, " "):
			lines = append(lines, line)
		default:
			// No fix of ours has such a line, but a forged record could, to pass for a message.
			lines = append(lines, "# "+line)
		}
	}
	return lines
}
