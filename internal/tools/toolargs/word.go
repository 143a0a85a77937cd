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
	f := filling{words: []string{""}, lead: parts[0].Text, allFromEnums: true}
	for _, part := range parts {
		if argument := t.Args[part.Name]; argument != nil {
			f.addValue(part.Name, argument, values[part.Name])
		} else {
			f.addText(part.Text)
		}
	}
	if f.blamed == "" { // there was no blank
		return f.words, nil
	}
	for _, word := range f.words {
		if err := f.check(word, optionsEnded); err != nil {
			return nil, err
		}
	}
	return f.words, nil
}

// filling is an item of the template while its blanks are filled.
type filling struct {
	words  []string // one, unless the blank takes an array
	lead   string   // the template's own text before any blank
	shape  string   // the word with a harmless value in each blank
	blamed string   // the argument that an error names

	allFromEnums bool // so the policy's author chose every value
	valueClimbs  bool // one of them has a ".."
}

func (f *filling) addText(text string) {
	f.words[0] += text
	f.shape += text
}

func (f *filling) addValue(name string, argument *policies.Argument, value []string) {
	if f.blamed == "" || f.words[0] == "" {
		f.blamed = name
	}
	f.shape += "x"
	f.allFromEnums = f.allFromEnums && hasEnum(argument)
	if argument.Type == "array" {
		f.words = value
		return
	}
	f.words[0] += value[0]
	if climbs(value[0]) > 0 {
		f.blamed = name
		f.valueClimbs = true
	}
}

func hasEnum(argument *policies.Argument) bool {
	return argument.Enum != nil || (argument.Items != nil && argument.Items.Enum != nil)
}

func (f *filling) check(word string, optionsEnded bool) error {
	becameOption := strings.HasPrefix(word, "-") && !strings.HasPrefix(f.lead, "-")
	switch {
	case len(word) > maxWordBytes || strings.Contains(word, "\x00"):
		return fmt.Errorf("the argument %s holds a NUL, or is longer than %d KiB", f.blamed, maxWordBytes>>10)
	case becameOption && !optionsEnded && !f.allFromEnums:
		return fmt.Errorf("the argument %s starts with -, so it would be taken for an option", f.blamed)
	case strings.Contains(f.shape, "/") && f.leavesDirectory(word):
		return fmt.Errorf("the argument %s has .., so it would leave its directory", f.blamed)
	}
	return nil
}

func (f *filling) leavesDirectory(word string) bool {
	if f.valueClimbs || climbs(word) > climbs(f.shape) {
		return true
	}
	// Leading text such as -I or --dir= may not be part of the path.
	return climbs(word[len(f.lead):]) > climbs(f.shape[len(f.lead):])
}

func climbs(path string) int {
	return len(slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name != ".." }))
}
