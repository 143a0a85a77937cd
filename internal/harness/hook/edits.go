package hook

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events/journal"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

// The harness carries out its own write, edit and patch tools. So that those can be
// undone too, the before event saves the files, and the after event makes a run of it.

func (s *setup) history() history.Store {
	return history.For(s.plan.Host.State, fsrules.Resolve(s.Workdir))
}

// editKey is the same in both events of a call.
func editKey(c calls, e event) string { return filepath.Base(c.claimsOf(e)) }

// saveBeforeEdit is for a call that has been allowed.
func (j *judge) saveBeforeEdit(c calls) {
	paths := slices.DeleteFunc(slices.Concat(j.written, j.removed), func(path string) bool { return !j.checker.IsUsersOwn(path) })
	if len(paths) == 0 || !j.harness.tellsAfter(j.event.Tool) {
		return
	}
	undo := j.plan.Policy.Undo
	j.history().Hold(editKey(c, j.event), history.Config{
		Header: history.Header{
			RunID:   strings.ToLower(rand.Text()[:16]),
			Session: j.sessionName(j.event),
			Workdir: history.Text(fsrules.Resolve(j.Workdir)),
			Limits:  history.Limits{NoContents: undo.Off, Keep: undo.KeepFor(), MaxBytes: undo.MaxBytes()},
		},
		Hides: j.checker.Hides,
	}, paths)
}

func (h harness) tellsAfter(tool string) bool {
	matched, _ := regexp.MatchString("^(?:"+h.afterMatcher+")$", tool) // a constant, so it compiles
	return matched
}

// recordEdit returns what the model should know, which is seldom anything.
func (s *setup) recordEdit(h harness, c calls, e event) string {
	err := s.history().Claim(editKey(c, e), func(header history.Header, trail func([]byte)) {
		log := journal.New(header.RunID, nil, func(error) {})
		log.SetSession(header.Session)
		log.SetTrail(trail)
		// With no output but the trail, neither can fail.
		_ = log.Start(records.RunStart{Argv: []string{h.name, e.Tool}, Workdir: s.Workdir, Agent: agentOf(header.Session),
			Warnings: []string{}, Enforcement: records.Enforcement{}})
		_, _ = log.End(&records.RunEnd{Reason: records.Exited})
	})
	if err != nil {
		return fmt.Sprintf("sandboxd: this edit cannot be undone: %v", err)
	}
	return ""
}
