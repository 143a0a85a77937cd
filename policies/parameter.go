package policies

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/internal/base/clientconfig"
	"github.com/sandboxd/sandboxd/internal/base/glob"
)

const maxParameterValues = 64

// Parameter is a blank in a preset. It is filled from the reference, else from
// the caller's variable or client configuration, else by its default.
type Parameter struct {
	Name     string `json:"name" yaml:"name"`
	Type     string `json:"type" yaml:"type"` // directory, program, host, port, url or repository
	Required bool   `json:"required" yaml:"required"`
	Env      string `json:"env,omitempty" yaml:"env"`
	Client   string `json:"client,omitempty" yaml:"client"`
	Default  string `json:"default,omitempty" yaml:"default"`
	// DefaultWith names a parameter that must have its default for this one's to
	// apply, so that choosing a mirror does not leave the public site open.
	DefaultWith string `json:"default_with,omitempty" yaml:"default_with"`
}

// filling is one value of a parameter: the text for each of its placeholders.
type filling map[string]string

// fillParameters turns a preset into an ordinary policy or fragment. It works on
// parsed values, so whatever a value holds stays text.
func (d *decoder) fillParameters(root *yaml.Node, reference string) Clients {
	var declared []Parameter
	about := childOf(root, "preset")
	list := removeKey(about, "parameters")
	if list != nil {
		_ = list.Decode(&declared) // our own text, which a test loads
	}
	removeKey(about, "kind")
	if childOf(root, "version") != nil {
		removeKey(root, "preset")
	}
	given := d.arguments(reference, declared)
	leftDefault := map[string]bool{}
	var uses []clientUse
	for _, p := range declared {
		found, err := p.find(given[p.Name])
		if p.takesDefault(found) && !leftDefault[p.DefaultWith] {
			found.Values = append(found.Values, p.Default)
		}
		leftDefault[p.Name] = p.Default != "" && !slices.ContainsFunc(found.Values, p.isDefault)
		if err == nil {
			err = p.apply(root, found, len(given[p.Name]) > 0)
		}
		if err != nil {
			d.fail(position{file: d.file}, fmt.Sprintf("parameter %s: %v", p.Name, err), fmt.Sprintf("write %s:%s=%s", d.file, p.Name, strings.ToUpper(p.Type)))
			fill(root, p, nil)
		}
		if p.Client != "" {
			uses = append(uses, clientUse{d.file, p.Name, found})
		}
	}
	// What is left of the entry would only draw warnings that mislead.
	endpoints := childOf(childOf(childOf(root, "network_policies"), d.file), "endpoints")
	if len(d.errors) > 0 || endpoints != nil && len(endpoints.Content) == 0 {
		removeKey(root, "network_policies")
	}
	return Clients{uses}
}

func (p Parameter) takesDefault(found clientconfig.Config) bool {
	if p.Default == "" || found.Public == clientconfig.Never {
		return false
	}
	return len(found.Values) == 0 || found.Public == clientconfig.Also
}

func (p Parameter) isDefault(text string) bool { return strings.TrimSuffix(text, "/") == p.Default }

// apply writes a parameter's values, and its client's variables, into a preset.
func (p Parameter) apply(root *yaml.Node, found clientconfig.Config, given bool) error {
	fillings, err := p.fillings(found.Values, given)
	if err != nil {
		return err
	}
	if p.Required && len(fillings) == 0 {
		return errors.New(strings.TrimSuffix("it is required, and "+found.Missing, ", and "))
	}
	fill(root, p, fillings)
	set := childOf(childOf(root, "environment"), "set")
	for _, setting := range found.Settings {
		removeKey(set, setting.Name)
		if setting.Value != "" {
			set.Content = append(set.Content, textNode(setting.Name), textNode(setting.Value))
		}
	}
	if set != nil && len(set.Content) == 0 {
		removeKey(root, "environment")
	}
	return nil
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// arguments reads the KEY=VALUE,... of a reference. A key may be repeated.
func (d *decoder) arguments(reference string, declared []Parameter) map[string][]string {
	var names []string
	for _, p := range declared {
		names = append(names, p.Name)
	}
	given := map[string][]string{}
	_, arguments, _ := strings.Cut(reference, ":")
	for argument := range strings.FieldsFuncSeq(arguments, func(c rune) bool { return c == ',' }) {
		name, text, _ := strings.Cut(argument, "=")
		name = strings.TrimSpace(name)
		if slices.Contains(names, name) && text != "" {
			given[name] = union(given[name], text)
			continue
		}
		// What comes before an @ may be a password.
		d.fail(position{file: d.file}, fmt.Sprintf("%.80q is not NAME=VALUE for a parameter of this preset", argument[strings.LastIndex(argument, "@")+1:]),
			"its parameters are: "+cmp.Or(strings.Join(names, ", "), "none"))
	}
	return given
}

// find returns the values that the user chose.
func (p Parameter) find(given []string) (clientconfig.Config, error) {
	switch {
	case len(given) > 0:
		return clientconfig.Config{Values: given, Settings: p.settingsFor(given)}, nil
	case p.Client == "sandboxd":
		self, err := os.Executable()
		return clientconfig.Config{Values: []string{self}}, err
	case p.Client != "":
		return clientconfig.Read(p.Client)
	case os.Getenv(p.Env) != "":
		return clientconfig.Config{Values: []string{os.Getenv(p.Env)}}, nil
	}
	return clientconfig.Config{}, nil
}

// settingsFor steers the client to servers that the reference names. It keeps
// the user's settings that hold private names back from them. None grants anything.
func (p Parameter) settingsFor(given []string) []clientconfig.Setting {
	config, _ := clientconfig.Read(p.Client) // naming a server is the way round a file that cannot be read
	private := slices.DeleteFunc(config.Settings, func(s clientconfig.Setting) bool { return !s.Private })
	if p.isDefault(given[0]) {
		return private // a client refuses to be its own mirror
	}
	return append(private, clientconfig.Named(p.Client, given)...)
}

func (p Parameter) fillings(texts []string, given bool) (all []filling, err error) {
	if len(texts) > maxParameterValues {
		return nil, fmt.Errorf("it has more than %d values", maxParameterValues)
	}
	var whole []string
	for _, text := range texts {
		f, err := p.parse(text)
		if err != nil && p.Type == "directory" && !given {
			continue // a toolchain that this host lacks
		} else if err != nil {
			return nil, err
		}
		all = append(all, f)
		whole = append(whole, f[""])
	}
	for _, f := range all {
		f[".all"] = strings.Join(whole, ",")
	}
	return all, nil
}

func (p Parameter) parse(text string) (filling, error) {
	// A placeholder in a value would be filled by the next parameter.
	if len(text) > maxTextBytes || strings.Contains(strings.TrimPrefix(text, workdirVariable+"/"), "${") {
		return nil, fmt.Errorf("a value has at most %d bytes, and no ${...}", maxTextBytes)
	}
	want := ""
	switch p.Type {
	case "url":
		return parseURL(text, text == p.Default)
	case "host":
		if _, err := glob.CanonicalHost(text); err != nil {
			want = "one host name or address, with no scheme or port"
		}
	case "port":
		if _, ok := parsePortRange(text); !ok {
			want = "a port from 1 to 65535, or a range such as 8000-8100"
		}
	case "repository":
		const plain = "abcdefghijklmnopqrstuvwxyz0123456789._-*/"
		text = strings.TrimSuffix(text, ".git")
		if strings.Trim(strings.ToLower(text), plain) != "" || !strings.Contains(text, "/") || path.Clean("/"+text) != "/"+text {
			want = "OWNER/NAME"
		}
	case "program":
		if !(Path{Text: text}).Anchored() {
			want = "an absolute path"
		}
	default:
		home, _ := os.UserHomeDir()
		// A variable that is set to the root, as prefixes often are, must not grant it.
		if dir := (Path{Text: text}).Expand("", home); dir == "" || dir == "/" {
			want = "an absolute path other than /"
		} else {
			text = dir
		}
	}
	if want != "" {
		return nil, fmt.Errorf("%.80q is not %s", text, want)
	}
	return filling{"": text}, nil
}

// parseURL drops any user and password, and its errors do not quote them.
func parseURL(text string, mayBeWildcard bool) (filling, error) {
	u, err := url.Parse(text)
	if err != nil || !isHTTP(u) || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("a value is not an http:// or https:// URL without a query")
	}
	if _, err := glob.CanonicalHost(u.Hostname()); err != nil && !mayBeWildcard {
		return nil, fmt.Errorf("host %.80q is not valid: %w", u.Hostname(), err)
	}
	u.User = nil
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	f := filling{"": u.String(), ".host": u.Hostname(),
		".port": cmp.Or(u.Port(), port), ".path": glob.Escape(strings.TrimSuffix(u.EscapedPath(), "/"))}
	_, err = Parameter{Type: "port"}.parse(f[".port"])
	return f, err
}

// fill replaces a parameter's placeholders beneath n. A list item that holds one
// is repeated for each value, and a key takes the first. With no value, both go.
func fill(n *yaml.Node, p Parameter, fillings []filling) {
	var kept []*yaml.Node
	if n.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(n.Content, 2) {
			if v := pair[1]; v.Kind != yaml.ScalarNode {
				fill(v, p, fillings)
			} else if p.mentionedIn(v) && (len(fillings) == 0 || !p.substitute(v, fillings[0])) {
				continue
			}
			kept = append(kept, pair...)
		}
		n.Content = kept
		return
	}
	for _, item := range n.Content {
		// The rules of one endpoint are repeated, and not the endpoint.
		host := childOf(item, "host")
		fixedEndpoint := host != nil && !p.mentionedIn(host) && !p.mentionedIn(childOf(item, "port"))
		if fixedEndpoint || !p.mentionedIn(item) {
			fill(item, p, fillings)
			kept = append(kept, item)
			continue
		}
		for _, f := range fillings {
			if c := copyNode(item); p.substitute(c, f) && !slices.ContainsFunc(kept, func(k *yaml.Node) bool { return sameNode(k, c) }) {
				kept = append(kept, c)
			}
		}
	}
	n.Content = kept
}

func (p Parameter) mentionedIn(n *yaml.Node) bool {
	return strings.Contains(n.Value, "${"+p.Name+"}") || strings.Contains(n.Value, "${"+p.Name+".") || slices.ContainsFunc(n.Content, p.mentionedIn)
}

// substitute reports false if that leaves a value empty.
func (p Parameter) substitute(n *yaml.Node, f filling) bool {
	if n.Kind != yaml.ScalarNode || !p.mentionedIn(n) {
		return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !p.substitute(child, f) })
	}
	n.Style = 0
	if p.Type == "port" && !strings.Contains(f[""], "-") || n.Value == "${"+p.Name+".port}" {
		n.Tag = "!!int"
	}
	for part, text := range f {
		n.Value = strings.ReplaceAll(n.Value, "${"+p.Name+part+"}", text)
	}
	return n.Value != ""
}

// copyNode returns a deep copy, with aliases written out.
func copyNode(n *yaml.Node) *yaml.Node {
	c := *followAlias(n)
	c.HeadComment = n.HeadComment
	c.LineComment = n.LineComment
	c.FootComment = n.FootComment
	c.Anchor = ""
	c.Content = slices.Clone(c.Content)
	for i, child := range c.Content {
		c.Content[i] = copyNode(child)
	}
	return &c
}

func sameNode(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameNode)
}
