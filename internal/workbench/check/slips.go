package check

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/spelling"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// findSlip returns an error if a check meets its expectation through a mistyped
// name. What a policy has never heard of is denied, so such a check would pass
// whatever the policy says of the thing that its author meant.
func (c *Checker) findSlip(check policies.Check, answer records.Answer) error {
	if check.Expect != string(answer.Decision) {
		return nil
	}
	if err := c.unknownServer(check.Server); err != nil {
		return err
	}
	if answer.Decision != records.Deny {
		return c.misspeltName(check.Question, answer)
	}
	if check.URL != "" && strings.HasPrefix(answer.Reason, foreignURL) {
		return fmt.Errorf("no rule is tested: %s Correct it, or test the connection with host", answer.Reason)
	}
	for _, program := range append([]string{check.Exec, check.Binary}, check.Ancestors...) {
		if err := c.bareProgram(program); err != nil {
			return err
		}
	}
	return c.misspeltName(check.Question, answer)
}

func (c *Checker) unknownServer(name string) error {
	if name == "" {
		return nil
	}
	g, err := c.gate()
	if err != nil {
		return err
	}
	known, _ := g.Named()
	for _, server := range c.plan.Policy.ToolPolicy.Servers {
		known = append(known, server.Name)
	}
	// If nothing names a server, its name cannot have decided.
	if len(known) == 0 || slices.Contains(known, name) {
		return nil
	}
	slices.Sort(known)
	return fmt.Errorf("no server is called %.200q (write one of %.200q, or list it under servers in this file)", name, slices.Compact(known))
}

// bareProgram refuses "rm", which a check takes for a file in the workdir.
func (c *Checker) bareProgram(name string) error {
	if name == "" || strings.Contains(name, "/") {
		return nil
	}
	if _, err := os.Lstat(c.resolve(name)); err == nil {
		return nil
	}
	return fmt.Errorf("the workdir has no program %.200q, and PATH is not searched (write its path, as in %.200q)", name, "/usr/bin/"+name)
}

// respelling is a question with one name corrected.
type respelling struct {
	policies.Question
	what, written, meant string
}

// misspeltName reports a name that is one slip away from a name with another answer.
func (c *Checker) misspeltName(q policies.Question, answer records.Answer) error {
	respellings, err := c.respellings(q)
	if err != nil {
		return err
	}
	for _, r := range respellings {
		other, err := c.Check(r.Question)
		if err == nil && other.Decision != answer.Decision {
			return fmt.Errorf("this passes only because nothing knows the %s %.200q (did you mean %q?)", r.what, r.written, r.meant)
		}
	}
	return nil
}

func (c *Checker) respellings(q policies.Question) (all []respelling, err error) {
	if meant := spelling.Method(strings.ToUpper(q.Method)); meant != "" {
		r := respelling{q, "method", q.Method, meant}
		r.Method = meant
		all = append(all, r)
	}
	// A bare connection to a lookalike host is a fair thing to test.
	if meant := spelling.Meant(strings.ToLower(q.Host), c.listedHosts()); meant != "" && q.Method != "" {
		r := respelling{q, "host", q.Host, meant}
		r.Host = meant
		all = append(all, r)
	}
	if q.Tool == "" {
		return all, nil
	}
	tools, err := c.knownTools(q.Server)
	if meant := spelling.Meant(q.Tool, tools); meant != "" {
		r := respelling{q, "tool", q.Tool, meant}
		r.Tool = meant
		all = append(all, r)
	}
	return append(all, c.respeltArguments(q)...), err
}

func (c *Checker) listedHosts() (hosts []string) {
	for _, entry := range c.plan.Policy.Network {
		for _, endpoint := range entry.Endpoints {
			hosts = append(hosts, endpoint.Host)
		}
	}
	return hosts
}

// knownTools returns the policy's named tools or, for a server, those that the rules name.
func (c *Checker) knownTools(server string) (names []string, err error) {
	if server == "" {
		for _, tool := range c.plan.Policy.Tools {
			names = append(names, tool.Name)
		}
		return names, nil
	}
	g, err := c.gate()
	if err != nil {
		return nil, err
	}
	_, names = g.Named()
	return names, nil
}

func (c *Checker) respeltArguments(q policies.Question) (all []respelling) {
	tool := c.plan.Policy.Tool(q.Tool)
	given, err := toolargs.Parse([]byte(q.Args))
	if tool == nil || q.Server != "" || err != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if meant := spelling.Meant(name, slices.Sorted(maps.Keys(tool.Args))); meant != "" {
			r := respelling{q, "argument", name, meant}
			r.Args = policies.Literal(strings.Replace(string(q.Args), `"`+name+`":`, `"`+meant+`":`, 1))
			all = append(all, r)
		}
	}
	return all
}
