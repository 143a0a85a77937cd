package sandbox

import (
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Exposes reports whether a tool might change what an absolute path holds.
func (s *Sandbox) Exposes(path string) bool {
	return s.filesInForce().Exposes(path) || paths.Within(fsrules.Resolve(path), s.Plan.Host.State)
}
