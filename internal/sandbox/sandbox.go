package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Sandbox is what the commands under one policy share.
type Sandbox struct {
	Prepared
	config Config
	name   string // unique, unlike an id that a harness gives
	// lasting is set where the sandbox outlives its commands. See Open.
	lasting bool

	dirs    *scratch.Run
	files   *fsrules.Rules
	env     plan.Environment
	secrets *secrets.Keeper
	gateway *gateway.Gateway
	shell   *shell  // nil unless lasting
	dry     *dryRun // nil unless the run is a dry one

	grants        *asking.Grants
	desk          *asking.Desk // nil unless the sandbox can be granted more
	stopFollowing func()       // likewise
	amendments    amendments

	// enacting is held while the policy in force changes, and guards broker.
	enacting sync.Mutex
	current  atomic.Pointer[inForce]
	broker   *broker.Broker // the latest cell's

	// background is work that ends before the directories are removed.
	background sync.WaitGroup
	// stopReloading is nil until the policy's files are watched.
	stopReloading context.CancelFunc

	// building is held while a cell is made or replaced.
	building sync.Mutex
	// untilClosed ends when Close is called.
	untilClosed context.Context
	markClosed  context.CancelFunc
	closeOnce   sync.Once
	closeErr    error

	// mu guards the fields below it.
	mu   sync.Mutex
	cell *cell // nil before the first command, and after a limit has ended them all
	// processes are the commands that still have a process, oldest first.
	processes []*Process
	// finished are the latest that have none.
	finished []*Process
	// unreported are violations by commands that had already returned.
	unreported []records.Violation
	closed     bool
}

// description is a policy as records show it.
type description struct {
	json   []byte
	sha256 string
}

func describeLazily(policy *policies.Policy) func() (description, error) {
	return sync.OnceValues(func() (description, error) {
		text, err := policy.Redacted().MarshalJSON()
		if err != nil {
			return description{}, fmt.Errorf("encode the policy: %w", err)
		}
		sum := sha256.Sum256(text)
		return description{json: text, sha256: hex.EncodeToString(sum[:])}, nil
	})
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

func newSandbox(config Config) *Sandbox {
	s := &Sandbox{config: config, name: randomName(), grants: config.Grants}
	if s.grants == nil {
		s.grants = asking.NewGrants()
	}
	return s
}

// open makes all that the commands will share, short of a process. Whether or
// not it fails, close must follow.
func (s *Sandbox) open() (err error) {
	if !initialized {
		return errors.New("launcher.Init must be called at the start of main")
	}
	err = s.prepare(s.config, mayMake)
	if s.Plan != nil {
		policy := s.Plan.Policy
		describe := describeLazily(policy)
		s.current.Store(&inForce{written: policy, policy: policy, describeWritten: describe, describe: describe})
	}
	if err != nil {
		return err
	}
	if s.config.Reload != nil && len(s.Plan.Policy.Files) == 0 {
		return errors.New("there is no policy file to reload")
	}
	if err := s.makeDirectories(); err != nil {
		return err
	}
	// The first record needs this, and it can be worked out meanwhile.
	describeFirst := s.current.Load().describe
	s.background.Go(func() { _, _ = describeFirst() })

	if err := s.furnishAgents(); err != nil {
		return err
	}
	if err := s.compileFiles(); err != nil {
		return err
	}
	if s.config.DryRun || s.expectsReview() {
		if err := s.beginDryRun(); err != nil {
			return err
		}
	}
	s.env = s.Plan.Environment(s.dirs.Home, s.dirs.Tmp)
	s.env.Add(s.config.Env)
	if err := s.useEmptyCache(); err != nil {
		return err
	}
	if err := s.openGateway(); err != nil {
		return err
	}
	if err := s.bindGate(); err != nil {
		return err
	}
	if err := s.furnishHome(); err != nil {
		return err
	}
	s.openDesk()
	return nil
}

func (s *Sandbox) compileFiles() (err error) {
	private := []string{s.dirs.Home, s.dirs.Tmp}
	if other := s.config.Beside; other != nil {
		private = append(private, other.dirs.Home, other.dirs.Tmp)
	}
	guarded := s.config.RecordFiles()
	if s.lasting {
		if err := s.makeShellFiles(); err != nil {
			return err
		}
		private = append(private, s.shellFiles())
		guarded = append(guarded, bashStartIn(s.shellFiles()))
	}
	s.files, err = s.Plan.CompileFiles(private, guarded)
	if err != nil || !s.files.Guesses() {
		return err
	}
	return s.own.Prepare()
}

// bindGate ties approvals to this very policy. A grant to the session leaves them as they are.
func (s *Sandbox) bindGate() error {
	if s.Gate == nil {
		return nil
	}
	policy, err := s.current.Load().describeWritten()
	s.Gate.Bind(policy.sha256)
	return err
}

func (s *Sandbox) makeDirectories() (err error) {
	state := s.Plan.Host.State
	s.dirs, err = scratch.NewRun(state, s.name, s.Plan.User.UID, s.Plan.User.GID)
	if err != nil {
		return fmt.Errorf("make the private directories: %w", err)
	}
	s.background.Go(func() { scratch.Sweep(state, s.dirs.Dir) })
	return nil
}

// RecordFiles returns the paths by which a tool could tamper with the records.
func (c Config) RecordFiles() []string {
	switch file := c.Records.(type) {
	case *os.File:
		return paths.ToGuard(file)
	case *recordfile.File:
		return file.Guarded()
	}
	return nil
}

// close removes what open made. Every process must have ended.
func (s *Sandbox) close() error {
	s.mu.Lock()
	last := s.cell
	s.cell = nil
	stopReloading := s.stopReloading
	s.mu.Unlock()
	if stopReloading != nil {
		stopReloading()
	}
	if s.stopFollowing != nil {
		s.stopFollowing()
	}
	s.secrets.Close()
	s.background.Wait()
	var errs []error
	if last != nil {
		errs = append(errs, last.close())
	}
	if s.dirs != nil {
		s.tmp.Close()
		errs = append(errs, s.dirs.Close())
	}
	return errors.Join(errs...)
}

// closeGrants ends the session's grants, unless the sandbox only shared them.
func (s *Sandbox) closeGrants() {
	if s.config.Grants == nil {
		s.grants.Close()
	}
}

// liveProcesses returns the commands that still have a process.
func (s *Sandbox) liveProcesses() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.processes)
}
