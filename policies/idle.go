package policies

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// idleSharedTmp warns of a shared_tmp that has no grant to widen.
func (l *layer) idleSharedTmp() Problems {
	fs := l.Filesystem
	coversTmp := func(p Path) bool {
		return slices.Contains([]string{"/", "/tmp", "/var", "/var/tmp"}, path.Clean(p.Text))
	}
	if !fs.SharedTmp || slices.ContainsFunc(slices.Concat(fs.ReadOnly, fs.ReadWrite, fs.ReadPublic), coversTmp) {
		return nil
	}
	return Problems{l.sharedTmpAt.problem("shared_tmp has no effect, as neither /tmp nor /var/tmp is granted",
		`list /tmp under read_write, or add "presets: [strict]"`).asAdvice()}
}

// idleExcepts warns of each except that a file's own protect rule overrides.
func (p Protect) idleExcepts() (warnings Problems) {
	for _, except := range p.Except {
		for _, rule := range slices.Concat(p.Hidden, p.ReadOnly) {
			if rule.Optional || !plainlyCovers(rule, except) {
				continue
			}
			warnings = append(warnings, except.problem(
				fmt.Sprintf("except %q does not lift the rule %q at %s", except.Text, rule.Text, rule.Source),
				"except lifts only what a preset or a default protects; narrow that rule instead").asAdvice())
			break
		}
	}
	return warnings
}

// plainlyCovers reports whether rule protects all that inner matches, wherever
// the workdir and the home directory are.
func plainlyCovers(rule, inner Path) bool {
	compile := func(p Path, suffix string) glob.Pattern {
		// A pattern that does not compile has been reported, and matches nothing.
		pattern, _ := glob.Compile(path.Join(p.Expand("/<workdir>", "/<home>"), suffix), '/')
		return pattern
	}
	if inner.Expand("/", "/") == "" || rule.Expand("/", "/") == "" {
		return strings.HasPrefix(inner.Text+"/", rule.Text+"/")
	}
	return glob.Covers(compile(inner, ""), compile(rule, ""), compile(rule, "**"))
}

// problem returns a problem at the line that p is on.
func (p Path) problem(message, hint string) Problem {
	colon := strings.LastIndexByte(p.Source, ':')
	line, err := strconv.Atoi(p.Source[colon+1:])
	if colon < 0 || err != nil {
		return Problem{File: p.Source, Message: message, Hint: hint}
	}
	return Problem{File: p.Source[:colon], Line: line, Message: message, Hint: hint}
}
