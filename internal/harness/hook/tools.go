package hook

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// tool is what we know of one of a harness's tools.
type tool struct {
	// shell is set if the tool can run the command in its input.
	shell *shellTool
	// judge asks about all that a call without a command would do.
	judge func(*judge) error
}

// shellTool is how a harness runs a command.
type shellTool struct {
	// background reports whether a call outlives its after event.
	background func(event) bool
	// keepsDir means that the next command starts where this one ends.
	keepsDir bool
}

func whenTrue(field string) func(event) bool {
	return func(e event) bool { return string(e.input[field]) == "true" }
}

func always(event) bool { return true }
func never(event) bool  { return false }

// runs reports whether a call is one to wrap.
func (t tool) runs(e event) bool {
	return t.shell != nil && (t.judge == nil || e.input.Has("command"))
}

// onFile is a tool that acts on the path in one field.
func onFile(field string, acts ...func(*judge, string) error) tool {
	return tool{judge: func(j *judge) error {
		name, err := j.event.required(field)
		if err != nil {
			return err
		}
		return j.each(name, acts...)
	}}
}

// lookUp returns what to do with a tool, which the harness may have gained since
// its table was written.
func (s *setup) lookUp(h harness, name string) tool {
	if known, ok := h.tools[name]; ok {
		return known
	}
	for _, pattern := range s.Trusted {
		if matched, _ := path.Match(pattern, name); matched { // checked with the flags
			return tool{judge: touchesNothing}
		}
	}
	return tool{judge: judgeUnknown}
}

// judgeUnknown goes by the names of the input's fields. A path must be fit for
// anything, since we cannot tell what the tool does with it.
func judgeUnknown(j *judge) error {
	var input any
	if err := json.Unmarshal(j.event.RawInput, &input); len(j.event.RawInput) > 0 && err != nil {
		return err
	}
	return eachText(input, "", func(field, text string) error {
		switch {
		case text == "":
		case namesCommand(field):
			j.refuseTool(fmt.Sprintf("sandboxd does not know this tool, and cannot confine the command in its %.80q. "+
				"Use the shell tool, or ask the user to add --trust-tool to the hook.", field))
		case namesPath(field):
			return j.each(text, (*judge).readTree, (*judge).write)
		}
		return nil
	})
}

// eachText visits the strings in a JSON value, each with the key that it is under.
func eachText(value any, field string, visit func(field, text string) error) error {
	switch value := value.(type) {
	case string:
		return visit(field, value)
	case []any:
		for _, item := range value {
			if err := eachText(item, field, visit); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := eachText(value[key], key, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func namesCommand(field string) bool {
	return endsWithWord(field, "command", "cmd", "commandline", "argv")
}

func namesPath(field string) bool {
	return endsWithWord(field, "path", "file", "filepath", "filename", "dir", "directory", "cwd", "workdir")
}

// endsWithWord reports whether a name such as out_dir or filePaths ends with one
// of the words, or with its plural. So "xpath" and "profile" name no file.
func endsWithWord(field string, words ...string) bool {
	field = strings.TrimSuffix(field, "s")
	for _, word := range words {
		start := len(field) - len(word)
		if start < 0 || !strings.EqualFold(field[start:], word) {
			continue
		}
		if start == 0 || field[start] != word[0] || strings.ContainsAny(field[start-1:start], "_-") {
			return true
		}
	}
	return false
}

func touchesNothing(*judge) error { return nil }
