package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/events/journal"
	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// run is the life cycle of one sandbox.
type run struct {
	spec    Spec
	name    string // unique, unlike the run id that a harness gives
	result  Result
	journal *journal.Journal
	heard   callbacks

	plan     *plan
	stdio    stdio
	group    *cgroup.Group
	process  *spawn.Process
	broker   atomic.Pointer[broker.Broker]
	attached atomic.Pointer[broker.Attached]
	command  string
	deadline time.Time // zero without a time limit, or before the tool starts

	ending  atomic.Pointer[ending] // the first reason to stop wins
	stopped chan struct{}
	late    struct {
		sync.Mutex
		warnings []string
	}
}

// ending is why a run is being stopped.
type ending struct {
	reason   records.Reason
	exitCode int
	err      error
}

func newRun(spec Spec) *run {
	r := &run{spec: spec, name: strings.ToLower(rand.Text()[:16]), stopped: make(chan struct{})}
	r.result.Enforcement, r.result.Warnings = records.Enforcement{}, []string{}
	r.journal = journal.New(cmp.Or(spec.RunID, r.name), spec.Records, r.fail)
	if spec.Policy != nil && spec.Policy.Limits.Timeout > 0 {
		r.journal.StartWithin(spec.Policy.Limits.Timeout)
	}
	return r
}

func (r *run) stop(e ending) {
	if r.ending.CompareAndSwap(nil, &e) {
		if b := r.attached.Load(); b != nil {
			b.Halt()
		}
		close(r.stopped)
	}
}

func (r *run) fail(err error) { r.stop(ending{records.Error, ExitCannotStart, err}) }

func (r *run) report(v records.Violation) {
	r.plan.advise(&v)
	if v.Decision == records.Allow || v.Decision == records.RequiresApproval {
		r.journal.Decided(v)
		return
	}
	notify(&r.heard, r.spec.OnViolation, func() (records.Violation, bool) { return r.journal.Add(v) })
	if r.spec.Policy.OnViolation == policies.Kill && v.Decision != records.Warn {
		r.stop(ending{reason: records.PolicyViolation, exitCode: ExitRefused})
	}
}

// maxLateWarnings bounds those that a tool can provoke.
const maxLateWarnings = 100

// warn notes a warning that arises while the tool runs.
func (r *run) warn(text string) {
	text = r.journal.Redact(text)
	r.late.Lock()
	defer r.late.Unlock()
	if len(r.late.warnings) < maxLateWarnings && !slices.Contains(r.late.warnings, text) {
		r.late.warnings = append(r.late.warnings, text)
		notify(&r.heard, r.spec.OnWarning, func() (string, bool) { return text, true })
	}
}

// execute acquires what the run needs, in order, and releases it in reverse.
func (r *run) execute(ctx context.Context) (err error) {
	if !initialized {
		return errors.New("launcher.Init must be called at the start of main")
	}
	signals := catchSignals(r.spec.Dedicated)
	defer signals.release()

	if r.plan, err = newPlan(&r.spec); err != nil {
		if refused, ok := errors.AsType[refusal](err); ok {
			// Only to mask them in the reason.
			r.plan.secrets, _ = secrets.Load(r.spec.Policy.Credentials, r.plan.host.Workdir, r.plan.host.Home)
			r.journal.Hide(r.plan.secrets)
			err = cmp.Or(r.begin(r.spec.Policy.Redacted().MarshalJSON), err)
			r.stop(failure(err))
			r.report(refused.Violation)
		}
		return err
	}
	p, policy := r.plan, r.spec.Policy
	if r.spec.Reload != nil && len(policy.Files) == 0 {
		return errors.New("there is no policy file to reload")
	}
	dirs, err := scratch.NewRun(p.host.State, r.name, p.user.uid, p.user.gid)
	if err != nil {
		return fmt.Errorf("make the private directories: %w", err)
	}
	defer func() { r.noteLeftover(dirs.Close()) }()
	defer p.tmp.Close()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { scratch.Sweep(p.host.State, dirs.Dir) })

	described := sync.OnceValues(policy.Redacted().MarshalJSON)
	background.Go(func() { _, _ = described() })

	if file, ok := r.spec.Records.(*recordfile.File); ok {
		p.host.Guarded = append(p.host.Guarded, file.Guarded()...)
	}
	files, err := p.compileFiles(dirs.Home, dirs.Tmp)
	if err != nil {
		return err
	}
	env := p.environment(dirs)
	gateway, err := p.openGateway(r.name, dirs.Home, env)
	r.journal.Hide(p.secrets)
	if err != nil {
		return err
	}
	if r.command, err = p.findCommand(env); err != nil {
		return err
	}
	if r.group, err = cgroup.New(r.name, limitsOf(policy), r.spec.CgroupParent); err != nil {
		return err
	}
	defer func() { r.noteLeftover(r.group.Close()) }()
	dirs.AddCgroups(r.group.Paths())
	r.group.CountFiles(dirs.Places)

	defer r.finishStdio(ctx, signals)
	if err := errors.Join(p.furnishHome(dirs.Home, files, env), r.openStdio()); err != nil {
		return err
	}
	config := broker.Config{
		UID: p.user.uid, GID: p.user.gid,
		Policy: p.policy, Files: files, Network: p.network, UnixSockets: p.sockets, Ledger: dirs.Ledger, Tmp: p.tmp,
		Dialer: p.dialer(), Gateway: gateway, Reloads: r.spec.Reload != nil, Dedicated: r.spec.Dedicated,
		Variant: syscalls.Variant{Scoped: files.ScopesSignals(), SkipReads: policy.Watch != policies.WatchAll && files.KernelReads()},
		Failed:  r.fail,
	}
	command := broker.Command{
		Path: p.absolute(r.command), Argv: r.spec.Argv, Env: env.list(), Streams: r.stdio.streams(), Gate: p.gate,
		Report: r.report, Warn: r.warn, Incomplete: r.journal.MarkIncomplete,
	}
	if err := r.spawn(&config, &command, signals); err != nil {
		return err
	}
	defer r.process.Close()
	<-signals.ready

	// The tool now waits in its execve, for a broker that starts only once the
	// limits hold, the first record is written and the tool policy has agreed.
	if err = r.admit(files, dirs, described); err == nil {
		err = r.passGate(ctx, signals)
	}
	if err != nil {
		unix.Close(command.Listener)
		r.stop(failure(err))
	} else if b, err := broker.Start(config); err != nil {
		unix.Close(command.Listener)
		r.fail(err)
	} else {
		r.broker.Store(b)
		r.attached.Store(b.Attach(command))
		defer b.Close()
		if r.spec.Mediate != nil {
			defer r.mediate(ctx)()
		}
		if r.spec.Reload != nil {
			watching, stop := context.WithCancel(ctx)
			defer stop()
			background.Go(func() { r.watchPolicy(watching) })
		}
	}
	r.supervise(ctx, signals)
	return nil
}

func (r *run) noteLeftover(err error) {
	if err != nil {
		r.plan.warn("could not clear up: %v", err)
	}
}

func (r *run) spawn(config *broker.Config, command *broker.Command, signals *signalRelay) error {
	filter, err := syscalls.Filter(config.Variant)
	if err != nil {
		return err
	}
	ruleset, err := r.plan.ruleset(config.Files, command.Streams)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	entry := r.group.Entry()
	tool := spawn.Config{
		Path: r.command, Argv: r.spec.Argv, Env: command.Env, Dir: r.plan.host.Workdir, Stdio: r.stdio.files,
		FileSize: r.spec.Policy.Limits.FileSize, Ruleset: ruleset, Filter: filter, CgroupDir: entry.Dir, CgroupFiles: entry.Files,
		OrphanArgv: []string{spawn.GuardianName, r.plan.host.State},
	}
	if user := r.plan.user; user.switches() {
		tool.User = &spawn.User{UID: user.uid, GID: user.gid}
	}
	if tool.ShareGroup, err = signals.prepare(); err != nil {
		return err
	}
	if r.process, err = spawn.Start(&tool); err != nil {
		return err
	}
	command.Listener, command.Tree, command.First = r.process.Listener, proc.Tree(r.process.Guardian), r.process.Tool
	config.Members = command.Tree
	config.HoldsSignals, command.SharesTerminal = spawn.HoldsSignals(), tool.ShareGroup || slices.ContainsFunc(command.Streams, isTerminal)
	return nil
}

func (r *run) admit(files *fsrules.Rules, dirs *scratch.Run, described func() ([]byte, error)) error {
	known := len(r.group.Paths())
	if err := r.group.Attach(r.process.Guardian, r.process.Tool); err != nil {
		return err
	}
	dirs.AddCgroups(r.group.Paths()[known:])
	if watched := strings.Join(r.group.Watched(), ", "); watched != "" {
		if r.spec.NoFallback {
			return fmt.Errorf("no cgroup can enforce %s, and --no-fallback forbids only watching: %s", watched, r.group.Advice())
		}
		r.plan.warn("no cgroup can enforce %s, so the supervisor watches instead: %s", watched, r.group.Advice())
	}
	if r.spec.Policy.Watch != policies.WatchAll {
		r.journal.MarkIncomplete()
	}
	r.result.Enforcement = r.enforcement(files)
	return r.begin(described)
}

// begin writes the first record.
func (r *run) begin(described func() ([]byte, error)) error {
	policy, err := described()
	if err != nil {
		return err
	}
	r.result.PolicySHA256 = digest(policy)
	return r.journal.Start(records.RunStart{
		Argv: r.spec.Argv, Tool: r.plan.call.Tool, Workdir: r.plan.host.Workdir, Policy: policy, PolicySHA256: r.result.PolicySHA256,
		Warnings: append([]string{}, r.plan.warnings...), Enforcement: r.result.Enforcement,
	})
}

func digest(policy []byte) string {
	sum := sha256.Sum256(policy)
	return hex.EncodeToString(sum[:])
}

func (r *run) enforcement(files *fsrules.Rules) records.Enforcement {
	by := func(kernel bool) records.Mechanism {
		if kernel {
			return records.Kernel
		}
		return records.Supervisor
	}
	e := records.Enforcement{"files": by(!files.Sealed()), "syscalls": records.Kernel, "network": records.Supervisor, "signals": by(files.ScopesSignals())}
	policy := r.spec.Policy
	limits := policy.Limits
	for _, asked := range [...]struct {
		key           string
		set, inKernel bool
	}{
		{"exec", files.LimitsExec(), policy.Exec.Restricted},
		{"timeout", limits.Timeout > 0, false}, {"output", limits.Output > 0, false}, {"file_size", limits.FileSize > 0, true},
		{"memory", limits.Memory > 0, true}, {"pids", limits.Pids > 0, true}, {"cpus", limits.CPUs > 0, true}, {"cpu_time", limits.CPUTime > 0, true},
	} {
		if asked.set {
			e[asked.key] = by(asked.inKernel)
		}
	}
	for _, key := range r.group.Watched() {
		e[key] = records.Supervisor
	}
	return e
}

// conclude settles the exit code and writes the last record.
func (r *run) conclude(err error) (*Result, error) {
	result := &r.result
	if err != nil {
		r.stop(failure(err))
	}
	stopped := r.ending.Load()
	if e := stopped; e != nil {
		result.Reason, result.ExitCode, err = e.reason, e.exitCode, e.err
	}
	if err != nil {
		result.Error = err.Error()
	}
	if r.plan != nil {
		result.Warnings = append(result.Warnings, r.plan.secrets.RedactAll(r.plan.warnings)...)
	}
	r.late.Lock()
	result.Warnings = append(result.Warnings, r.late.warnings...)
	r.late.Unlock()
	result.StdoutTruncated, result.StderrTruncated = r.stdio.truncated[1].Load(), r.stdio.truncated[2].Load()
	result.Approvals = r.journal.Approvals()
	if !r.deadline.IsZero() {
		overdue := time.AfterFunc(time.Until(r.deadline), r.journal.Overdue)
		defer overdue.Stop()
	}
	var unwritten error
	if result.Violations, unwritten = r.journal.End(&result.RunEnd); unwritten != nil && err == nil {
		err, result.Error = unwritten, unwritten.Error()
		if stopped == nil {
			result.Reason, result.ExitCode = records.Error, ExitCannotStart
		}
	}
	return result, err
}

func failure(err error) ending {
	if errors.As(err, new(refusal)) {
		return ending{records.PolicyViolation, ExitRefused, err}
	}
	e := ending{records.Error, ExitCannotStart, err}
	if start, ok := errors.AsType[startError](err); ok {
		if e.exitCode = ExitRefused; errors.Is(start.cause, unix.ENOENT) {
			e.exitCode = ExitNotFound
		}
	}
	return e
}
