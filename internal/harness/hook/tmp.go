package hook

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// A command may use only the entries of /tmp that were made for its workdir. So
// that it can run a script which a file tool wrote there, the before event claims
// a name that is free or the workdir's already, and the after event lists it.

// tmpEntryOf returns the entry of a temporary directory that holds a path, or "".
func tmpEntryOf(path string) string {
	for _, dir := range fsrules.TmpDirs() {
		if below, ok := strings.CutPrefix(path, dir+"/"); ok {
			name, _, _ := strings.Cut(below, "/")
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func (s *setup) tmp() *scratch.Tmp {
	workspace := scratch.Workspace{State: s.plan.Host.State, Workdir: fsrules.Resolve(s.Workdir), UID: s.plan.User.UID, GID: s.plan.User.GID}
	return &scratch.Tmp{Workspace: workspace}
}

// claimsOf is the file that lists a call's claims.
func (c calls) claimsOf(e event) string {
	// Gemini CLI gives calls no id, but its tools write one file each.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", e.Session, cmp.Or(e.CallID, string(e.input["file_path"]))))
	return filepath.Join(string(c), fmt.Sprintf("claims-%x", sum[:16]))
}

func (s *setup) claimTmp(c calls, e event, written []string) error {
	var entries []string
	for _, path := range written {
		entry := tmpEntryOf(path)
		if entry == "" {
			continue
		}
		if own, free := s.tmp().Look(entry); own || free {
			entries = append(entries, entry)
		}
	}
	if entries == nil {
		return nil
	}
	return os.WriteFile(c.claimsOf(e), []byte(strings.Join(entries, "\x00")), 0o600)
}

func (s *setup) adoptTmp(c calls, e event) error {
	claims, err := os.ReadFile(c.claimsOf(e))
	if err != nil {
		return nil // most calls have none
	}
	defer os.Remove(c.claimsOf(e))
	for entry := range strings.SplitSeq(string(claims), "\x00") {
		var stat unix.Stat_t
		if unix.Lstat(entry, &stat) != nil || int(stat.Uid) != os.Geteuid() {
			continue // it was not made, or another user took the name first
		}
		if err := s.tmp().Adopt(entry); err != nil {
			return err
		}
	}
	return nil
}
