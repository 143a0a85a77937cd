package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/tailscale/hujson"
)

// A harness's settings are the user's. They are edited as a tree that keeps every comment,
// space and key order, so that only our own lines come and go.

// settings is such a file.
type settings struct {
	root hujson.Value
	// mark is its byte order mark, if it has one.
	mark, newline string
}

func parseSettings(text string) (*settings, error) {
	s := &settings{newline: "\n"}
	if strings.Contains(text, "\r\n") {
		s.newline = "\r\n"
	}
	if rest, marked := strings.CutPrefix(text, "\ufeff"); marked {
		s.mark = "\ufeff"
		text = rest
	}
	if strings.TrimSpace(text) == "" {
		text = "{}" + s.newline
	}
	var err error
	s.root, err = hujson.Parse([]byte(text))
	if err == nil && s.root.Value.Kind() != '{' {
		err = errors.New("it is not a JSON object")
	}
	return s, err
}

func (s *settings) String() string { return s.mark + string(s.root.Pack()) }

// withHook returns the settings with wanted's hooks and switches among them.
func withHook(before *string, wanted []byte, harness string) (string, error) {
	if before == nil {
		return string(wanted), nil
	}
	s, err := parseSettings(*before)
	if err != nil {
		return "", err
	}
	ours, err := hujson.Parse(wanted)
	if err != nil {
		return "", err
	}
	// It is there already, though perhaps under another of Gemini's random names.
	if slices.Equal(hookCommands(&s.root, harness), hookCommands(&ours, harness)) {
		ours.Value.(*hujson.Object).Members = slices.DeleteFunc(members(&ours), func(m hujson.ObjectMember) bool { return nameOf(m) == "hooks" })
	} else {
		s.removeHooks(harness)
	}
	err = s.merge(&s.root, &ours, 1)
	return s.String(), err
}

func members(v *hujson.Value) []hujson.ObjectMember {
	if object, isObject := v.Value.(*hujson.Object); isObject {
		return object.Members
	}
	return nil
}

func elements(v *hujson.Value) []hujson.Value {
	if v == nil {
		return nil
	}
	if array, isArray := v.Value.(*hujson.Array); isArray {
		return array.Elements
	}
	return nil
}

func nameOf(m hujson.ObjectMember) string { return m.Name.Value.(hujson.Literal).String() }

// merge adds from's members and items to into, which lies depth levels deep.
func (s *settings) merge(into, from *hujson.Value, depth int) error {
	switch have := into.Value.(type) {
	case *hujson.Object:
		if from.Value.Kind() != '{' {
			return errors.New("it has an object where another kind of value belongs")
		}
		return s.mergeMembers(have, members(from), depth)
	case *hujson.Array:
		if from.Value.Kind() != '[' {
			return errors.New("it has a list where another kind of value belongs")
		}
		for _, item := range elements(from) {
			item = s.laidOut(item, depth)
			item.BeforeExtra, have.AfterExtra = s.makeRoom(have.AfterExtra, depth)
			have.Elements = append(have.Elements, item)
		}
		return nil
	}
	if _, isPlain := from.Value.(hujson.Literal); !isPlain && into.Value.Kind() != 'n' {
		return errors.New("it has a plain value where an object or a list belongs")
	}
	into.Value = s.laidOut(*from, depth-1).Value
	return nil
}

func (s *settings) mergeMembers(have *hujson.Object, wanted []hujson.ObjectMember, depth int) error {
	for _, member := range wanted {
		name := nameOf(member)
		// Of a key that is there twice, the last counts.
		var existing *hujson.Value
		for i := range have.Members {
			if nameOf(have.Members[i]) == name {
				existing = &have.Members[i].Value
			}
		}
		if existing != nil {
			if err := s.merge(existing, &member.Value, depth+1); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			continue
		}
		member.Value = s.laidOut(member.Value, depth)
		member.Value.BeforeExtra = hujson.Extra(" ")
		member.Name.BeforeExtra, have.AfterExtra = s.makeRoom(have.AfterExtra, depth)
		have.Members = append(have.Members, member)
	}
	return nil
}

// makeRoom splits what stood before a closing bracket: its comments go before the new
// item, and the bracket gets a line of its own.
func (s *settings) makeRoom(closing hujson.Extra, depth int) (beforeItem, beforeBracket hujson.Extra) {
	comments := strings.TrimRight(string(closing), " \t\r\n")
	return hujson.Extra(comments + s.newline + indent(depth)), hujson.Extra(s.newline + indent(depth-1))
}

func indent(depth int) string { return strings.Repeat("  ", depth) }

func (s *settings) laidOut(v hujson.Value, depth int) hujson.Value {
	var text bytes.Buffer
	// These cannot fail for what we have just parsed.
	_ = json.Indent(&text, bytes.TrimSpace(v.Pack()), indent(depth), indent(1))
	parsed, _ := hujson.Parse(bytes.ReplaceAll(text.Bytes(), []byte("\n"), []byte(s.newline)))
	return parsed
}

// ourCommand returns a handler's command if init wrote it, and otherwise "".
func ourCommand(handler *hujson.Value, harness string) string {
	found := handler.Find("/command")
	if found == nil || found.Value.Kind() != '"' {
		return ""
	}
	command := found.Value.(hujson.Literal).String()
	if !strings.Contains(command, " hook "+harness+" --policy "+project.Source+" ") {
		return ""
	}
	return command
}

func events(root *hujson.Value) []hujson.ObjectMember {
	if hooks := root.Find("/hooks"); hooks != nil {
		return members(hooks)
	}
	return nil
}

// hookCommands lists each of our handlers, with its event.
func hookCommands(root *hujson.Value, harness string) (found []string) {
	for _, event := range events(root) {
		for _, group := range elements(&event.Value) {
			for _, handler := range elements(group.Find("/hooks")) {
				if command := ourCommand(&handler, harness); command != "" {
					found = append(found, nameOf(event)+" "+command)
				}
			}
		}
	}
	slices.Sort(found)
	return found
}

// removeHooks takes out our handlers, and the groups and events that this leaves empty.
func (s *settings) removeHooks(harness string) {
	// prune reports whether a list has lost its last item.
	prune := func(list *hujson.Value, unwanted func(hujson.Value) bool) bool {
		if len(elements(list)) == 0 {
			return false
		}
		array := list.Value.(*hujson.Array)
		array.Elements = slices.DeleteFunc(array.Elements, unwanted)
		return len(array.Elements) == 0
	}
	if len(events(&s.root)) == 0 {
		return
	}
	hooks := s.root.Find("/hooks").Value.(*hujson.Object)
	hooks.Members = slices.DeleteFunc(hooks.Members, func(event hujson.ObjectMember) bool {
		return prune(&event.Value, func(group hujson.Value) bool {
			return prune(group.Find("/hooks"), func(handler hujson.Value) bool { return ourCommand(&handler, harness) != "" })
		})
	})
}
