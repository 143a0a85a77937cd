package gitconfig

import (
	"bytes"
	"fmt"
	"slices"
)

// oldLineBytes is just under the size of the pieces in which git before 2.40.1
// reads lines when it renames or removes a section (CVE-2023-29007).
const oldLineBytes = 1000

// JudgeChange returns nil if replacing a repository's configuration, before,
// with after cannot make git run anything, nor take hooks or configuration from
// elsewhere. A new file has a nil before. An error never holds a value.
//
// core.worktree may be set to a relative path, as submodules need. Where that
// leads depends on where the file is, so the caller must check it: see WorkTrees.
func JudgeChange(before, after []byte) error {
	old, err := parse(before)
	if err != nil {
		return fmt.Errorf("the present file cannot be judged: %w", err)
	}
	changed, err := parse(after)
	if err != nil {
		return err
	}
	err = checkNewLines(before, after)
	if err != nil {
		return err
	}

	// A harmless value may be all that overrides another of the same key, so
	// one doubtful entry holds all the entries of its key in place.
	fixed := map[string]bool{}
	for _, e := range slices.Concat(old, changed) {
		if !e.harmless() {
			fixed[e.key] = true
		}
	}
	free := func(e entry) bool { return !fixed[e.key] }
	culprit, differ := firstDifference(slices.DeleteFunc(old, free), slices.DeleteFunc(changed, free))
	if differ {
		// A subsection can be a URL with a password in it.
		return fmt.Errorf("it changes %.100q, which is not known to be harmless", culprit.pattern())
	}
	return nil
}

// WorkTrees returns the values of core.worktree in text. git takes a relative
// one from the directory that holds the file, and checks files out into it.
func WorkTrees(text []byte) []string {
	entries, _ := parse(text) // git does nothing with a file that is not valid
	var trees []string
	for _, e := range entries {
		if e.key == "core.worktree" {
			trees = append(trees, e.value)
		}
	}
	return trees
}

// firstDifference returns an entry that was added, changed, moved or removed.
func firstDifference(old, changed []entry) (entry, bool) {
	for i := range min(len(old), len(changed)) {
		if old[i] == changed[i] {
			continue
		}
		if len(changed) < len(old) {
			return old[i], true
		}
		return changed[i], true
	}
	switch {
	case len(changed) > len(old):
		return changed[len(old)], true
	case len(changed) < len(old):
		return old[len(changed)], true
	}
	return entry{}, false
}

// checkNewLines refuses text that could come to mean something else when the
// user's own git next edits the file, which it does without its parser.
func checkNewLines(before, after []byte) error {
	known := map[string]bool{}
	for line := range bytes.Lines(before) {
		if isDoubtful(line) {
			known[string(line)] = true
		}
	}
	number := 0
	for line := range bytes.Lines(after) {
		number++
		if isDoubtful(line) && !known[string(line)] {
			return fmt.Errorf("line %d has a control character, or is too long, for every git to read it alike", number)
		}
	}
	return nil
}

func isDoubtful(line []byte) bool {
	line = bytes.TrimSuffix(line, []byte("\r\n"))
	if bytes.ContainsAny(line, "\x00\r") {
		return true
	}
	return len(line) > oldLineBytes && bytes.Contains(line[oldLineBytes:], []byte("["))
}
