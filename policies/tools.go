package policies

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/argv"
)

// Capability is something that a named tool says it needs.
type Capability string

// The capabilities. Each write includes its read.
const (
	FilesystemRead  Capability = "filesystem_read"
	FilesystemWrite Capability = "filesystem_write"
	NetworkRead     Capability = "network_read"
	NetworkWrite    Capability = "network_write"
	Shell           Capability = "shell"
)

// Tool is a command that can be called by name.
type Tool struct {
	Name         string               `json:"-"`
	Description  string               `json:"description,omitempty"`
	Argv         []string             `json:"argv"` // with {name} for each argument
	Args         map[string]*Argument `json:"args,omitempty"`
	Capabilities []Capability         `json:"capabilities,omitempty"`
	Rate         Rate                 `json:"rate,omitempty"`
	Source       string               `json:"-"` // "file:line"

	at position
}

// MarshalYAML goes by way of JSON, as yaml.v3 writes some text in a form that reads back differently.
func (t Tool) MarshalYAML() (any, error) {
	text, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	return Literal(text).MarshalYAML()
}

// Can reports whether the tool declares a capability, or the write that includes it.
func (t *Tool) Can(c Capability) bool {
	return slices.Contains(t.Capabilities, c) || slices.Contains(t.Capabilities, Capability(strings.Replace(string(c), "_read", "_write", 1)))
}

// Argument is the JSON Schema of one argument. It is required unless it has a default.
type Argument struct {
	Type        string    `json:"type"`
	Title       string    `json:"title,omitempty"`
	Description string    `json:"description,omitempty"`
	Default     Literal   `json:"default,omitempty"`
	Const       Literal   `json:"const,omitempty"`
	Enum        []Literal `json:"enum,omitempty"`

	Minimum          Literal `json:"minimum,omitempty"`
	Maximum          Literal `json:"maximum,omitempty"`
	ExclusiveMinimum Literal `json:"exclusiveMinimum,omitempty"`
	ExclusiveMaximum Literal `json:"exclusiveMaximum,omitempty"`
	MultipleOf       Literal `json:"multipleOf,omitempty"`

	MinLength Literal `json:"minLength,omitempty"`
	MaxLength Literal `json:"maxLength,omitempty"`
	Pattern   string  `json:"pattern,omitempty"`
	// Format is "path" for a value that must resolve beneath one of Roots, by default the workdir.
	Format string   `json:"format,omitempty"`
	Roots  []string `json:"roots,omitempty"`

	Items       *Argument `json:"items,omitempty"`
	MinItems    Literal   `json:"minItems,omitempty"`
	MaxItems    Literal   `json:"maxItems,omitempty"`
	UniqueItems bool      `json:"uniqueItems,omitempty"`
}

// Tool returns the named tool, or nil.
func (p *Policy) Tool(name string) *Tool {
	if i := slices.IndexFunc(p.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return &p.Tools[i]
	}
	return nil
}

// Narrowed returns a copy of the policy that grants no more than t declares.
// The file rules narrow themselves by Within, as they must still know which
// trees other calls can write to.
func (p *Policy) Narrowed(t *Tool) *Policy {
	n := *p
	n.Within = t
	if !t.Can(NetworkWrite) {
		n.Sockets = Sockets{} // nothing could tell a read from a write on these
	}
	if !t.Can(NetworkRead) {
		n.Network = nil
		n.Credentials = nil
	}
	n.Exec.NoShell = n.Exec.NoShell || !t.Can(Shell)
	return &n
}

// ReadsOnly reports whether an HTTP method counts as a read.
func ReadsOnly(method string) bool { return method == "GET" || method == "HEAD" || method == "OPTIONS" }

func isToolName(name string) bool {
	const longest = 128 // MCP's limit
	return len(name) <= longest && isVariableName("_"+strings.NewReplacer("-", "", ".", "").Replace(name)) && name[0] != '-'
}

func readCapabilities(v value) []Capability {
	return collect(v, func(item value) Capability {
		return Capability(item.word(string(FilesystemRead), string(FilesystemWrite), string(NetworkRead), string(NetworkWrite), string(Shell)))
	})
}

func readTools(v value) (all []Tool) {
	for _, item := range v.pairs() {
		if !isToolName(item.name) {
			v.d.fail(item.keyAt, fmt.Sprintf("%.80q cannot name a tool", item.name), "use up to 128 letters, digits and _.-")
		}
		s := item.section()
		t := Tool{Name: item.name, Description: s.get("description").scalar(maxTextBytes),
			Capabilities: readCapabilities(s.get("capabilities")), Rate: readRate(s.get("rate")), Source: item.keyAt.source(), at: item.keyAt}
		for _, arg := range s.get("args").pairs() {
			if !isVariableName(arg.name) {
				v.d.fail(arg.keyAt, fmt.Sprintf("%.80q cannot name an argument", arg.name), "use letters, digits and _")
			}
			if t.Args == nil {
				t.Args = map[string]*Argument{}
			}
			t.Args[arg.name] = readArgument(arg, "string", "integer", "number", "boolean", "array")
		}
		template := s.get("argv")
		s.close()
		if s.lacks("argv") {
			item.fail("tool "+t.Name+" needs argv", `write argv: [/usr/bin/cat, "--", "{file}"]`)
		}
		t.readArgv(template)
		all = append(all, t)
	}
	return all
}

// readArgument asks only for the keywords of the type, so that one which would
// constrain nothing is an error.
func readArgument(v value, types ...string) *Argument {
	s := v.section()
	a := &Argument{Type: s.get("type").word(types...), Title: s.get("title").text(), Description: s.get("description").scalar(maxTextBytes),
		Default: s.get("default").literal(), Const: s.get("const").literal(), Enum: s.get("enum").literals()}
	if enum := s.peek("enum"); enum.written() && a.Enum == nil {
		enum.fail("enum is empty", "list the values, or remove it")
	}
	switch a.Type {
	case "string":
		pattern := s.get("pattern")
		roots := s.get("roots")
		a.MinLength = count(s.get("minLength"))
		a.MaxLength = count(s.get("maxLength"))
		a.Pattern = pattern.scalar(maxTextBytes)
		a.Format = s.get("format").word("path")
		a.Roots = texts(paths(roots.require(), fixedPath(plainPath)))
		if _, err := regexp.Compile(a.Pattern); err != nil {
			pattern.fail(fmt.Sprintf("pattern is not valid: %.200q", err), "")
		}
		if roots.written() && (a.Format == "" || a.Roots == nil) {
			roots.fail("roots needs format: path, and at least one directory", "")
		}
	case "integer", "number":
		a.Minimum = bound(s.get("minimum"))
		a.Maximum = bound(s.get("maximum"))
		a.MultipleOf = bound(s.get("multipleOf"))
		a.ExclusiveMinimum = bound(s.get("exclusiveMinimum"))
		a.ExclusiveMaximum = bound(s.get("exclusiveMaximum"))
		if step, err := strconv.ParseFloat(string(a.MultipleOf), 64); err == nil && step <= 0 {
			s.peek("multipleOf").fail("multipleOf must be above 0", "")
		}
	case "array":
		a.MinItems = count(s.get("minItems"))
		a.MaxItems = count(s.get("maxItems"))
		a.UniqueItems = s.get("uniqueItems").flag()
		a.Items = readArgument(s.get("items"), types[:len(types)-1]...)
	case "":
		if s.lacks("type") {
			v.fail(v.name+" needs a type", "write {type: string}")
		}
		return a
	}
	s.close()
	return a
}

func count(v value) Literal {
	v.require().number(0, math.MaxInt32)
	return v.literal()
}

func bound(v value) Literal {
	if v.written() && v.node.Tag != "!!int" && v.node.Tag != "!!float" {
		v.failType("a number", "")
	}
	return v.literal()
}

func (t *Tool) readArgv(v value) {
	unused := maps.Clone(t.Args)
	for _, item := range v.list() {
		if item.isMap() {
			item.fail("an item of argv is a map", `put quotes around it, as in "{name}"`)
			continue
		}
		word := item.scalar(maxTextBytes)
		parts := argv.Split(word)
		for i, part := range parts {
			delete(unused, part.Name)
			if part.Name != "" {
				if message, hint := t.checkBlank(parts, i); message != "" {
					item.fail("{"+part.Name+"} "+message, hint)
				}
			}
		}
		t.Argv = append(t.Argv, word)
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		v.fail(fmt.Sprintf("argv does not use the argument %s", name), `add "{`+name+`}"`)
	}
}

// holdsWholePath reports whether the i'th part ends its word, and follows
// nothing but an option or a "name=".
func holdsWholePath(parts []argv.Part, i int) bool {
	if i < len(parts)-1 {
		return false
	}
	return i == 0 || strings.HasPrefix(parts[0].Text, "-") || strings.HasSuffix(parts[i-1].Text, "=")
}

// checkBlank says what is wrong with the i'th part of the word that follows t.Argv.
func (t *Tool) checkBlank(parts []argv.Part, i int) (message, hint string) {
	a := t.Args[parts[i].Name]
	alone := len(parts) == 1
	switch {
	case a == nil:
		return "is not among args", "declare it, or write {{" + parts[i].Name + "}} for the text itself"
	case len(t.Argv) == 0:
		return "would choose the program", "name the program, and make a tool for each"
	case argv.NextIsScript(t.Argv) && (!alone || !t.Can(Shell)):
		return "would be read by a shell", `pass it after the script, as in [sh, -c, 'cat "$1"', sh, "{` + parts[i].Name + `}"]`
	case i == 1 && (parts[0].Text == "-" || parts[0].Text == "--") && a.Enum == nil:
		return "would choose an option", "list the options in an enum"
	case a.Type == "array" && !alone:
		return "is a list, so it must be a whole item of argv", ""
	case a.Format == "path" && !holdsWholePath(parts, i):
		return "becomes an absolute path, so it cannot be part of another", "give the directory as roots"
	}
	return "", ""
}
