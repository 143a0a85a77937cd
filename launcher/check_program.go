package launcher

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func (c *Checker) checkProgram(q policies.Question) (Answer, error) {
	rules, err := c.files()
	if err != nil {
		return Answer{}, err
	}
	g, err := c.gate()
	if err != nil {
		return Answer{}, err
	}
	if q.Argv == nil {
		q.Argv = []string{q.Exec}
	}
	return c.plan.checkStart(rules, g, policies.Path{Text: q.Exec}.ExpandStart(c.plan.host.Workdir, c.plan.host.Home), q.Argv), nil
}

// checkNamedTool follows the answer for a call with that for its program, in
// the narrowed sandbox.
func (c *Checker) checkNamedTool(answer Answer, call *Call) (Answer, error) {
	if answer.Decision == records.Deny {
		return answer, nil
	}
	spec := *c.plan.spec
	spec.Call = call
	p, err := newPlan(&spec)
	if err != nil {
		return Answer{}, err
	}
	rules, err := p.compileFiles()
	if err != nil {
		return Answer{}, err
	}
	// A program that this host lacks says nothing about the policy.
	if command, err := p.findCommand(p.environment(&scratch.Run{})); err == nil {
		answer = stricter(p.checkStart(rules, p.gate, command, spec.Argv), answer)
	}
	return answer, nil
}

// checkStart judges a command and each of its interpreters, as a run would.
func (p *plan) checkStart(rules *fsrules.Rules, g *gate.Gate, name string, words []string) (answer Answer) {
	for depth := range argv.MaxInterpreters + 1 {
		path := fsrules.Resolve(p.absolute(name))
		next := p.checkFile(rules, fsrules.Exec, path)
		v := g.Judge(gate.Attempt{Action: toolrules.Action{Kind: toolrules.Exec, Binary: path, Argv: words}, Nested: depth > 0 || p.spec.Call != nil})
		if v.Decision != records.Allow || len(v.Policies) > 0 {
			next = stricter(next, answerOf(v, next.Target))
		}
		if depth == 0 {
			answer = next
		} else {
			answer = stricter(next, answer)
		}
		shebang := shebangOf(path)
		if shebang == nil || answer.Decision == records.Deny {
			break
		}
		name, words = shebang[0], argv.ForInterpreter(shebang, name, words)
	}
	return answer
}

func shebangOf(path string) []string {
	// Opening a device can have effects.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	head := make([]byte, argv.ScriptHeadBytes)
	n, _ := f.Read(head)
	return argv.Shebang(head[:n])
}
