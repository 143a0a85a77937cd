package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/records"
)

// A lasting sandbox outlives its commands, and so do the processes that they
// leave behind. Landlock lets a process signal and inspect only those of its own
// domain, so all commands are forked by one resident spawner that is inside it:
//
//	supervisor
//	└─ guardian              outside the domain; clears up if we die
//	   ├─ spawner            in the domain and the cgroups; runs only our plans
//	   ├─ guardian ── tool   one pair for each command
//	   └─ guardian ── tool
//
// Each command's guardian is a subreaper, so an orphan still descends from the
// command that started it. The broker lets no tool signal the upper two levels.

const (
	// MaxProcesses bounds the commands of one sandbox that still have a process.
	MaxProcesses = 256
	// maxUnreported bounds the violations that wait for the next result.
	maxUnreported = 1000
)

var (
	// ErrClosed ends the commands of a sandbox that is closed, and refuses new ones.
	ErrClosed = errors.New("the sandbox was closed")
	// ErrBusy refuses a command past MaxProcesses.
	ErrBusy = fmt.Errorf("%d commands of this sandbox are still running; end one first", MaxProcesses)
)

// Open makes a sandbox that lasts until Close.
func Open(config Config) (*Sandbox, error) {
	if config.Call != nil {
		return nil, errors.New("a named tool needs a sandbox of its own, narrowed to what it declares")
	}
	s := newSandbox(config)
	s.lasting = true
	s.untilClosed, s.markClosed = context.WithCancel(context.Background())
	err := s.open()
	if err == nil {
		s.shell = s.newShell()
		_, err = s.currentCell()
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// Start starts a command, and returns without waiting for it. ctx ends the
// command if it is done before the command returns.
func (s *Sandbox) Start(ctx context.Context, command Command) (*Process, error) {
	if command.Script != "" {
		if command.Argv != nil {
			return nil, errors.New("give a command either as arguments or as a script")
		}
		command.Argv = []string{s.shell.program, "-c", command.Script}
	}
	p := newProcess(s, command)
	if err := s.launch(ctx, p); err != nil {
		return nil, err
	}
	return p, nil
}

func (s *Sandbox) launch(ctx context.Context, p *Process) error {
	s.grants.Refresh() // whoever has just revoked one expects the next command to lack it
	p.signals = catchSignals(false)
	p.journal.Hide(s.secrets)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return ErrClosed
	case len(s.processes) >= MaxProcesses:
		return ErrBusy
	case slices.ContainsFunc(s.processes, func(other *Process) bool { return other.id == p.id }):
		return fmt.Errorf("a command with the run id %.200q is still running", p.id)
	}
	s.processes = append(s.processes, p)
	go p.runShared(ctx)
	return nil
}

// Close kills every process, and removes the sandbox's own files.
func (s *Sandbox) Close() error {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		s.markClosed()
		processes := s.liveProcesses()
		for _, p := range processes {
			p.Kill(ErrClosed)
		}
		for _, p := range processes {
			<-p.gone
		}
		s.closeErr = s.close()
		s.closeGrants()
	})
	return s.closeErr
}

// currentCell returns the cell for a new command, having made one if need be.
func (s *Sandbox) currentCell() (*cell, error) {
	s.building.Lock()
	defer s.building.Unlock()
	s.mu.Lock()
	c := s.cell
	s.mu.Unlock()
	if c != nil && !c.retired.Load() {
		return c, nil
	}
	if c != nil {
		// Two brokers must never share the sandbox's ledger and spares.
		c.closeWhenEmpty()
	}
	return s.buildCell()
}

func (s *Sandbox) buildCell() (*cell, error) {
	s.setCell(nil)
	c, err := s.newCell()
	if err != nil {
		return nil, err
	}
	if err := c.startSpawner(); err != nil {
		return nil, errors.Join(err, c.close())
	}
	s.setCell(c)
	c.watchLimits(c.limitHit)
	return c, nil
}

func (s *Sandbox) setCell(c *cell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cell = c
}

func (c *cell) startSpawner() error {
	confinement, err := c.confinement(nil)
	if err != nil {
		return err
	}
	defer unix.Close(confinement.Ruleset)
	c.spawner, err = spawn.StartSpawner(confinement)
	if err != nil {
		return err
	}
	c.root = c.spawner.Process
	return c.enforce(commandsOf(c.root.Guardian))
}

// retire keeps further commands out of a cell.
func (c *cell) retire() { c.retired.Store(true) }

// closeWhenEmpty ends the commands of a retired cell, and then closes it. One that
// has not been forked yet is about to be, or else moves on to the next cell.
func (c *cell) closeWhenEmpty() {
	for remaining := c.processes(); len(remaining) > 0; remaining = c.processes() {
		for _, p := range remaining {
			if p.forked.Load() {
				p.fail(errors.New("the sandbox's processes were all ended"))
			}
		}
		time.Sleep(killInterval)
	}
	_ = c.close()         // what is left is in the ledger, for the sandbox's own clearing up
	c.sandbox.tmp.Close() // its rules went with the cell's ruleset
}

// endSpawner kills the spawner, and whatever a lost guardian has left.
func (c *cell) endSpawner() error {
	defer c.spawner.Close()
	events, stopListening := listenTo(c.root)
	defer stopListening()
	_, err := killUntilEmpty(c.root.Guardian, events, c.group.Kill)
	if errors.Is(err, errGuardianLost) {
		c.killOrphans()
		return nil
	}
	return err
}

// limitHit tells the commands of a limit that they share. The kernel does not
// say whose fork it refused, so that goes to those that have not yet returned.
func (c *cell) limitHit(hit cgroup.Hit) {
	if hit.Fatal {
		c.retire()
	}
	for _, p := range c.processes() {
		if p.attached.Load() != nil && (hit.Fatal || !p.hasReturned()) {
			p.limitHit(hit)
		}
	}
}

// spawnShared has the spawner fork the command.
func (p *Process) spawnShared() (sharesTerminal bool, err error) {
	err = p.spawnInCurrentCell()
	if errors.Is(err, spawn.ErrSpawnerLost) {
		p.cell.Swap(nil).retire()
		err = p.spawnInCurrentCell()
	}
	return p.command.Terminal == nil && slices.ContainsFunc(p.stdio.streams(), isTerminal), err
}

func (p *Process) spawnInCurrentCell() error {
	c, err := p.sandbox.enterCell(p)
	if err != nil {
		return err
	}
	tool, err := p.toolConfig(c.variant)
	if err != nil {
		return err
	}
	p.spawned, err = c.spawner.Start(tool)
	p.forked.Store(err == nil)
	c.group.Wake()
	return err
}

// enterCell makes p one of the current cell's commands.
func (s *Sandbox) enterCell(p *Process) (*cell, error) {
	for {
		c, err := s.currentCell()
		if err != nil {
			return nil, err
		}
		p.cell.Store(c)
		// Whoever retires it from now on waits for p.
		if !c.retired.Load() {
			return c, nil
		}
		p.cell.Store(nil)
	}
}

// keepForNextResult holds a violation by a command that has already returned.
func (s *Sandbox) keepForNextResult(v records.Violation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unreported) < maxUnreported {
		s.unreported = append(s.unreported, v)
	}
}

func (s *Sandbox) takeUnreported() []records.Violation {
	s.mu.Lock()
	defer s.mu.Unlock()
	unreported := s.unreported
	s.unreported = nil
	return unreported
}
