package policies

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
)

const maxCheckBodyBytes = 128 << 10

// Checks is a file of questions that is kept beside a policy.
type Checks struct {
	Policy []string // sources for Load; empty if the file names none
	// Rules and Servers add to the policy's tool_policy.
	Rules   []RuleFile
	Servers []Server

	Tests, SandboxTests []Check
}

// Extend returns a copy of the policy with the file's own rules and servers.
func (c *Checks) Extend(p *Policy) (*Policy, error) {
	l := layer{Policy: *p}
	more := layer{}
	l.ToolPolicy.Rules = slices.Clip(p.ToolPolicy.Rules)
	l.ToolPolicy.Servers = slices.Clip(p.ToolPolicy.Servers)
	more.ToolPolicy = ToolPolicy{Rules: c.Rules, Servers: c.Servers}
	if problems := l.addToolPolicy(&more); problems != nil {
		return nil, problems
	}
	return &l.Policy, nil
}

// Check is a question, and the decision that its author expects.
type Check struct {
	Question
	Name   string
	Expect string // empty if any decision will do
	Source string // "file:line"
}

// LoadChecks reads a file of checks, in YAML or JSON. Any error is a Problems.
func LoadChecks(file string) (*Checks, error) {
	data, err := readFile(file)
	if err != nil {
		problem := unreadable("./"+file, err)
		return nil, Problems{{File: file, Message: strings.Replace(problem.Message, "policy", "tests", 1)}}
	}
	return ParseChecks(file, data)
}

// ParseChecks is LoadChecks for a file that is already in memory.
func ParseChecks(file string, data []byte) (*Checks, error) {
	d := &decoder{file: file}
	checks := &Checks{}
	if root := d.parse(data); root != nil {
		checks.read(value{d: d, name: "the file", node: root, at: d.at(root), keyAt: d.at(root)}.section())
	} else {
		rewordForChecks(d.errors)
	}
	if len(d.errors) > 0 {
		return nil, d.errors.tidy()
	}
	return checks, nil
}

// rewordForChecks replaces the parser's advice where it suits only a policy.
func rewordForChecks(problems Problems) {
	for i := range problems {
		p := &problems[i]
		p.Message = strings.NewReplacer("no policy", "no tests", "a policy file", "a test file").Replace(p.Message)
		if strings.Contains(p.Hint, "--policy") || strings.Contains(p.Hint, "version") {
			p.Hint = ""
		}
	}
}

func (c *Checks) read(s *section) {
	if policy := s.get("policy").require(); policy.written() && len(policy.node.Content) == 0 {
		c.Policy = []string{checkedSource(policy)}
	} else {
		c.Policy = collect(policy, checkedSource)
	}
	for _, item := range s.get("tests").list() {
		c.Tests = append(c.Tests, readCheck(item.section()))
	}
	for _, item := range s.get("sandbox_tests").list() {
		c.SandboxTests = append(c.SandboxTests, readCheck(item.section()))
	}
	if rules := s.get("tools"); rules.written() && !isNull(rules.node) {
		c.Rules = []RuleFile{{Name: s.d.file + " (tools)", Text: rules.scalar(maxRulesBytes)}}
	}
	c.Servers = readServers(s.get("servers"))
	s.close()
	// A file that asks nothing would pass whatever the policy says.
	if s.lacks("tests", "sandbox_tests") {
		s.fail("the file holds no tests", `list them under "tests:"`)
	}
}

// checkedSource finds a policy from the test file, so that the tests mean the
// same from any directory.
func checkedSource(v value) string {
	source := v.text()
	if _, _, preset := presetText(source); preset || source == "" || filepath.IsAbs(source) {
		return source
	}
	// Not Join, which would turn the file "./strict" into the preset.
	dir, _ := filepath.Split(v.d.file)
	return dir + source
}

// readActor reads "user:NAME", or the name alone.
func readActor(v value) string {
	text := v.text()
	kind, name, hasKind := strings.Cut(text, ":")
	if !hasKind {
		return text
	}
	if !strings.EqualFold(kind, "user") || name == "" {
		v.fail(fmt.Sprintf("act cannot be %.80q", text), `write "user:NAME", for who started the run`)
	}
	return name
}

func readCheck(s *section) Check {
	before := len(s.d.errors)
	path := func(v value) string {
		return v.require().pathText(func(first string) bool { return first == workdirVariable })
	}
	c := Check{
		Name:   s.get("name").text(),
		Expect: s.get("expect").require().word("allow", "warn", "deny", "requires_approval"),
		Source: s.at.source(),
		Question: Question{
			Read:      path(s.get("read")),
			Write:     path(s.get("write")),
			Exec:      path(s.get("exec")),
			Binary:    path(s.get("binary")),
			Ancestors: collect(s.get("ancestors"), path),
			Host:      s.get("host").text(),
			Port:      uint16(s.get("port").number(1, math.MaxUint16)),
			Method:    s.get("method").text(),
			Path:      s.get("path").text(),
			Body:      s.get("body").scalar(maxCheckBodyBytes),
			Server:    s.get("server").text(),
			URL:       s.get("url").text(),
			Tool:      s.get("tool").text(),
			Args:      s.get("args").literal(),
			Phase:     s.get("phase").word("call", "list"),
			User:      readActor(s.get("act")),
		},
	}
	for _, word := range s.get("argv").list() {
		c.Argv = append(c.Argv, word.scalar(maxTextBytes))
	}
	s.close()
	if c.Host != "" {
		c.Port = cmp.Or(c.Port, 443)
		c.AnyBinary = c.Binary == ""
	}
	if err := c.Validate(); err != nil && len(s.d.errors) == before {
		s.fail(err.Error(), "")
	}
	return c
}
