package policies

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ToolPolicy decides whether an action should happen at all.
type ToolPolicy struct {
	Agent string `json:"agent,omitempty" yaml:"agent,omitempty"`
	// Rules is empty if no permit is needed.
	Rules              []RuleFile   `json:"rules,omitempty" yaml:"rules,omitempty"`
	Guardrails         []RuleFile   `json:"guardrails,omitempty" yaml:"guardrails,omitempty"`
	Servers            []Server     `json:"servers,omitempty" yaml:"servers,omitempty"`
	DeniedCapabilities []Capability `json:"denied_capabilities,omitempty" yaml:"denied_capabilities,omitempty,flow"`
}

// RuleFile is Cedar text. This package reads it and does not parse it.
type RuleFile struct {
	Name string `json:"name" yaml:"name"`
	Text string `json:"text" yaml:"text"`
}

// MarshalYAML quotes the text, so that it reads back the same.
func (f RuleFile) MarshalYAML() (any, error) {
	return map[string]quoted{"name": quoted(f.Name), "text": quoted(f.Text)}, nil
}

// Server is a host whose requests Cedar rules judge. Listing it grants nothing.
type Server struct {
	Name string `json:"name" yaml:"name"`
	Kind string `json:"kind" yaml:"kind"` // "http" or "mcp"
	// URL is empty for an MCP server on stdio.
	URL string `json:"url,omitempty" yaml:"url,omitempty"`

	Endpoint Endpoint `json:"-" yaml:"-"` // the URL's host, port and literal path
}

// Gated reports whether the policy has anything to say before a command runs.
func (p *Policy) Gated() bool {
	t := &p.ToolPolicy
	return len(p.Tools)+len(t.Rules)+len(t.Guardrails)+len(t.Servers)+len(t.DeniedCapabilities)+len(p.Approvals.Classifier) > 0 ||
		cmp.Or(p.Approvals.Mode, AskRules) != AskRules
}

func (l *layer) readToolPolicy(s *section) {
	l.ToolPolicy = ToolPolicy{
		Agent:              s.get("agent").require().text(),
		Rules:              l.readRuleFiles(s.get("rules").require(), maxRulesBytes),
		Guardrails:         l.readRuleFiles(s.get("guardrails"), MaxGuardrailBytes),
		Servers:            readServers(s.get("servers")),
		DeniedCapabilities: readCapabilities(s.get("denied_capabilities")),
	}
	// Removing the last file must not allow everything.
	if rules := s.peek("rules"); rules.written() && l.ToolPolicy.Rules == nil {
		l.ToolPolicy.Rules = []RuleFile{{Name: rules.at.source()}}
	}
	s.close()
}

// readRuleFiles reads a path, a {name, text} map, or a list of those.
func (l *layer) readRuleFiles(v value, limit int) (all []RuleFile) {
	items := []value{v}
	if v.blank() || v.isList() {
		items = v.list()
	}
	for _, item := range items {
		if item.isMap() {
			s := item.section()
			all = append(all, RuleFile{cmp.Or(s.get("name").text(), item.at.source()), s.get("text").scalar(limit)})
			s.close()
			continue
		}
		name := item.text()
		home, _ := os.UserHomeDir()
		dir, _ := filepath.Abs(filepath.Dir(v.d.file))
		name = Path{Text: name}.Expand(dir, home)
		if name == "" {
			continue
		}
		file, err := v.d.readRuleFile(name, limit)
		if err != nil {
			item.fail(err.Error(), "")
		}
		all = append(all, file)
		l.Files = append(l.Files, name)
	}
	return all
}

func (d *decoder) readRuleFile(name string, limit int) (RuleFile, error) {
	if d.rules == nil {
		return readRuleFile(name, limit, 0)
	}
	text, err := d.rules(name)
	if len(text) > limit {
		err = fmt.Errorf("%q is larger than %d KiB", name, limit>>10)
	}
	return RuleFile{name, text}, err
}

func readRuleFile(name string, limit, flags int) (RuleFile, error) {
	data, err := readRegular(name, limit, flags)
	if errors.As(err, new(*fs.PathError)) {
		err = fmt.Errorf("cannot read the rules: %w", err)
	}
	return RuleFile{name, toUTF8(data)}, err
}

// WithGuardrails returns a copy of the policy with the *.cedar files of dir
// among its guardrails, or the policy itself if there is no such directory.
// Unless the directory is trusted, a link in it is refused: an error would
// quote the file that it leads to.
func (p *Policy) WithGuardrails(dir string, trusted bool) (*Policy, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return p, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the guardrails: %w", err)
	}
	flags := syscall.O_NOFOLLOW
	if trusted {
		flags = 0
	}
	with := *p
	with.Files = append(slices.Clip(p.Files), dir)
	for _, entry := range entries {
		switch name := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."): // an editor's, or Kubernetes' own
		case !strings.EqualFold(filepath.Ext(name), ".cedar"):
			with.Warnings = append(slices.Clip(with.Warnings), Problem{File: name, Message: "this is not read as a guardrail", Hint: "end its name in .cedar"})
		case len(with.ToolPolicy.Guardrails) == MaxGuardrails:
			return nil, fmt.Errorf("%s: there are more than %d guardrail files", dir, MaxGuardrails)
		default:
			file, err := readRuleFile(name, MaxGuardrailBytes, flags)
			if err != nil {
				return nil, err
			}
			with.ToolPolicy.Guardrails = union(slices.Clip(with.ToolPolicy.Guardrails), file)
			with.Files = append(with.Files, name)
		}
	}
	return &with, nil
}

func readServers(v value) (all []Server) {
	for _, item := range v.list() {
		s := item.section()
		address := s.get("url")
		server := Server{Name: s.get("name").text(), Kind: cmp.Or(s.get("kind").foldedWord("http", "mcp"), "http"), URL: address.text()}
		s.close()
		if s.lacks("name") || server.Kind == "http" && s.lacks("url") {
			item.fail("a server needs a name and a url", `write {name: github, kind: http, url: "https://api.github.com"}`)
		}
		server.Endpoint = Endpoint{Source: item.at.source(), at: item.at}
		if server.URL != "" {
			u, port, err := ParseURL(server.URL)
			if err != nil || u.User != nil || u.RawQuery+u.Fragment != "" {
				// Not quoted, as it could hold a password.
				address.fail("url must be http:// or https://, a host, and at most a port and a path", "")
				continue
			}
			e := &server.Endpoint
			e.Host = checkHost(address, u.Hostname())
			e.Ports = []uint16{port}
			e.Path = strings.TrimSuffix(u.EscapedPath(), "/")
		}
		all = append(all, server)
	}
	return all
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// ParseURL parses an http or https URL, and finds its port.
func ParseURL(text string) (*url.URL, uint16, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !isHTTP(u) {
		return nil, 0, errors.New("a URL starts with http:// or https:// and a host")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return nil, 0, errors.New("a URL's port is from 1 to 65535")
	}
	return u, uint16(port), nil
}

func (l *layer) addToolPolicy(more *layer) (problems Problems) {
	for _, t := range more.Tools {
		if l.Tool(t.Name) != nil {
			problems = append(problems, t.at.problem(fmt.Sprintf("tool %s is already defined in an earlier policy", t.Name), "define it in one file only"))
		}
		l.Tools = append(l.Tools, t)
	}
	t := &l.ToolPolicy
	next := more.ToolPolicy
	problems = append(problems, agree("agent", &t.Agent, next.Agent, more.at)...)
	t.Rules = union(t.Rules, next.Rules...)
	t.Guardrails = union(t.Guardrails, next.Guardrails...)
	t.DeniedCapabilities = union(t.DeniedCapabilities, next.DeniedCapabilities...)
	for _, s := range next.Servers {
		i := slices.IndexFunc(t.Servers, func(known Server) bool { return known.Name == s.Name || s.URL != "" && known.URL == s.URL })
		if i < 0 {
			t.Servers = append(t.Servers, s)
		} else if known := t.Servers[i]; known.Name != s.Name || known.Kind != s.Kind || known.URL != s.URL {
			problems = append(problems, s.Endpoint.at.problem(fmt.Sprintf("the server at %s has the same name or url", known.Endpoint.Source), ""))
		}
	}
	size := 0
	for _, file := range t.Rules {
		size += len(file.Text)
	}
	if size > maxRulesBytes || len(t.Guardrails) > MaxGuardrails {
		problems = append(problems, more.at.problem(fmt.Sprintf("the policy has more than %d KiB of rules or %d guardrail files", maxRulesBytes>>10, MaxGuardrails), ""))
	}

	return append(problems, l.addApprovals(more)...)
}

// Agent returns the principal's name: tool_policy.agent, or else that of the last file.
func (p *Policy) Agent() string {
	_, name := filepath.Split(p.file)
	return cmp.Or(p.ToolPolicy.Agent, strings.TrimSuffix(name, filepath.Ext(name)), "agent")
}
