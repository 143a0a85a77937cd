package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/records"
)

// A dry run is planned as any other, for the real workdir. Only then is the tool
// sent to a copy, which lies in the run's own directory and is removed with that.
// The records, the tool policy and the history all speak of the real workdir.

// dryRun is what a sandbox knows of its copy. Its methods take nil for an ordinary run.
type dryRun struct {
	copy *history.Copy
	// names are the workdir's, as it was given and as it resolves.
	names []string
	// files and sockets are what an ordinary run would have been allowed.
	files   *fsrules.Rules
	sockets []string
}

// beginDryRun copies the workdir, and takes from the plan all that could outlast the run.
func (s *Sandbox) beginDryRun() error {
	if s.lasting {
		return errors.New("a dry run needs a sandbox of its own")
	}
	plan := s.Plan
	workdir := fsrules.Resolve(plan.Host.Workdir)
	parent, err := s.dirs.MakePrivate("copy", plan.User.UID, plan.User.GID)
	if err != nil {
		return fmt.Errorf("make a directory for the dry run: %w", err)
	}
	d := &dryRun{names: []string{plan.Host.Workdir, workdir}, files: s.files, sockets: plan.Sockets}
	realOwn := s.own
	s.own = &scratch.OwnFiles{Workspace: scratch.Workspace{State: s.dirs.Dir, Workdir: workdir, UID: plan.User.UID, GID: plan.User.GID}}
	if err := s.own.Prepare(); err != nil {
		return err
	}
	d.copy, err = history.MakeCopy(history.CopyConfig{
		// Some tools name a project after its directory.
		Workdir: workdir, Dir: filepath.Join(parent, filepath.Base(workdir)), State: plan.Host.State,
		Shows: func(path string, fd int) bool {
			return d.files.ForHarmless(d.files.Decide(fsrules.Read, path), fd).Allowed
		},
		Copied: func(path string, fd, copyFD int) {
			if d.files.Decide(fsrules.Read, path).NamedLikeSecret() && realOwn.Has(fd) {
				_ = s.own.Note(copyFD, func() {}) // else it stays hidden
			}
		},
	})
	if err != nil {
		return err
	}
	s.dry = d
	s.files = d.files.ForDryRun(d.copy.Dir, []string{s.dirs.Home, s.dirs.Tmp}, s.own)

	// Nobody can tell whether what goes over these only reads.
	if plan.SSHAgent != "" {
		d.sockets = append(d.sockets, plan.SSHAgent)
	}
	plan.Sockets = nil
	plan.SSHAgent = ""
	plan.Bound.Sockets.Listen = nil
	plan.Network = plan.Network.ForDryRun()
	return nil
}

// useEmptyCache gives a dry run a cache of its own, as the lasting one is read-only.
// Programs that were installed there stay on the PATH.
func (s *Sandbox) useEmptyCache() error {
	lasting := s.Plan.Cache
	if s.dry == nil || lasting == "" {
		return nil
	}
	s.Plan.Cache = s.dirs.Home + "/.sandboxd-cache"
	for name, value := range s.env {
		if name != "PATH" {
			s.env[name] = strings.ReplaceAll(value, lasting, s.Plan.Cache)
		}
	}
	return errors.Join(os.Mkdir(s.Plan.Cache, 0o700), os.Lchown(s.Plan.Cache, s.Plan.User.UID, s.Plan.User.GID))
}

// inCopy returns the copy's counterpart of a path in the workdir, and any other path as it is.
func (d *dryRun) inCopy(path string) string {
	if d == nil || paths.Within(path, d.copy.State) {
		return path
	}
	for _, workdir := range d.names {
		if paths.Within(path, workdir) {
			return d.copy.Dir + path[len(workdir):]
		}
	}
	return path
}

// wordsInCopy does the same for arguments or variables that are a path, or a list
// of paths, or have one after their first "=".
func (d *dryRun) wordsInCopy(words []string) []string {
	if d == nil {
		return words
	}
	var moved []string
	for _, word := range words {
		start := 0
		if !filepath.IsAbs(word) {
			start = strings.IndexByte(word, '=') + 1
		}
		items := strings.Split(d.inCopy(word[start:]), ":")
		for i, item := range items {
			items[i] = d.inCopy(item)
		}
		moved = append(moved, word[:start]+strings.Join(items, ":"))
	}
	return moved
}

// original puts the workdir in the copy's place, wherever a text names that.
func (d *dryRun) original(text string) string {
	if d == nil {
		return text
	}
	return strings.ReplaceAll(text, d.copy.Dir, d.copy.Workdir)
}

// enterCopy sends the command to the copy, once its directory, arguments and variables are settled.
func (p *Process) enterCopy() {
	d := p.sandbox.dry
	if d == nil {
		return
	}
	p.dir = d.inCopy(p.dir)
	p.program = d.inCopy(p.program)
	p.execArgv = d.wordsInCopy(p.execArgv)
	p.execEnv = d.wordsInCopy(p.execEnv)
}

// recordOf turns a verdict into its record.
func (s *Sandbox) recordOf(verdict events.Verdict) records.Violation {
	d := s.dry
	if d == nil {
		return s.Plan.Record(verdict)
	}
	v := verdict.Record()
	switch {
	case paths.Within(v.Target, d.copy.Dir): // a fix would name the copy
	case d.aloneRefuses(v):
		v.Policies = []string{"dry_run"}
		v.Reason = fmt.Sprintf("This is a dry run, so %q cannot be changed; only the workdir's copy can, by a relative path or $PWD, and $HOME and $TMPDIR.", v.Target)
	case v.Decision == records.Deny && slices.Contains(d.sockets, v.Target):
		v.Policies = []string{"dry_run"}
		v.Reason = fmt.Sprintf("This is a dry run, which allows only HTTP requests that read, and no connection to %q.", v.Target)
	default:
		v = s.Plan.Record(verdict)
	}
	v.Target = d.original(v.Target)
	v.Binary = d.original(v.Binary)
	v.Reason = d.original(v.Reason)
	return v
}

// aloneRefuses reports whether an ordinary run could have made a refused change.
func (d *dryRun) aloneRefuses(v records.Violation) bool {
	op := fsrules.Op(v.Operation)
	isChange := v.Kind == records.File && op != fsrules.Read && op != fsrules.Exec
	return isChange && filepath.IsAbs(v.Target) && d.files.Decide(op, v.Target).Allowed
}

func (d *dryRun) originalActivity(a records.Activity) records.Activity {
	if d == nil {
		return a
	}
	a.Target = d.original(a.Target)
	a.Binary = d.original(a.Binary)
	a.Argv = slices.Clone(a.Argv)
	for i, word := range a.Argv {
		a.Argv[i] = d.original(word)
	}
	return a
}

// keepDryRun records what the command has left in the copy, once its processes have ended.
func (p *Process) keepDryRun() {
	d := p.sandbox.dry
	if d == nil || p.history == nil {
		return
	}
	if p.gate.AwaitsReview() || !p.sandbox.config.DryRun {
		p.history.Hold()
	}
	mentions := p.history.KeepChanges(d.copy)
	if len(mentions) > 0 {
		p.warn(fmt.Sprintf("%q holds the path of the dry run's copy, which would be wrong in the workdir (files that do: %d)", mentions[0], len(mentions)))
	}
}
