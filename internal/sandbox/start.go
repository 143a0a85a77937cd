package sandbox

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

// start creates the command's first process. An error means that there is none.
// Otherwise the caller must supervise it, even if it has been stopped already.
func (p *Process) start(ctx context.Context) error {
	if err := p.keepUnderCeilings(); err != nil {
		return err
	}
	if err := p.prepareCall(); err != nil {
		return err
	}
	if err := p.findProgram(); err != nil {
		return err
	}
	if err := p.openStdio(); err != nil {
		return err
	}
	spawnTool := p.spawnAlone
	if p.sandbox.lasting {
		spawnTool = p.spawnShared
	}
	sharesTerminal, err := spawnTool()
	if err != nil {
		return err
	}
	// The tool now waits in its execve, for a broker that answers only once the
	// limits hold, the first record is written and the tool policy has agreed.
	if err := p.admit(ctx); err != nil {
		unix.Close(p.spawned.Listener)
		p.stop(failure(err))
		return nil
	}
	p.attach(sharesTerminal)
	p.sandbox.startReloading()
	return nil
}

// findProgram settles the command's directory, variables and program.
func (p *Process) findProgram() (err error) {
	s := p.sandbox
	if err := plan.CheckVariables(p.command.Env); err != nil {
		return err
	}
	p.dir = s.Plan.Host.Workdir
	if p.errand != nil {
		p.program = p.command.Argv[0]
		return nil
	}
	p.env = maps.Clone(s.env)
	if p.command.Script != "" {
		p.resumeShell()
	}
	p.applyOwnSettings()

	argv, env := p.command.Argv, p.env
	if p.command.Script != "" {
		argv, env = p.withStateSaving()
	}
	p.execArgv = argv
	p.execEnv = env.List()
	p.program, err = s.Plan.FindProgram(argv, env["PATH"], p.dir)
	p.enterCopy()
	return err
}

// applyOwnSettings applies what holds for this command alone.
func (p *Process) applyOwnSettings() {
	s := p.sandbox
	if p.command.Dir != "" {
		p.dir = plan.Absolute(s.Plan.Host.Workdir, p.command.Dir)
		p.env["PWD"] = p.dir
	}
	if p.command.Terminal != nil && p.env["TERM"] == "" {
		p.env["TERM"] = "xterm"
	}
	if granted := s.current.Load().variables; len(p.command.Env)+len(granted) > 0 {
		maps.Copy(p.env, granted)
		p.env.Add(p.command.Env)
		s.hideCredentials(p.env)
	}
}

func (p *Process) programPath() string { return plan.Absolute(p.dir, p.program) }

func (p *Process) toolConfig(variant syscalls.Variant) (*spawn.Tool, error) {
	filter, err := syscalls.Filter(variant)
	if err != nil {
		return nil, err
	}
	s := p.sandbox
	tool := &spawn.Tool{
		Path:        p.program,
		Argv:        p.execArgv,
		Env:         p.execEnv,
		OwnTerminal: p.command.Terminal != nil,
		Dir:         p.dir,
		InWorkdir:   p.otherDir() == "",
		Stdio:       p.stdio.files,
		FileSize:    s.Plan.Policy.Limits.FileSize,
		Filter:      filter,
	}
	if p.errand != nil {
		tool.Errand = &p.errand.Errand
	}
	if user := s.Plan.User; user.Switches() {
		tool.User = &spawn.User{UID: user.UID, GID: user.GID}
	}
	return tool, nil
}

// spawnAlone makes the sandbox's cell with the command as its first process.
func (p *Process) spawnAlone() (sharesTerminal bool, err error) {
	s := p.sandbox
	c, err := s.newCell()
	if err != nil {
		return false, err
	}
	s.cell = c
	p.cell.Store(c)
	tool, err := p.toolConfig(c.variant)
	if err != nil {
		return false, err
	}
	streams := p.stdio.streams()
	confinement, err := c.confinement(streams)
	if err != nil {
		return false, err
	}
	defer unix.Close(confinement.Ruleset)
	tool.ShareGroup, err = p.signals.prepare()
	if err != nil {
		return false, err
	}
	c.root, err = spawn.Start(confinement, tool)
	if err != nil {
		return false, err
	}
	p.spawned = c.root
	<-p.signals.ready
	return tool.ShareGroup || slices.ContainsFunc(streams, isTerminal), nil
}

// admit does all that must come before the tool's first instruction.
func (p *Process) admit(ctx context.Context) error {
	c := p.cell.Load()
	if !p.sandbox.lasting {
		if err := c.enforce(c.tree()); err != nil {
			return err
		}
	}
	if c.warning != "" {
		p.note(c.warning)
	}
	p.result.Enforcement = p.enforcement()
	p.beginHistory()
	if err := p.writeFirstRecord(); err != nil {
		return err
	}
	return p.passGate(ctx)
}

// attach has the broker answer the command's calls, which lets it run.
func (p *Process) attach(sharesTerminal bool) {
	p.openAsker()
	attached := p.cell.Load().broker.Attach(broker.Command{
		Listener:       p.spawned.Listener,
		Tree:           p.tree(),
		First:          p.spawned.Tool,
		Path:           p.programPath(),
		Argv:           p.command.Argv,
		Env:            p.execEnv,
		Strings:        p.spawned.Paths,
		Streams:        p.stdio.streams(),
		OwnStreams:     p.sandbox.lasting,
		SharesTerminal: sharesTerminal,
		Gate:           p.gate,
		Asker:          p.asker,
		Events:         p.handle,
		History:        p.history,
	})
	p.attached.Store(attached)
	if p.isStopped() {
		attached.Halt()
	}
}

// detach releases what the broker holds for the command, once its tree has ended.
func (p *Process) detach() {
	if attached := p.attached.Load(); attached != nil {
		attached.Close()
	}
}
