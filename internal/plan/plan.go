// Package plan works out a policy against this host: everything that is decided
// before a process exists. It looks at the host and changes nothing on it.
//
// Runs and `policy check` share one plan, so that an explanation cannot disagree
// with enforcement.
package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// ErrNoPolicy is the answer to a request without a policy.
var ErrNoPolicy = errors.New("no policy was given")

// Plan is a policy worked out against this host. It is built in steps, since the
// later ones need directories that only the caller can supply:
//
//	New, FitHost, Bind, Narrow (for a named tool), CompileNetwork, CompileFiles
//
// After the last it does not change, and is safe for concurrent use.
type Plan struct {
	// Policy is the one that was asked for, with the guardrails and the ceilings' restrictions that apply.
	Policy *policies.Policy
	// Bound is Policy with this run's places filled in.
	Bound *policies.Policy

	Host    fsrules.Host
	User    User
	Network *netrules.Rules
	Pins    map[netrules.Host][]netip.Addr
	Sockets []string // sockets.unix, resolved
	// SSHAgent is the socket of the caller's agent, if the tool may use it.
	SSHAgent string
	// SSHFiles are the caller's public keys and known hosts, if the tool may read them.
	SSHFiles []string

	// Cache is what "${cache}" stands for, or "" if the policy does not mention it.
	Cache string

	// Warnings change a run's outcome, or leave it weaker than the policy reads.
	// Other advice belongs to "policy validate" and "doctor".
	Warnings []string

	cache   string // "" unless the policy mentions it
	adviser lazyAdviser
}

// New starts a plan. It needs nothing of the host but the guardrails, so a
// connection can be judged on one that could not run the policy.
func New(policy *policies.Policy, workdir string) (*Plan, error) {
	if policy == nil {
		return nil, ErrNoPolicy
	}
	absolute, err := filepath.Abs(workdir)
	if err != nil {
		return nil, fmt.Errorf("workdir %q: %w", workdir, err)
	}
	p := &Plan{}
	p.Host.Workdir = absolute
	p.Host.Home, _ = os.UserHomeDir() // without one, "~/" grants nothing
	policy, err = UnderCeilings(policy)
	if err != nil {
		return nil, err
	}
	p.Policy, err = WithGuardrails(policy, absolute)
	if err != nil {
		// A workdir that is no directory has no guardrails to read, and is the real fault.
		if _, missing := statWorkdir(absolute); missing != nil {
			return nil, missing
		}
		return nil, err
	}
	return p, nil
}

// Warn adds to the warnings that every run of the plan starts with.
func (p *Plan) Warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// FitHost checks that this host can run the policy, and finds who the tool will be.
func (p *Plan) FitHost() error {
	if err := p.checkWorkdir(); err != nil {
		return err
	}
	for _, warning := range p.Policy.RunWarnings() {
		p.Warn("%s", warning)
	}
	abi, capped, err := LandlockABI()
	if err != nil {
		return err
	}
	p.Host.ABI = abi
	if capped != "" {
		p.Warn("%s", capped)
	}
	return p.findUser()
}

func statWorkdir(dir string) (unix.Statfs_t, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir+"/.", &fs); err != nil {
		return fs, fmt.Errorf("workdir %q: %w", dir, err)
	}
	return fs, nil
}

func (p *Plan) checkWorkdir() error {
	fs, err := statWorkdir(p.Host.Workdir)
	if err != nil {
		return err
	}
	resolved := fsrules.Resolve(p.Host.Workdir)
	granted := p.Policy.Filesystem.IncludeWorkdir
	switch {
	case resolved == "/":
		return errors.New("the workdir cannot be /; change directory or pass --workdir")
	case granted && resolved == fsrules.Resolve(p.Host.Home):
		p.Warn("the workdir is the home directory, so the tool can read and change all of it but well-known keys and start-up files")
	case granted && slices.Contains(fsrules.TmpDirs(), resolved):
		p.Warn("the workdir is %s itself, so the tool can read and change other programs' files there", resolved)
	}
	return fsrules.CheckFilesystem(p.Host.Workdir, fs.Type)
}

// Places are sandboxd's own directories for this user and workdir.
type Places struct {
	State string
	// Cache is called only if the policy mentions "${cache}".
	Cache func() (string, error)
	Tmp   fsrules.TmpEntries
	// CheckoutMark returns the path that says that dir was a NestedCheckout, or "".
	CheckoutMark func(dir string) string
}

// Bind fills in the policy's variables. It asks for the cache, and looks for a
// repository, only if the policy mentions them.
func (p *Plan) Bind(places Places) error {
	p.Host.State = places.State
	p.Host.Tmp = places.Tmp
	var cacheErr error
	findCache := func() string {
		dir, err := places.Cache()
		if err != nil {
			cacheErr = err
			return ""
		}
		p.Cache = dir
		p.Host.Private = append(p.Host.Private, dir)
		p.cache = dir
		return dir
	}
	p.Bound = p.Policy.Bind(policies.Places{
		Workdir:    p.Host.Workdir,
		Cache:      sync.OnceValue(findCache),
		MainGitDir: sync.OnceValue(func() string { return p.mainGitDir(places.CheckoutMark) }),
	})
	if cacheErr != nil {
		return fmt.Errorf("make the cache directory: %w", cacheErr)
	}
	p.hideInstallerTokens()
	return nil
}

// Narrow takes from the plan what a named tool does not declare.
func (p *Plan) Narrow(tool string) {
	p.Bound = p.Bound.Narrowed(p.Bound.Tool(tool))
}

// CompileNetwork compiles the network rules. pins gives names fixed addresses.
func (p *Plan) CompileNetwork(pins map[string][]netip.Addr) error {
	rules, err := netrules.Compile(p.Bound, p.Host.Workdir, p.Host.Home)
	if err != nil {
		return err
	}
	p.Network = rules
	p.Pins = map[netrules.Host][]netip.Addr{}
	for name, addrs := range pins {
		host, err := netrules.ParseHost(strings.TrimSuffix(name, "."))
		_, isAddress := host.Addr()
		if err != nil || isAddress {
			return fmt.Errorf("cannot pin %q: it is not a host name", name)
		}
		p.Pins[host] = append(p.Pins[host], addrs...)
	}
	return nil
}
