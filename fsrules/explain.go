package fsrules

import (
	"github.com/sandboxd/sandboxd/internal/base/glob"
	addition "github.com/sandboxd/sandboxd/internal/grant"
)

// Fix returns the smallest addition to the policy that would allow the
// operation, or "" where only removing a restriction would. It does not judge
// whether that is wise: a record's fix is one that passed that test too.
func (d Decision) Fix() string {
	if d.lacks == (lacks{}) || d.path == "/" {
		return ""
	}
	var needed addition.Grant
	if d.lacks.program {
		needed.Exec.Allow = []string{glob.Escape(d.path)}
	}
	switch {
	case !d.lacks.grant:
	case d.op == Read || d.op == Exec:
		needed.Files.ReadOnly = []string{d.path}
	default:
		needed.Files.ReadWrite = []string{d.path}
	}
	return needed.Fix()
}
