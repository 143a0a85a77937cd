// Package argv knows the syntax of a named tool's command, and which programs are shells.
package argv

import (
	"path"
	"slices"
	"strings"
)

// Shells lists their file names.
const Shells = "sh ash bash rbash dash ksh ksh93 mksh pdksh zsh csh tcsh fish yash posh nu pwsh elvish busybox toybox"

// Part is either literal text, or the name of the argument that fills a blank.
type Part struct{ Text, Name string }

// Split reads one word of a template. {name} is a blank and {{name}} is the
// text "{name}". Any other brace is itself, as in find's {} and a shell's ${1}.
func Split(word string) (parts []Part) {
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			parts = append(parts, Part{Text: text.String()})
		}
		text.Reset()
	}
	for word != "" {
		if name, rest := cutName(word, "{{", "}}"); name != "" {
			text.WriteString("{" + name + "}")
			word = rest
		} else if name, rest := cutName(word, "{", "}"); name != "" {
			flush()
			parts = append(parts, Part{Name: name})
			word = rest
		} else {
			text.WriteByte(word[0])
			word = word[1:]
		}
	}
	flush()
	return parts
}

func cutName(word, open, shut string) (name, rest string) {
	inner, opened := strings.CutPrefix(word, open)
	if !opened {
		return "", ""
	}
	after := strings.TrimLeft(inner, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")
	if rest, closed := strings.CutPrefix(after, shut); closed && inner[0] > '9' {
		return inner[:len(inner)-len(after)], rest
	}
	return "", ""
}

// NextIsScript reports whether the word after these would be a shell's -c script.
func NextIsScript(words []string) bool {
	shell := ""
	wantsScript := false
	for i, word := range words {
		switch {
		case shell == "":
			if name := path.Base(word); slices.Contains(strings.Fields(Shells), name) {
				shell = name
			}
		case isOption(word):
			wantsScript = wantsScript || asksForScript(shell, word)
		case wantsScript && !takesWord(words[i-1]):
			// This word is the script. Another shell may follow it.
			shell = ""
			wantsScript = false
		}
	}
	return wantsScript
}

// takesWord reports whether a word is an option such as -o, whose value follows it.
func takesWord(word string) bool {
	return isOption(word) && strings.HasSuffix(strings.ToLower(word), "o")
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+") }

func asksForScript(shell, option string) bool {
	if shell == "fish" || shell == "pwsh" { // elsewhere -C is noclobber
		option = strings.ToLower(option)
	}
	return strings.Contains(option, "command") || !strings.HasPrefix(option, "--") && strings.Contains(option, "c")
}
