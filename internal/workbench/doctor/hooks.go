package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// surroundings are where a harness that starts in dir finds its settings.
type surroundings struct {
	dir, home, etc string
	getenv         func(string) string
}

func surroundingsOf(workdir string) surroundings {
	dir, _ := filepath.Abs(workdir) // the trial run reports a directory that has gone
	return surroundings{dir: fsrules.Resolve(dir), home: os.Getenv("HOME"), etc: "/etc", getenv: os.Getenv}
}

// hookState is what a harness's settings make of our hook.
type hookState struct {
	// inUse means that the user has run or configured the harness.
	inUse bool
	// hook is nil if no file has it.
	hook *installedHook
	// off says why the harness would not run it, and weak how a checkout could stop it.
	off, weak string
	// strongest is the step that puts the hook out of a checkout's reach.
	strongest string
}

// installedHook is our handler for the event before a tool call.
type installedHook struct {
	file    string
	matcher *string
	handler
	// The indexes of its group in the event, and of itself in the group.
	groupIndex, index int
}

// diagnoseHooks says, for each harness in use, whether its tools would be confined.
func diagnoseHooks(s surroundings) []Finding {
	var findings []Finding
	for _, harness := range []struct {
		name    string
		examine func(surroundings, *settingsReader) hookState
	}{{"claude", examineClaude}, {"codex", examineCodex}, {"gemini", examineGemini}} {
		reader := &settingsReader{harness: harness.name}
		state := harness.examine(s, reader)
		switch {
		case reader.err != nil:
			findings = append(findings, Finding{harness.name, Off, "cannot tell whether the hook is in force: " + reader.err.Error(), "Correct that file."})
		case state.inUse || state.hook != nil:
			findings = append(findings, state.finding(harness.name, s.dir))
		}
	}
	return findings
}

func (state hookState) finding(harness, dir string) Finding {
	if state.hook == nil {
		return Finding{harness, Off, "no settings file has the hook", state.strongest}
	}
	where := "the hook in " + state.hook.file
	reprint := fmt.Sprintf("Replace it with what `sandboxd hook %s --settings` prints here.", harness)
	program, workdir := programAndWorkdir(state.hook.Command)
	switch matcher := state.hook.matcher; {
	case state.off != "":
		return Finding{harness, Off, where + " is not in force here: " + state.off, state.strongest}
	case filepath.IsAbs(program) && !exists(program):
		return Finding{harness, Reduced, fmt.Sprintf("%s blocks every call, as %s has gone", where, program), reprint}
	case matcher != nil && *matcher != "" && *matcher != "*" && *matcher != ".*":
		return Finding{harness, Reduced, fmt.Sprintf("%s sees only the tools that match %q", where, *matcher), reprint}
	case filepath.IsAbs(workdir) && !paths.Within(dir, fsrules.Resolve(workdir)):
		return Finding{harness, Reduced, fmt.Sprintf("%s is in force, but its workdir is %s", where, workdir), reprint}
	case state.weak != "":
		return Finding{harness, Reduced, where + " is in force here, but " + state.weak, state.strongest}
	}
	return Finding{harness, OK, where + " is in force, and no checkout can switch it off", ""}
}

// programAndWorkdir reads a command as `hook --settings` quotes it.
func programAndWorkdir(command string) (program, workdir string) {
	words := regexp.MustCompile(`(?:'[^']*'|\\.|[^\s'\\])+`).FindAllString(command, -1)
	quoted := regexp.MustCompile(`'([^']*)'|\\(.)`)
	for i, word := range words {
		word = quoted.ReplaceAllString(word, "$1$2")
		if i == 0 {
			program = word
		} else if words[i-1] == "--workdir" {
			workdir = word
		}
	}
	return program, workdir
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// configDir is a harness's directory in the home, unless a variable moves it.
func (s surroundings) configDir(variable, name string) string {
	return cmp.Or(s.getenv(variable), filepath.Join(s.home, name))
}

func isSet(value string) bool {
	return value != "" && value != "0" && !strings.EqualFold(value, "false")
}
