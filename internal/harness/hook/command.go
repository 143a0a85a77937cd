package hook

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// maxCommandBytes bounds the rewritten command. The kernel takes 128 KiB in one
// argument, and the harness adds text of its own.
const maxCommandBytes = 120 << 10

// enter starts a command where the harness meant it to. It runs inside the
// sandbox, so the directory, which the model chooses, grants nothing.
const enter = `cd -- "$1" && exec "$0" -c -- "$2"`

// follow moves the harness's own shell, where a function called cd, or one of zsh's
// hooks, could run what a tool left in the directory.
const follow = ` && builtin cd ${ZSH_VERSION:+-q} -- "$(<%s)"`

// wrap returns the command line that the harness's shell runs in place of the call's.
func (s *setup) wrap(call Call) (string, error) {
	line := s.sessionLine(call)
	// The run hides only its own state directory, and the harness's shell may
	// not have the variables that its hooks have.
	if parent := os.Getenv(stateVariable); parent != "" {
		line = stateVariable + "=" + quote(parent) + " " + line
	}
	if len(line) > maxCommandBytes {
		return "", fmt.Errorf("the command is longer than %d KiB once quoted; write it to a file and run that", maxCommandBytes>>10)
	}
	return line, nil
}

func (s *setup) sessionLine(call Call) string {
	words := append([]string{s.self, "hook", "run", "--session", call.Session}, s.flags()...)
	if call.Report != "" {
		words = append(words, "--report", call.Report)
	}
	if !call.TellsDir {
		return join(append(words, "--", call.Command))
	}
	return join(append(words, "--tell-dir", "--", call.Command)) + fmt.Sprintf(follow, quote(call.Report+dirSuffix))
}

// mayChangeDir spares most commands the longer line, which the user is shown.
func mayChangeDir(command string) bool {
	return regexp.MustCompile(`\b(cd|pushd|popd|source|eval)\b|(^|[\s;&|({])\.\s`).MatchString(command)
}

// prefixLine lacks only its last word, the command. A shell prefix is told of no
// session, so each command has a sandbox of its own.
func (s *setup) prefixLine() string {
	words := append([]string{s.self, "run"}, s.flags()...)
	return join(append(words, "--", s.bash, "-c", enter, s.bash)) + ` "$PWD"`
}

func join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

// quote makes text one word. The shell that reads it is outside the sandbox, so
// a slip here would let the model out. See TestQuotedWordsSurviveRealShells.
func quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	// Backslashes go outside the quotes too, as fish takes them for escapes inside.
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(text) + "'"
}
