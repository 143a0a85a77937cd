package hook

import (
	"fmt"
	"os"
	"strings"
)

// maxCommandBytes bounds the rewritten command. The kernel takes 128 KiB in one
// argument, and the harness adds text of its own.
const maxCommandBytes = 120 << 10

// enter starts the command where the harness meant it to. It runs inside the
// sandbox, so the directory, which the model chooses, grants nothing.
// See TestHookDirectoryDoesNotMoveTheWorkdir.
const enter = `cd -- "$1" && exec "$0" -c -- "$2"`

// wrap returns the command line that the harness's shell runs in place of command.
func (s *setup) wrap(command, recordsFile string) (string, error) {
	line := s.runLine(recordsFile) + " " + quote(command)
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

// runLine lacks only its last word, the command.
func (s *setup) runLine(recordsFile string) string {
	words := append([]string{s.self, "run"}, s.flags()...)
	if recordsFile != "" {
		words = append(words, "--records", recordsFile)
	}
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
