package fsrules

import (
	"github.com/sandboxd/sandboxd/internal/base/glob"
	addition "github.com/sandboxd/sandboxd/internal/grant"
)

// Lacks returns the smallest addition to the policy that would allow the
// operation, or nothing where only removing a restriction would. It does not judge
// whether that is wise: a record's fix is one that passed that test too.
func (d Decision) Lacks() addition.Grant {
	if d.lacks == (lacks{}) || d.path == "/" {
		return addition.Grant{}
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
	return needed.IfWritable()
}
