package gitconfig

import (
	"os"
	"strconv"
	"strings"
)

// variableEntries returns the settings in the caller's GIT_CONFIG_KEY_n, and
// those of a `git -c` that started the caller.
func variableEntries() []entry {
	var entries []entry
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range count {
		key, set := os.LookupEnv("GIT_CONFIG_KEY_" + strconv.Itoa(i))
		if !set {
			break
		}
		entries = append(entries, entry{key: key, value: os.Getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i))})
	}
	entries = append(entries, parameterEntries(os.Getenv("GIT_CONFIG_PARAMETERS"))...)
	for i, e := range entries {
		section, _, name := e.parts()
		middle := e.key[len(section) : len(e.key)-len(name)]
		entries[i].key = strings.ToLower(section) + middle + strings.ToLower(name)
	}
	return entries
}

// parameterEntries reads a list of 'KEY'='VALUE', 'KEY'= or 'KEY=VALUE'.
func parameterEntries(text string) []entry {
	var entries []entry
	for strings.HasPrefix(text, "'") {
		var e entry
		var hasValue bool
		e.key, text = cutQuoted(text)
		switch {
		case strings.HasPrefix(text, "='"):
			e.value, text = cutQuoted(text[1:])
			hasValue = true
		case strings.HasPrefix(text, "="):
			text = text[1:]
		default:
			e.key, e.value, hasValue = strings.Cut(e.key, "=")
		}
		e.bare = !hasValue
		entries = append(entries, e)
		text = strings.TrimLeft(text, " \t\n")
	}
	return entries
}

// cutQuoted cuts off a word in single quotes. git leaves the quotes to escape
// a quote or an exclamation mark.
func cutQuoted(text string) (word, rest string) {
	for {
		part, rest, _ := strings.Cut(text[1:], "'")
		word += part
		if len(rest) < 3 || rest[0] != '\\' || rest[2] != '\'' {
			return word, rest
		}
		word += rest[1:2]
		text = rest[2:]
	}
}
