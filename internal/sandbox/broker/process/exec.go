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
// Landlock judges it again; RunsAllowedProgram covers what Landlock cannot.
func (c *Call) Exec(path files.PathArgument, flags int, argvAddress, envAddress uint64) trap.Reply {
	e := execution{Call: c, first: !c.command.Started, argvAddress: argvAddress, envAddress: envAddress}
	if e.first {
		r := e.judge(path.Dir, c.command.Path, flags)
		c.command.Started = true
		return r
	}
	name, err := c.PathOf(path)
	if err != nil {
		return c.Unresolved(fsrules.Exec, err)
	}
	c.command.lineage.noteBirth(c)
	return e.judge(path.Dir, name, flags)
}

// execution is one execve.
type execution struct {
	*Call
	// first is set for the command's own, whose caller's memory we may not be able to read.
	first                   bool
	argvAddress, envAddress uint64
}

// judge follows a script to its interpreter, and a program to its loader.
func (e *execution) judge(dir int, name string, flags int) trap.Reply {
	var programs []program
	f, err := e.FindNamed(dir, name, flags)
	for range argv.MaxInterpreters + 1 {
		if err != nil {
			return e.notFound(err)
		}
		if answer, runs := e.mayRun(&f); !runs {
			return answer
		}
		head := e.Head(&f)
		programs = append(programs, program{f.Path, name, head})
		interpreter, isScript := fsrules.ParseInterpreter(head)
		if !isScript {
			return e.judgeLoading(&f, interpreter, programs)
		}
		name = interpreter
		f, err = e.FindNamed(unix.AT_FDCWD, name, 0)
	}
	return trap.Proceed() // ELOOP
}

func (e *execution) notFound(err error) trap.Reply {
	rules := e.sandbox.Rules
	if rules.Sealed() || rules.LimitsExec() || e.command.judgesPrograms {
		return e.Unresolved(fsrules.Exec, err) // the kernel would run more than the policy does
	}
	return e.Leave(fsrules.Exec, err)
}

// mayRun judges one file. If it will not run, answer is the call's.
func (e *execution) mayRun(f *files.File) (answer trap.Reply, runs bool) {
	switch {
	case f.IsMemfd() && e.sandbox.Rules.LimitsExec():
		e.ReportFile(fsrules.Exec, f.Path, []string{"exec"}, "A program held only in memory would get past the exec rules.")
		return trap.Result(unix.EACCES), false
	case !f.Is(unix.S_IFREG) || f.Stat.Mode&0o111 == 0:
		return trap.Proceed(), false
	case f.Permits(unix.X_OK) != nil:
		if !onNoExecMount(f.FD) {
			e.NoteFileCapability(fsrules.Exec, f.Path, unix.EACCES)
		}
		return trap.Proceed(), false
	}
	return e.AdmitProgram(f)
}

// judgeLoading is the last step, for the file that the kernel will load.
func (e *execution) judgeLoading(f *files.File, loader string, programs []program) trap.Reply {
	e.command.lineage.notePreload(e.Call, f, e.environment)
	r := e.CheckLoader(loader)
	switch {
	case !r.Proceeds():
		return r
	case e.command.judgesPrograms:
		return e.passGate(programs, e.argvAddress, e.first, func() trap.Reply { return e.start(programs[0].path) })
	}
	return e.start(programs[0].path)
}

// environment returns at least the variables that steer the loader.
func (e *execution) environment() []string {
	if e.first {
		return e.command.Env
	}
	return e.loaderVariables(e.envAddress)
}

func onNoExecMount(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0
}

// RunsAllowedProgram kills a caller that won a race against exec, and so runs
// a loader, shell or hidden program that the kernel allows and the policy does
// not. It dies at its first trapped call, before it has opened anything.
func (c *Call) RunsAllowedProgram() bool {
	program, d, allowed := c.judgeRunning()
	if allowed {
		return true
	}
	c.Report(events.Verdict{Attempt: events.File{Op: fsrules.Exec, Path: program}, Policies: d.Policies(),
		Reason: fmt.Sprintf("The process was killed for running %q, which the policy refuses.", program)})
	if pid := c.PID(); c.StillWaits() {
		_ = c.command.Tree.Signal(pid, unix.SIGKILL)
	}
	return false
}

// MayKeepRunning is RunsAllowedProgram without its effects.
func (c *Call) MayKeepRunning() bool {
	_, _, allowed := c.judgeRunning()
	return allowed
}

func (c *Call) judgeRunning() (program string, d fsrules.Decision, allowed bool) {
	rules := c.sandbox.Rules
	if !c.command.Started || !rules.LimitsExec() && !rules.Sealed() {
		return "", d, true
	}
	program = c.Binary()
	d = rules.Decide(fsrules.Exec, strings.TrimSuffix(program, files.DeletedSuffix))
	return program, d, d.Allowed || d.LacksKernelRule() || !rules.LimitsExec() && d.ByKernel
}
