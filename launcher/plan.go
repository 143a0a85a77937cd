package launcher

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// abiCapVariable lets testers try an older kernel's Landlock on a newer one.
const abiCapVariable = "SANDBOXD_LANDLOCK_ABI"

// plan is a Spec worked out against this host. Runs and checks share it, so an
// explanation cannot disagree with enforcement.
type plan struct {
	spec     *Spec
	policy   *policies.Policy // the spec's, bound to this run's places
	host     fsrules.Host
	user     identity
	tmp      *scratch.Tmp
	network  *netrules.Rules
	pins     map[netrules.Host][]netip.Addr
	sockets  []string
	secrets  secrets.Store
	gate     *gate.Gate // nil if there is no tool policy
	call     gate.Attempt
	warnings []string

	adviser lazyAdviser
}

var errNoPolicy = errors.New("no policy was given")

func newPlan(spec *Spec) (*plan, error) {
	if spec.Policy == nil {
		return nil, errNoPolicy
	}
	if slices.ContainsFunc(spec.Env, func(variable string) bool { return variable == "" || variable[0] == '=' }) {
		return nil, errors.New("--env needs a name, as in KEY or KEY=VALUE")
	}
	p := &plan{spec: spec, pins: map[netrules.Host][]netip.Addr{}}
	p.host.Home, _ = os.UserHomeDir() // without one, "~/" grants nothing
	for _, step := range [...]func() error{p.findWorkdir, p.compileGate, p.findABI, p.findUser, p.findPlaces, p.prepareCall, p.compileNetwork} {
		if err := step(); err != nil {
			return p, err
		}
	}
	return p, nil
}

// findPlaces makes the cache, and looks for a repository, only if the policy
// mentions them.
func (p *plan) findPlaces() (err error) {
	if p.host.State, err = scratch.State(); err != nil {
		return err
	}
	workspace := scratch.Workspace{State: p.host.State, Workdir: fsrules.Resolve(p.host.Workdir), UID: p.user.uid, GID: p.user.gid}
	p.tmp = &scratch.Tmp{Workspace: workspace}
	p.host.Tmp = p.tmp
	p.policy = p.spec.Policy.Bind(policies.Places{
		Workdir: p.host.Workdir,
		Cache: sync.OnceValue(func() (dir string) {
			if dir, err = workspace.Cache(); err == nil {
				p.host.Private = append(p.host.Private, dir)
			}
			return dir
		}),
		MainGitDir: sync.OnceValue(func() string { return mainGitDir(p.host.Workdir) }),
	})
	// As a file, this picks the repository, for the next run and for the user's own git.
	if info, err := os.Lstat(p.host.Workdir + "/.git"); err == nil && info.Mode().IsRegular() {
		p.host.Guarded = append(p.host.Guarded, p.host.Workdir+"/.git")
	}
	if err != nil {
		return fmt.Errorf("make the cache directory: %w", err)
	}
	return nil
}

func (p *plan) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

func (p *plan) findWorkdir() error {
	dir, err := filepath.Abs(p.spec.Workdir)
	var fs unix.Statfs_t
	if err == nil {
		err = unix.Statfs(dir+"/.", &fs)
	}
	if err != nil {
		return fmt.Errorf("workdir %q: %w", dir, err)
	}
	p.host.Workdir, p.host.FixedWorkdir = dir, p.spec.FixedWorkdir
	switch real := fsrules.Resolve(dir); {
	case real == "/":
		return errors.New("the workdir cannot be /; change directory or pass --workdir")
	case p.spec.Policy.Filesystem.IncludeWorkdir && real == fsrules.Resolve(p.host.Home):
		p.warn("the workdir is the home directory, so the tool can read and change all of it but well-known keys and start-up files")
	case p.spec.Policy.Filesystem.IncludeWorkdir && (real == "/tmp" || real == "/var/tmp"):
		p.warn("the workdir is %s itself, so the tool can read and change other programs' files there", real)
	}
	return fsrules.CheckFilesystem(dir, fs.Type)
}

func (p *plan) findABI() error {
	abi, err := fsrules.ABI()
	p.host.ABI = abi
	text := os.Getenv(abiCapVariable)
	if err != nil || text == "" {
		return err
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 {
		return fmt.Errorf("%s=%q leaves no Landlock, and sandboxd does not run without it", abiCapVariable, text)
	}
	if limit < abi {
		p.host.ABI = limit
		p.warn("%s caps Landlock at ABI %d, of the kernel's %d", abiCapVariable, limit, abi)
	}
	return nil
}

func (p *plan) compileNetwork() (err error) {
	if p.network, err = netrules.Compile(p.policy, p.host.Workdir, p.host.Home); err != nil {
		return err
	}
	p.warnings = append(p.warnings, p.network.Warnings()...)
	for name, addrs := range p.spec.Hosts {
		host, err := netrules.ParseHost(strings.TrimSuffix(name, "."))
		if _, literal := host.Addr(); err != nil || literal {
			return fmt.Errorf("cannot pin %q: it is not a host name", name)
		}
		p.pins[host] = append(p.pins[host], addrs...)
	}
	return nil
}

// compileFiles needs the run's private directories, so it comes last.
func (p *plan) compileFiles(private ...string) (*fsrules.Rules, error) {
	policy, host := p.policy, p.host
	host.Root, host.Private = p.user.uid == 0, append(private, host.Private...)
	// The tool must not rewrite what the next call will run under, nor what
	// this one is judged by.
	host.Guarded = append(host.Guarded, policy.Files...)
	host.Guarded = append(host.Guarded, policy.Clients.Files()...)
	if err := policy.Clients.Check(p.exposure()); err != nil {
		return nil, err
	}
	if file, ok := p.spec.Records.(*os.File); ok {
		host.Guarded = append(host.Guarded, paths.ToGuard(file)...)
	}
	if limitsOf(policy) != (cgroup.Limits{}) {
		host.Guarded = append(host.Guarded, cgroup.Mounts()...)
	}
	for _, socket := range policy.Sockets.Unix {
		if strings.HasPrefix(socket.Text, "@") {
			p.sockets = append(p.sockets, socket.Text)
			continue
		}
		// Or the tool could move any other socket to this name.
		path := socket.Expand(host.Workdir, host.Home)
		host.Guarded, p.sockets = append(host.Guarded, path), append(p.sockets, fsrules.Resolve(path))
	}
	for _, c := range p.spec.Policy.Credentials {
		if c.FromEnv == "" {
			host.Secret = append(host.Secret, c.FromFile.Expand(host.Workdir, host.Home))
		}
	}
	if !p.network.Empty() {
		for name := range strings.FieldsSeq(trustVariables) {
			host.Readable = append(host.Readable, filepath.SplitList(os.Getenv(name))...)
		}
	}
	rules, err := fsrules.Compile(policy, host)
	if err == nil {
		p.warnings = append(p.warnings, rules.Warnings()...)
	}
	return rules, err
}

// ruleset builds the Landlock ruleset and returns its descriptor.
func (p *plan) ruleset(files *fsrules.Rules, streams []fsrules.Stream) (int, error) {
	var tmpFiles []int
	defer func() {
		for _, fd := range tmpFiles {
			unix.Close(fd)
		}
	}()
	for _, grant := range files.TmpGrants() {
		fds, err := p.tmp.Prepare(grant.Dir, grant.Writable)
		if err != nil {
			return -1, err
		}
		tmpFiles = append(tmpFiles, fds...)
	}
	return files.Ruleset(streams, tmpFiles)
}

func limitsOf(policy *policies.Policy) cgroup.Limits {
	l := policy.Limits
	return cgroup.Limits{Memory: l.Memory, Pids: l.Pids, CPUs: l.CPUs, CPUTime: l.CPUTime}
}
