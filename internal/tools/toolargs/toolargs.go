// Package toolargs checks the arguments of a named tool, and fills in its command.
package toolargs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	maxBytes = 4 << 20
	// maxWordBytes is below the kernel's limit on one argument.
	maxWordBytes = 120 << 10
	// maxNumber is as far as JSON's readers agree on whole numbers.
	maxNumber = 1<<53 - 1
)

// Places are what relative paths and roots start from.
type Places struct{ Workdir, Home string }

// Call is a tool with its arguments filled in.
type Call struct {
	Argv []string
	// Args has defaults added and paths resolved, so that rules see what the tool will.
	Args json.RawMessage
}

// Fill refuses arguments that the tool's schemas do not allow, with a reason for a model.
func Fill(t *policies.Tool, args []byte, places Places) (Call, error) {
	given, err := Parse(args)
	if err != nil {
		return Call{}, fmt.Errorf("the arguments are not valid: %w", err)
	}
	names := slices.Sorted(maps.Keys(t.Args))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if t.Args[name] == nil {
			return Call{}, fmt.Errorf("there is no argument %.80q; it takes %s", name, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	words := map[string][]string{}
	for _, name := range names {
		a := t.Args[name]
		if given[name] == nil {
			given[name] = json.RawMessage(a.Default)
			if a.Default == "" {
				return Call{}, fmt.Errorf("the argument %s is missing", name)
			}
		}
		err = validate(a, given[name])
		if err == nil {
			words[name], given[name], err = places.spell(a, given[name])
		}
		if err != nil {
			return Call{}, fmt.Errorf("the argument %s is not valid: %.500s", name, err.Error())
		}
	}
	var call Call
	for i, word := range t.Argv {
		// Only the template can end the options: a value's "--" may belong to the option before it.
		filled, err := fillWord(t, argv.Split(word), words, slices.Contains(t.Argv[:i], "--"))
		if err != nil {
			return Call{}, err
		}
		call.Argv = append(call.Argv, filled...)
	}
	call.Args, err = json.Marshal(given)
	return call, err
}

// CheckDefaults finds a default that its own schema refuses.
func CheckDefaults(t *policies.Tool) error {
	for name, a := range t.Args {
		if a.Default == "" {
			continue
		}
		if err := validate(a, json.RawMessage(a.Default)); err != nil {
			return fmt.Errorf("%s: the default of %s is not valid: %w", t.Source, name, err)
		}
	}
	return nil
}

// Parse reads the arguments of any tool, as an object that no two parsers would take differently.
func Parse(args []byte) (strictjson.Object, error) {
	switch {
	case len(args) == 0 || string(args) == "null":
		return strictjson.Object{}, nil
	case len(args) > maxBytes:
		return nil, fmt.Errorf("they are larger than %d MiB", maxBytes>>20)
	}
	if err := strictjson.Check(args); err != nil {
		return nil, err
	}
	return strictjson.ParseObject(args)
}

func validate(a *policies.Argument, text json.RawMessage) error {
	var schema jsonschema.Schema
	var value any // the validator's own form of JSON
	written, err := json.Marshal(a)
	if err := errors.Join(err, json.Unmarshal(written, &schema), json.Unmarshal(text, &value)); err != nil {
		return err
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		err = resolved.Validate(value)
	}
	// The wrappers only name parts of the schema.
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// spell returns a valid value as words of a command, and as rules should see it.
func (p Places) spell(a *policies.Argument, value json.RawMessage) (words []string, seen json.RawMessage, err error) {
	switch a.Type {
	case "array":
		var items []json.RawMessage
		err = json.Unmarshal(value, &items)
		for i := 0; i < len(items) && err == nil; i++ {
			var more []string
			more, items[i], err = p.spell(a.Items, items[i])
			words = append(words, more...)
		}
		seen, _ = json.Marshal(items)
		return words, seen, err
	case "string":
		var text string
		err = json.Unmarshal(value, &text)
		if err == nil && a.Format == "path" {
			text, err = p.resolve(text, a.Roots)
		}
		seen, _ = json.Marshal(text)
		return []string{text}, seen, err
	case "integer", "number":
		// The value that was checked, and not its spelling: a tool would read 1e3 as 1.
		number, _ := strconv.ParseFloat(string(value), 64)
		if math.Abs(number) > maxNumber {
			return nil, nil, errors.New("it is too large to be exact")
		}
		if number == 0 {
			number = 0 // -0 would look like an option
		}
		value = json.RawMessage(strconv.FormatFloat(number, 'f', -1, 64))
	}
	return []string{string(value)}, value, nil
}

// resolve follows links now. The sandbox's file rules still hold if one changes.
func (p Places) resolve(name string, roots []string) (string, error) {
	if name == "" || strings.Contains(name, "\x00") {
		return "", errors.New("it is not a path")
	}
	if !filepath.IsAbs(name) {
		name = p.Workdir + "/" + name
	}
	if roots == nil {
		roots = []string{"."}
	}
	real := fsrules.Resolve(name)
	workdir := fsrules.Resolve(p.Workdir)
	// Resolve gives up on a long chain, and the tool would follow the rest of it.
	if fsrules.Resolve(real) != real {
		return "", errors.New("it goes through too many links")
	}
	var shown []string
	for _, root := range roots {
		dir := policies.Path{Text: root}.Expand(workdir, p.Home)
		// A root in the workdir is taken as written, since a tool could have made it a link.
		if dir != "" && !paths.Within(dir, workdir) {
			dir = fsrules.Resolve(dir)
		}
		if paths.Within(real, dir) {
			return real, nil
		}
		shown = append(shown, dir)
	}
	return "", fmt.Errorf("it leads to %q, which is not under %s", real, strings.Join(shown, " or "))
}

// Schema returns the JSON Schema of all of a tool's arguments.
func Schema(t *policies.Tool) json.RawMessage {
	schema := struct {
		Type       string                        `json:"type"`
		Properties map[string]*policies.Argument `json:"properties"`
		Required   []string                      `json:"required,omitempty"`
		Additional bool                          `json:"additionalProperties"`
	}{Type: "object", Properties: map[string]*policies.Argument{}}
	for _, name := range slices.Sorted(maps.Keys(t.Args)) {
		schema.Properties[name] = t.Args[name]
		if t.Args[name].Default == "" {
			schema.Required = append(schema.Required, name)
		}
	}
	text, _ := json.Marshal(schema) // literals were checked when they were read
	return text
}
