package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

// cell is the part of a sandbox that lives and dies with its processes: their
// Landlock domain, their limits, the guardian above them all and their broker.
// A lasting sandbox gets a new one if a limit has ended the old.
type cell struct {
	sandbox *Sandbox
	variant syscalls.Variant
	group   *cgroup.Group
	// root is the guardian and its first process: the one command, or the spawner.
	root    *spawn.Process
	spawner *spawn.Spawner // nil unless the sandbox is lasting
	broker  *broker.Broker
	// warning says which limits are only watched, if any are.
	warning string

	// retired is set once no further command may join.
	retired      atomic.Bool
	stopWatching func() // nil unless the limits are being watched
}

// newCell makes the cgroups, which must exist before a process can join them.
func (s *Sandbox) newCell() (*cell, error) {
	c := &cell{sandbox: s}
	c.variant = syscalls.Variant{
		Scoped:       s.files.ScopesSignals(),
		SkipReads:    s.files.KernelReads(),
		SharedDomain: s.lasting,
	}
	limits := s.Plan.Limits()
	name := s.name
	if s.lasting {
		limits.CPUTime = 0 // it is counted for each command
		name = randomName()
	}
	var err error
	c.group, err = cgroup.New(name, limits, s.config.CgroupParent)
	if err != nil {
		return nil, err
	}
	s.dirs.AddCgroups(c.group.Paths())
	c.group.CountFiles(s.dirs.Places)
	if s.lasting {
		c.group.Share()
	}
	return c, nil
}

// confinement returns what the first process must enter. The caller closes its ruleset.
func (c *cell) confinement(streams []fsrules.Stream) (spawn.Confinement, error) {
	ruleset, err := c.sandbox.ruleset(streams)
	entry := c.group.Entry()
	return spawn.Confinement{
		Ruleset:     ruleset,
		CgroupDir:   entry.Dir,
		CgroupFiles: entry.Files,
		OrphanArgv:  []string{spawn.GuardianName, c.sandbox.Plan.Host.State},
	}, err
}

// ruleset builds the Landlock ruleset and returns its descriptor.
func (s *Sandbox) ruleset(streams []fsrules.Stream) (int, error) {
	var tmpFiles []int
	defer func() {
		for _, fd := range tmpFiles {
			unix.Close(fd)
		}
	}()
	for _, grant := range s.files.TmpGrants() {
		fds, err := s.tmp.Prepare(grant.Dir, grant.Writable)
		if err != nil {
			return -1, err
		}
		tmpFiles = append(tmpFiles, fds...)
	}
	return s.files.Ruleset(streams, tmpFiles)
}

// enforce starts the limits and the broker, once root exists and before it runs
// anything of the tool's.
func (c *cell) enforce(members broker.Members) error {
	if err := c.attachLimits(); err != nil {
		return err
	}
	s := c.sandbox
	s.enacting.Lock()
	defer s.enacting.Unlock()
	now := s.current.Load()
	started, err := broker.Start(broker.Config{
		Members:      members,
		UID:          s.Plan.User.UID,
		GID:          s.Plan.User.GID,
		HoldsSignals: spawn.HoldsSignals(),
		Dedicated:    s.config.Dedicated,
		Policy:       s.Plan.Bound,
		Variant:      c.variant,
		Files:        now.files,
		Network:      now.network,
		Reloads:      s.mayChange(),
		Gateway:      s.gateway,
		UnixSockets:  s.Plan.Sockets,
		SSHAgent:     s.Plan.SSHAgent,
		Dialer:       relay.Dialer{Pins: s.Plan.Pins, Proxy: relay.ProxyFromEnvironment},
		Ledger:       s.dirs.Ledger,
		Tmp:          s.tmp,
		Own:          s.own,
		Failed:       c.fail,
	})
	c.broker = started
	s.broker = started
	return err
}

func (c *cell) attachLimits() error {
	known := len(c.group.Paths())
	if err := c.group.Attach(c.root.Guardian, c.root.Tool); err != nil {
		return err
	}
	c.sandbox.dirs.AddCgroups(c.group.Paths()[known:])
	watched := strings.Join(c.group.Watched(), ", ")
	if watched == "" {
		return nil
	}
	if c.sandbox.config.NoFallback {
		return fmt.Errorf("no cgroup can enforce %s, and --no-fallback forbids only watching: %s", watched, c.group.Advice())
	}
	c.warning = fmt.Sprintf("no cgroup can enforce %s, so the supervisor watches instead (see sandboxd doctor)", watched)
	return nil
}

// watchLimits reports each limit that is reached, until stopWatching.
func (c *cell) watchLimits(hit func(cgroup.Hit)) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() { c.group.Watch(ctx, hit) })
	c.stopWatching = sync.OnceFunc(func() {
		cancel()
		watcher.Wait()
	})
}

// fail ends every command of the cell.
func (c *cell) fail(err error) {
	if c.sandbox.lasting {
		c.retire()
	}
	for _, p := range c.processes() {
		p.fail(err)
	}
}

func (c *cell) processes() []*Process {
	var own []*Process
	for _, p := range c.sandbox.liveProcesses() {
		if p.cell.Load() == c {
			own = append(own, p)
		}
	}
	return own
}

func (c *cell) tree() proc.Tree { return proc.Tree(c.root.Guardian) }

// close releases the cell. Its commands must have ended.
func (c *cell) close() error {
	if c.stopWatching != nil {
		c.stopWatching()
	}
	var err error
	if c.spawner != nil {
		err = c.endSpawner()
	}
	if c.broker != nil {
		c.broker.Close()
	}
	if c.root != nil {
		c.root.Close()
	}
	return errors.Join(err, c.group.Close())
}
