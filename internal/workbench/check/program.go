package check

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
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
	return files.checkStart(g, c.expand(q.Exec), q.Argv), nil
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
		answer = stricter(narrowed.checkStart(c.asActor(narrowed.Gate), program, narrowed.Call.Argv), answer)
	}
	return answer, nil
}

// checkStart judges a command, each of its interpreters and its loader, as a run would.
func (f *fileSide) checkStart(g *gate.Gate, name string, words []string) records.Answer {
	var answer records.Answer
	for depth := range argv.MaxInterpreters + 1 {
		program := f.find(fsrules.Exec, name)
		next := f.checkOneProgram(g, program, words, depth > 0)
		if depth == 0 {
			answer = next
		} else {
			answer = stricter(next, answer)
		}
		if answer.Decision == records.Deny {
			break
		}
		head := headOf(program.path)
		interpreter, isScript := fsrules.ParseInterpreter(head)
		if !isScript {
			return f.withLoader(answer, interpreter)
		}
		words = argv.ForInterpreter(argv.Shebang(head), name, words)
		name = interpreter
	}
	return answer
}

func (f *fileSide) checkOneProgram(g *gate.Gate, program subject, words []string, isInterpreter bool) records.Answer {
	answer := f.answer(fsrules.Exec, f.decide(fsrules.Exec, program))
	action := toolrules.Action{Kind: toolrules.Exec, Binary: program.path, Argv: words}
	v := g.Judge(gate.Attempt{Action: action, Nested: isInterpreter || f.Call.Tool != ""})
	if v.Decision == records.Allow && len(v.Policies) == 0 {
		return answer
	}
	return stricter(answer, answerOf(v, answer.Target))
}

// withLoader refuses a program whose loader is not granted. A static one has none.
func (f *fileSide) withLoader(answer records.Answer, loader string) records.Answer {
	if loader == "" {
		return answer
	}
	d := f.decide(fsrules.Read, f.find(fsrules.Read, loader))
	if d.Allowed {
		return answer
	}
	return f.answer(fsrules.Exec, d)
}

func headOf(path string) []byte {
	// Opening a device can have effects.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	head := make([]byte, fsrules.HeadBytes)
	n, _ := f.Read(head)
	return head[:n]
}
