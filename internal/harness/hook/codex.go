package hook

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/plan"
)

func codex() harness {
	return harness{
		name:         "codex",
		before:       "PreToolUse",
		after:        []string{"PostToolUse"},
		afterMatcher: "^(Bash|apply_patch)$",
		tools: map[string]tool{
			"Bash":        {shell: &shellTool{background: never}},
			"apply_patch": {judge: codexPatch},
			"view_image":  onFile("path", (*judge).read),
		},
		respellings: []respelling{func(name string) string { return strings.TrimRightFunc(name, unicode.IsSpace) }},
		ownPlaces:   func(event) []place { return nil },
		// Without "allow", Codex drops the rewrite and runs the original.
		rewrite: func(input strictjson.Object) output { return output{Decision: "allow", UpdatedInput: input} },
		refuse:  denyPermission,
	}
}

// codexPatch judges every line that could be a header. Codex takes one that is
// indented, so a line of context that looks like one is judged too.
func codexPatch(j *judge) error {
	patch, err := j.event.required("command")
	if err != nil {
		return err
	}
	var updated []string // since the last header that is surely one
	for line := range strings.Lines(patch) {
		header, name, _ := strings.Cut(strings.TrimLeftFunc(strings.TrimRight(line, "\r\n"), unicode.IsSpace), ": ")
		if strings.HasPrefix(line, "*** Update File: ") {
			updated = nil
		}
		switch header {
		case "*** Add File":
			err = j.each(name, (*judge).write)
		case "*** Delete File":
			err = j.removeName(name)
		case "*** Update File":
			updated = append(updated, name)
			err = j.each(name, (*judge).read, (*judge).write)
		case "*** Move to":
			err = j.move(updated, name)
		}
		if err != nil {
			return err
		}
	}
	j.refuseAssembledRepository()
	return nil
}

func (j *judge) move(sources []string, destination string) error {
	err := j.each(destination, (*judge).write)
	for _, source := range sources {
		err = errors.Join(err, j.removeName(source))
	}
	return err
}

// removeName leaves out the readings that follow a last link, whose target stays.
func (j *judge) removeName(name string) error {
	path := plan.Absolute(j.dir(), strings.TrimRightFunc(name, unicode.IsSpace))
	for _, reading := range slices.Compact([]string{path, filepath.Clean(path)}) {
		if err := j.remove(reading); err != nil {
			return err
		}
	}
	return nil
}

// refuseAssembledRepository stops a patch whose files are each harmless alone, but
// could together make a git repository with a configuration that nobody judged.
func (j *judge) refuseAssembledRepository() {
	slices.Sort(j.written)
	written := slices.Compact(j.written)
	hasHead := map[string]bool{}
	for _, path := range written {
		if strings.EqualFold(filepath.Base(path), "HEAD") {
			hasHead[filepath.Dir(path)] = true
		}
	}
	changes := map[string]int{}
	for _, path := range written {
		for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
			changes[dir]++
			if changes[dir] == 2 && (hasHead[dir] || hasEntry(dir, "HEAD")) {
				j.refuseTool("The patch could make a git repository of " + strconv.Quote(dir) + ", which has a HEAD. Change one file there at a time.")
				return
			}
		}
	}
}
