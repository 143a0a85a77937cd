package check

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func (c *Checker) checkProgram(q policies.Question) (records.Answer, error) {
	files, err := c.files()
	if err != nil {
		return records.Answer{}, err
	}
	g, err := c.gate()
	if err != nil {
		return records.Answer{}, err
	}
	if q.Argv == nil {
		q.Argv = []string{q.Exec}
	}
	return files.checkStart(g, policies.Path{Text: q.Exec}.ExpandStart(c.plan.Host.Workdir, c.plan.Host.Home), q.Argv), nil
}

// checkNamedTool follows the answer for a call with that for its program, in
// the narrowed sandbox.
func (c *Checker) checkNamedTool(answer records.Answer, call *sandbox.Call) (records.Answer, error) {
	if answer.Decision == records.Deny {
		return answer, nil
	}
	config := c.config
	config.Call = call
	narrowed, err := compileFiles(config)
	if err != nil {
		return records.Answer{}, err
	}
	p := narrowed.Plan
	// A program that this host lacks says nothing about the policy.
	if program, err := p.FindProgram(narrowed.Call.Argv, p.Environment("", "")["PATH"], p.Host.Workdir); err == nil {
		answer = stricter(narrowed.checkStart(narrowed.Gate, program, narrowed.Call.Argv), answer)
	}
	return answer, nil
}

// checkStart judges a command and each of its interpreters, as a run would.
func (f *fileSide) checkStart(g *gate.Gate, name string, words []string) (answer records.Answer) {
	for depth := range argv.MaxInterpreters + 1 {
		path := fsrules.Resolve(plan.Absolute(f.Plan.Host.Workdir, name))
		next := f.check(fsrules.Exec, path)
		v := g.Judge(gate.Attempt{Action: toolrules.Action{Kind: toolrules.Exec, Binary: path, Argv: words}, Nested: depth > 0 || f.Call.Tool != ""})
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
