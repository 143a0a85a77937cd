package toolargs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/policies"
)

// fillWord returns what one item of the template becomes.
func fillWord(t *policies.Tool, parts []argv.Part, values map[string][]string, optionsEnded bool) ([]string, error) {
	// The shape is the word with a harmless value in each blank.
	filled, shape, blamed, listed, climbing := []string{""}, "", "", true, false
	for _, part := range parts {
		a, value := t.Args[part.Name], values[part.Name]
		if a == nil {
			filled[0], shape = filled[0]+part.Text, shape+part.Text
			continue
		}
		if blamed == "" || filled[0] == "" {
			blamed = part.Name
		}
		shape, listed = shape+"x", listed && (a.Enum != nil || a.Items != nil && a.Items.Enum != nil)
		if a.Type == "array" {
			filled = value
		} else if filled[0] += value[0]; climbs(value[0]) > 0 {
			blamed, climbing = part.Name, true
		}
	}
	for _, word := range filled {
		// Text such as -I or --dir= may not be part of the path.
		switch lead := parts[0].Text; {
		case blamed == "":
		case len(word) > maxWordBytes || strings.Contains(word, "\x00"):
			return nil, fmt.Errorf("the argument %s holds a NUL, or is longer than %d KiB", blamed, maxWordBytes>>10)
		case strings.HasPrefix(word, "-") && !strings.HasPrefix(lead, "-") && !optionsEnded && !listed:
			return nil, fmt.Errorf("the argument %s starts with -, so it would be taken for an option", blamed)
		case strings.Contains(shape, "/") && (climbing || climbs(word) > climbs(shape) || climbs(word[len(lead):]) > climbs(shape[len(lead):])):
			return nil, fmt.Errorf("the argument %s has .., so it would leave its directory", blamed)
		}
	}
	return filled, nil
}

func climbs(path string) int {
	return len(slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name != ".." }))
}
