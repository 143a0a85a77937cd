package session

import (
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// maxUnheard bounds the violations that wait for the next result. The records have all.
const maxUnheard = 1000

// unheard is what the next result must mention, as it happened with no caller there.
type unheard struct {
	mu             sync.Mutex
	violations     []records.Violation
	policyFiles    []string
	policyVersions []paths.Version
}

func (u *unheard) add(violations ...records.Violation) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.violations = appendWithinLimit(u.violations, violations...)
}

func appendWithinLimit(kept []records.Violation, more ...records.Violation) []records.Violation {
	return append(kept, more[:min(len(more), maxUnheard-len(kept))]...)
}

func (u *unheard) remove(told []records.Violation) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.violations = slices.DeleteFunc(u.violations, func(waiting records.Violation) bool {
		return slices.ContainsFunc(told, func(v records.Violation) bool {
			return v.RunID == waiting.RunID && v.Seq == waiting.Seq
		})
	})
}

func (u *unheard) takeViolations() []records.Violation {
	u.mu.Lock()
	defer u.mu.Unlock()
	taken := u.violations
	u.violations = nil
	return taken
}

func (u *unheard) watchPolicy(files []string) {
	u.policyFiles = slices.DeleteFunc(slices.Clone(files), recordfile.NamesDescriptor)
	u.policyVersions = paths.Versions(u.policyFiles)
}

// takeWarnings tells of each change to the policy's files once, unless the session made it.
func (u *unheard) takeWarnings(isOwnChange bool) []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := paths.Versions(u.policyFiles)
	if isOwnChange || slices.Equal(now, u.policyVersions) {
		return []string{}
	}
	u.policyVersions = now
	return []string{"a file of the policy has changed; the session keeps the policy that it started with until it is stopped"}
}

// hearing follows the violations of a command whose caller may not wait for its result.
type hearing struct {
	unheard *unheard

	mu       sync.Mutex
	soFar    []records.Violation
	noCaller bool
}

func (h *hearing) note(violation records.Violation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.noCaller {
		h.unheard.add(violation)
		return
	}
	h.soFar = appendWithinLimit(h.soFar, violation)
}

// giveUp leaves to later results all that the command's own would have told.
func (h *hearing) giveUp(p *launcher.Process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noCaller = true
	h.unheard.add(h.soFar...)
	h.soFar = nil
	go func() {
		result, _ := p.Wait()
		h.unheard.add(result.BackgroundViolations...)
	}()
}
