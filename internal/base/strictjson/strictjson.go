// Package strictjson reads JSON that another program will read after us. It
// refuses whatever two parsers could take differently, so that what we judge is
// what the other acts on.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const maxDepth = 128

// Check accepts one JSON value in UTF-8, in which no object has two keys that
// are equal or differ only in letter case. Errors quote nothing but keys.
func Check(data []byte) error {
	if !utf8.Valid(data) || !json.Valid(data) {
		return errors.New("it is not valid JSON in UTF-8")
	}
	// The text is valid, so a string is a key exactly when a colon follows it.
	var open []map[string]bool
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '{', '[':
			open = append(open, nil)
			if len(open) > maxDepth {
				return fmt.Errorf("it is nested more than %d deep", maxDepth)
			}
		case '}', ']':
			open = open[:len(open)-1]
		case '"':
			start := i
			for i++; data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
			if bytes.HasPrefix(bytes.TrimLeft(data[i+1:], " \t\r\n"), []byte(":")) {
				if err := addKey(&open[len(open)-1], data[start:i+1]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func addKey(seen *map[string]bool, quoted []byte) error {
	var key string
	_ = json.Unmarshal(quoted, &key) // part of a valid text
	switch folded := fold(key); {
	case strings.Contains(key, "\x00"):
		return fmt.Errorf("the key %.80q holds a NUL", key) // a C parser would end it there
	case (*seen)[folded]:
		return fmt.Errorf("the key %.80q is repeated, or differs from another only in letter case", key)
	case *seen == nil:
		*seen = map[string]bool{folded: true}
	default:
		(*seen)[folded] = true
	}
	return nil
}

// fold goes through upper case, since parsers such as Go's take "ſ" for "s".
func fold(key string) string { return strings.ToLower(strings.ToUpper(key)) }

// Object is the members of a JSON object, by their exact keys.
type Object map[string]json.RawMessage

// ParseObject reads a checked value as an object. It
// refuses a key that is one of known in other letter case: we would overlook
// it, and a lenient parser would not.
func ParseObject(data []byte, known ...string) (Object, error) {
	var o Object
	if json.Unmarshal(data, &o) != nil || o == nil {
		return nil, errors.New("an object is expected")
	}
	for key := range o {
		for _, name := range known {
			if key != name && fold(key) == fold(name) {
				return nil, fmt.Errorf("the key %.80q differs from %q only in letter case", key, name)
			}
		}
	}
	return o, nil
}

// Has reports whether a member is present and not null.
func (o Object) Has(key string) bool { return o[key] != nil && string(o[key]) != "null" }

// Text returns a string member, or "" if it is absent or null.
func (o Object) Text(key string) (text string, err error) {
	if o.Has(key) && json.Unmarshal(o[key], &text) != nil {
		return "", fmt.Errorf("%s must be a string", key)
	}
	return text, nil
}

// Batch checks data, and returns the items of a list or else the one value.
func Batch(data []byte) ([]json.RawMessage, error) {
	if err := Check(data); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		return []json.RawMessage{data}, nil
	}
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil || len(items) == 0 {
		return nil, errors.New("the batch is empty")
	}
	return items, nil
}
