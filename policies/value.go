package policies

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// value is one place in a document. Its methods report what is wrong there and
// return a zero, so that reading goes on and finds every error.
//
// yaml.v3's own decoding is no use here: it turns 0443 into 291 and 443.9 into
// 443, drops null list items, and gives no columns.
type value struct {
	d     *decoder
	name  string     // for messages
	node  *yaml.Node // nil if the key is absent
	at    position
	keyAt position

	isPath bool // so a hint may quote it, and offer "~/"
}

// written reports whether the key is in the file, even with nothing after it.
func (v value) written() bool { return v.node != nil }

// blank reports whether the value is absent, null or "".
func (v value) blank() bool {
	return v.node == nil || isNull(v.node) || v.node.Kind == yaml.ScalarNode && v.node.Value == ""
}

// given reports whether the value says anything. OpenShell treats an empty
// value, a zero and false like omission.
func (v value) given() bool {
	switch {
	case v.blank():
		return false
	case v.node.Kind != yaml.ScalarNode:
		return len(v.node.Content) > 0
	default:
		return v.node.Tag == "!!str" || v.node.Value != "0" && !strings.EqualFold(v.node.Value, "false")
	}
}

func (v value) isMap() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

func (v value) isList() bool { return v.node != nil && v.node.Kind == yaml.SequenceNode }

func (v value) fail(message, hint string) { v.d.fail(v.at, message, hint) }
func (v value) warn(message, hint string) { v.d.warn(v.at, message, hint) }

func (v value) advise(message, hint string) { v.d.advise(v.at, message, hint) }

func (v value) failType(want, hint string) {
	got := "nothing"
	switch {
	case v.node.Kind == yaml.MappingNode:
		got = "a map"
	case v.node.Kind == yaml.SequenceNode:
		got = "a list"
	case v.failPlaceholder(v.node.Value):
		return
	case !v.blank():
		got = fmt.Sprintf("%.80q", v.node.Value)
	}
	v.fail(fmt.Sprintf("%s must be %s, not %s", v.name, want, got), hint)
}

func (v value) failPlaceholder(text string) bool {
	_, rest, opened := strings.Cut(text, "${")
	name, _, closed := strings.Cut(rest, "}")
	if !opened || !closed {
		return false
	}
	hint := "write the real value; only ${workdir} and ${cache} are expanded, at the start of a path or in environment.set"
	if below, ok := strings.CutPrefix(text, "${HOME}/"); ok && v.isPath {
		hint = fmt.Sprintf("write %.200q", "~/"+below)
	}
	v.fail(fmt.Sprintf("%s holds the unfilled placeholder %.80q", v.name, "${"+name+"}"), hint)
	return true
}

// unsupported refuses a feature whose absence would leave the policy weaker
// than it reads.
func (v value) unsupported() {
	if v.given() {
		v.d.fail(v.keyAt, v.name+" is not supported", "remove it; sandboxd will not run a policy without part of it")
	}
}

// require reports a key that was written without a value. It is for our own
// keys, where a forgotten value must not quietly mean "no restriction".
func (v value) require() value {
	if v.written() && v.blank() {
		v.fail(v.name+" has no value", "give it one, or remove it")
	}
	return v
}

// scalar returns any scalar as it was written.
func (v value) scalar(maxBytes int) string {
	switch {
	case v.blank():
	case v.node.Kind != yaml.ScalarNode:
		v.failType("a string", "")
	case len(v.node.Value) > maxBytes:
		v.fail(fmt.Sprintf("%s is longer than %d bytes", v.name, maxBytes), "")
	default:
		return v.node.Value
	}
	return ""
}

// prose checks text that is only for people: a string, or a list of them.
func (v value) prose() {
	if !v.isList() {
		v.scalar(maxFileBytes)
		return
	}
	for _, item := range v.list() {
		item.scalar(maxFileBytes)
	}
}

// text returns one line of text without placeholders.
func (v value) text() string { return v.textAfter(func(string) bool { return false }) }

// pathText is text that names a file, and may start with a variable that known accepts.
func (v value) pathText(known func(string) bool) string {
	v.isPath = true
	text := v.textAfter(known)
	if v.failShellPath(text) {
		return ""
	}
	return text
}

// textAfter is text that may start with a variable that known accepts.
func (v value) textAfter(known func(string) bool) string {
	text := v.scalar(maxTextBytes)
	if strings.ContainsFunc(text, isInvisible) {
		v.fail(fmt.Sprintf("%s contains a control character: %.80q", v.name, text), "")
		return ""
	}
	checked := text
	if first, rest, _ := strings.Cut(text, "/"); known(first) {
		checked = rest
	}
	if v.failPlaceholder(checked) {
		return ""
	}
	return text
}

// word returns one of valid, or "". Letter case counts: OpenShell reads
// "Enforce" as audit, and a file must not mean different things to the two.
func (v value) word(valid ...string) string { return v.oneOf(v.text(), valid) }

// foldedWord is word for the keys whose case OpenShell ignores.
func (v value) foldedWord(valid ...string) string { return v.oneOf(strings.ToLower(v.text()), valid) }

func (v value) oneOf(text string, valid []string) string {
	if text == "" || slices.Contains(valid, text) {
		return text
	}
	v.fail(fmt.Sprintf("%s cannot be %.80q", v.name, text), suggest(text, valid))
	return ""
}

// flag returns a boolean, or false if it is absent.
func (v value) flag() bool {
	if v.blank() {
		return false
	}
	if v.node.Tag != "!!bool" {
		v.failType("true or false", flagHint(v.node.Value))
		return false
	}
	return strings.EqualFold(v.node.Value, "true")
}

// flagHint mends the other spellings of a boolean, which OpenShell refuses too.
func flagHint(text string) string {
	switch strings.ToLower(text) {
	case "true", "false":
		return "write " + strings.ToLower(text) + " without quotes"
	case "yes", "y", "on", "1":
		return "write true"
	case "no", "n", "off", "0":
		return "write false"
	}
	return ""
}

// number returns a decimal integer, or 0 if it is absent.
func (v value) number(least, most uint64) uint64 {
	if v.blank() {
		return 0
	}
	n, err := strconv.ParseUint(v.node.Value, 10, 64)
	want := fmt.Sprintf("a whole number from %d to %d", least, most)
	switch {
	case err != nil || n < least || n > most:
		v.failType(want, "")
	case strconv.FormatUint(n, 10) != v.node.Value:
		v.failType(want, "remove the leading zero, which some readers take for octal")
	case v.node.Tag != "!!int":
		v.failType(want, "remove the quotes")
	default:
		return n
	}
	return 0
}

// list returns a list's items, none of them blank.
func (v value) list() []value {
	switch {
	case v.blank():
		return nil
	case v.node.Kind != yaml.SequenceNode:
		v.failType("a list", `start each item with "- ", or write [a, b]`)
		return nil
	case len(v.node.Content) > maxListItems:
		v.fail(fmt.Sprintf("%s has more than %d items", v.name, maxListItems), "")
		return nil
	}
	name := "an item of " + v.name
	items := make([]value, 0, len(v.node.Content))
	for _, n := range v.node.Content {
		item := value{d: v.d, name: name, node: followAlias(n), at: v.d.at(n), keyAt: v.d.at(n)}
		switch {
		case !item.blank():
			items = append(items, item)
		case item.node.Value == "~":
			item.fail(name+" is a bare ~, which YAML reads as null", `write "~/"`)
		default:
			item.fail(name+" is empty", "remove it")
		}
	}
	return items
}

// collect reads each item of a list, leaving out repeats and those that failed.
func collect[T comparable](v value, read func(value) T) []T {
	var all []T
	var zero T
	for _, item := range v.list() {
		if got := read(item); got != zero {
			all = union(all, got)
		}
	}
	return all
}

func union[T comparable](set []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(set, item) {
			set = append(set, item)
		}
	}
	return set
}

// pairs returns a map's values, each named by its key.
func (v value) pairs() []value {
	switch {
	case v.blank():
		return nil
	case v.node.Kind != yaml.MappingNode:
		v.failType("a map", `write "key: value"`)
		return nil
	case len(v.node.Content) > 2*maxListItems:
		v.fail(fmt.Sprintf("%s has more than %d keys", v.name, maxListItems), "")
		return nil
	}
	pairs := make([]value, 0, len(v.node.Content)/2)
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := value{d: v.d, name: "a key of " + v.name, node: followAlias(pair[0]), at: v.d.at(pair[0])}
		name := key.require().text()
		switch {
		case name == "":
		case name == "<<":
			key.fail("<< in quotes is not a merge key", "remove the quotes; JSON has no merge keys")
		case lines[name] > 0:
			key.fail(fmt.Sprintf("key %.80q is already set on line %d", name, lines[name]), "keep one, and move the other's contents into it")
		default:
			lines[name] = key.at.line
			pairs = append(pairs, value{d: v.d, name: name, node: followAlias(pair[1]), at: v.d.at(pair[1]), keyAt: key.at})
		}
	}
	return pairs
}

// section is a map with fixed keys. The keys that its reader asks for are the
// valid ones, so none can be accepted without being read.
type section struct {
	value
	pairs  []value
	asked  []string
	meant  []string // what unknown keys seem to be misspellings of
	broken bool     // it is not a map at all
}

func (v value) section() *section {
	return &section{value: v, pairs: v.pairs(), broken: !v.blank() && v.node.Kind != yaml.MappingNode}
}

func (s *section) get(key string) value {
	s.asked = append(s.asked, key)
	return s.peek(key)
}

// peek returns a key's value without making the key valid.
func (s *section) peek(key string) value {
	for _, v := range s.pairs {
		if v.name == key {
			return v
		}
	}
	return value{d: s.d, name: key, at: s.at, keyAt: s.at}
}

// close reports the keys that nobody asked for.
func (s *section) close() {
	for _, v := range s.pairs {
		if !slices.Contains(s.asked, v.name) {
			s.meant = append(s.meant, nearest(v.name, s.asked))
			s.d.fail(v.keyAt, fmt.Sprintf("unknown key %.80q in %s", v.name, s.name), suggest(v.name, s.asked))
		}
	}
}

// lacks reports, after close, whether all the keys are missing for a reason
// that no other error has given.
func (s *section) lacks(keys ...string) bool {
	return !s.broken && !slices.ContainsFunc(keys, func(key string) bool {
		return s.peek(key).given() || slices.Contains(s.meant, key)
	})
}
