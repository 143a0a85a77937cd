package hook

import (
	"strings"

	"github.com/sandboxd/sandboxd/launcher"
)

// maxContextBytes is below the size at which harnesses move context to a file.
const maxContextBytes = 8 << 10

// describe returns what the model should know of a command.
func describe(result *launcher.Result) string {
	text := result.Summary(result.Violations)
	if len(result.BackgroundViolations) > 0 {
		text += "sandboxd: meanwhile, in the background:\n" + result.Summary(result.BackgroundViolations)
	}
	text = forModel(text)
	if result.LeftRunning {
		text += "sandboxd: the command left processes running. What they print from now on is not shown, unless it goes to a file.\n"
	}
	return text
}

func forModel(summary string) string {
	if summary == "" {
		return ""
	}
	if len(summary) > maxContextBytes {
		summary = shorten(summary)
	}
	return summary + "sandboxd: only the user can change the policy.\n"
}

// shorten cuts between two violations, or else before the fix of the first: a
// fix that has lost its last lines could grant more than the whole one.
func shorten(summary string) string {
	kept := summary[:maxContextBytes]
	if end := strings.LastIndex(kept, "\nsandboxd: "); end >= 0 {
		return kept[:end] + "\n...\n"
	}
	firstLine, _, _ := strings.Cut(kept, "\n")
	return strings.ToValidUTF8(firstLine, "") + "...\n"
}
