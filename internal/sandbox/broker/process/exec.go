package process

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Exec can only proceed or fail, as nobody can exec on a process's behalf.
// Landlock judges it again; runsAllowedProgram covers what Landlock cannot.
func (c *Call) Exec(a files.PathArgument, flags int, argvAddress, envAddress uint64) trap.Reply {
	first := !c.command.Started
	if first {
		defer func() { c.command.Started = true }()
	}
	name, env := c.command.Path, func() []string { return c.command.Env }
	if !first {
		env = func() []string { return c.loaderVariables(envAddress) }
		var err error
		if name, err = c.PathOf(a); err != nil {
			return c.Unresolved(fsrules.Exec, err)
		}
	}
	c.command.lineage.noteBirth(c, first)
	f, err := c.FindNamed(a.Dir, name, flags)
	var programs []program
	for range argv.MaxInterpreters + 1 {
		switch {
		case err != nil && (c.sandbox.Rules.Sealed() || c.sandbox.Rules.LimitsExec() || c.command.judgesPrograms):
			return c.Unresolved(fsrules.Exec, err) // the kernel would run more than the policy does
		case err != nil:
			return c.Leave(fsrules.Exec, err)
		case f.IsMemfd() && c.sandbox.Rules.LimitsExec():
			c.ReportFile(fsrules.Exec, f.Path, []string{"exec"}, "A program held only in memory would get past the exec rules.")
			return trap.Result(unix.EACCES)
		case !f.Is(unix.S_IFREG) || f.Stat.Mode&0o111 == 0:
			return trap.Proceed()
		case f.Permits(unix.X_OK) != nil:
			if !onNoExecMount(f.FD) {
				c.NoteFileCapability(fsrules.Exec, f.Path, unix.EACCES)
			}
			return trap.Proceed()
		}
		if refusal, ok := c.AdmitProgram(&f); !ok {
			return refusal
		}
		head := c.Head(&f)
		programs = append(programs, program{f.Path, name, head})
		var script bool
		if name, script = fsrules.ParseInterpreter(head); script {
			f, err = c.FindNamed(unix.AT_FDCWD, name, 0)
			continue
		}
		c.command.lineage.notePreload(c, &f, env)
		if r := c.CheckLoader(name); !r.Proceeds() || !c.command.judgesPrograms {
			return r
		}
		return c.passGate(programs, argvAddress, first)
	}
	return trap.Proceed()
}

func onNoExecMount(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0
}

// RunsAllowedProgram kills a caller that won a race against exec, and so runs
// a loader, shell or hidden program that the kernel allows and the policy does
// not. It dies at its first trapped call, before it has opened anything.
func (c *Call) RunsAllowedProgram() bool {
	rules := c.sandbox.Rules
	if !c.command.Started || !rules.LimitsExec() && !rules.Sealed() {
		return true
	}
	program := c.Binary()
	d := rules.Decide(fsrules.Exec, strings.TrimSuffix(program, files.DeletedSuffix))
	if d.Allowed || d.LacksKernelRule() || !rules.LimitsExec() && d.ByKernel {
		return true
	}
	c.Report(events.Verdict{Attempt: events.File{Op: fsrules.Exec, Path: program}, Policies: d.Policies(),
		Reason: fmt.Sprintf("The process was killed for running %q, which the policy refuses.", program)})
	if pid := c.PID(); c.StillWaits() {
		_ = c.command.Tree.Signal(pid, unix.SIGKILL)
	}
	return false
}
