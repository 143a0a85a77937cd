package argv

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// ScriptHeadBytes is how much of a script's first line the kernel reads.
	ScriptHeadBytes = 255
	// MaxInterpreters is how deep the kernel lets scripts name scripts.
	MaxInterpreters = 5
)

// Shebang returns the interpreter that the start of a file names, with its one
// optional argument, or nil if the file is no script.
func Shebang(head []byte) []string {
	rest, script := bytes.CutPrefix(head[:min(len(head), ScriptHeadBytes)], []byte("#!"))
	if !script {
		return nil
	}
	line, _, _ := strings.Cut(string(rest), "\n")
	line, _, _ = strings.Cut(line, "\x00")
	line = strings.Trim(line, " \t")
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return []string{line[:end], strings.TrimLeft(line[end:], " \t")}
	}
	return []string{line}
}

// ForInterpreter returns what the kernel gives the interpreter of a script
// that is started by that name.
func ForInterpreter(shebang []string, script string, argv []string) []string {
	return slices.Concat(shebang, []string{script}, argv[min(1, len(argv)):])
}
