// Package learn proposes the additions to a policy that would allow what a
// sandbox blocked.
//
// Violations are not trusted: a tool chooses its paths and hosts, and may have
// written the record file. Each is asked again of the base policy, and the grant
// is the fix that package advice offers for that answer. A tool can still ask for
// what it should not have and no table knows to be sensitive, so a proposal is
// for a person to review.
package learn

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandboxd/sandboxd/internal/grant"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan/advice"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Bounds on input. docs/workbench.md states them.
const (
	maxViolations = 20_000 // distinct ones
	maxTextBytes  = 8192   // of a violation's operation, target and binary together, and of its fix
	maxNotes      = 20
	maxQuoted     = 300 // characters of a record's text that a proposal repeats
	maxReason     = 900 // the same for a reason, which quotes a name and then says why
)

// Proposal is what was learned.
type Proposal struct {
	// Policy is a policy file to give after the base.
	Policy   string     `json:"policy"`
	Withheld []Withheld `json:"withheld"`
	// Notes say why something that was blocked may be missing.
	Notes []string `json:"notes"`
	// Complete means that nothing was withheld and there are no notes.
	Complete bool `json:"complete"`
	Runs     int  `json:"runs,omitempty"` // of a watched command
}

// Withheld is a blocked action that the proposal does not allow.
type Withheld struct {
	Kind      records.Kind `json:"kind"`
	Operation string       `json:"operation"`
	Target    string       `json:"target"`
	Binary    string       `json:"binary"`
	Reason    string       `json:"reason"`
}

// Learner gathers grants on top of a base policy.
type Learner struct {
	sources []string
	base    *policies.Policy
	checker *check.Checker
	network *netrules.Rules
	adviser *advice.Adviser

	workdir, home string // with their links resolved

	seen     map[[5]string]bool
	withheld []Withheld
	notes    []string

	presets, reads, writes, programs set
	endpoints                        map[string][]policies.Endpoint // by binary
}

type set map[string]bool

// New starts from the policy that the sources make, as policies.Load takes them.
func New(sources []string, workdir, task string) (*Learner, error) {
	base, err := policies.Load(sources...)
	if err != nil {
		return nil, err
	}
	for _, name := range base.Files {
		if info, err := os.Stat(name); err == nil && info.Mode().Type() == os.ModeNamedPipe {
			return nil, fmt.Errorf("the policy %q is read again beside each proposal, so it cannot be a pipe", name)
		}
	}
	workdir, err = filepath.Abs(workdir)
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir() // without one, no path is shortened to "~/"
	l := &Learner{sources: sources, base: base, seen: map[[5]string]bool{},
		adviser: advice.New(base, workdir, home), workdir: fsrules.Resolve(workdir), home: fsrules.Resolve(home),
		presets: set{}, reads: set{}, writes: set{}, programs: set{}, endpoints: map[string][]policies.Endpoint{}}
	l.network, err = netrules.Compile(base, workdir, home)
	if err != nil {
		return nil, err
	}
	l.checker, err = check.New(launcher.Spec{Policy: base, Workdir: workdir, Task: task})
	return l, err
}

// FromRecords proposes a policy for the violations in record files.
func (l *Learner) FromRecords(files []string) (*Proposal, error) {
	for _, name := range files {
		if err := l.readRecords(name); err != nil {
			return nil, fmt.Errorf("learn from %q: %w", name, err)
		}
	}
	return l.propose()
}

func (l *Learner) readRecords(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	found := false
	for record, err := range records.Read(file) {
		found = found || err == nil
		switch {
		case errors.As(err, new(*records.LineError)):
			l.note(fmt.Sprintf("Skipped in %q, %v.", name, err))
		case err != nil:
			return err
		case record.End != nil && !record.End.RecordsComplete:
			l.note(fmt.Sprintf("The records of run %.80q are incomplete.", record.RunID))
		case record.Violation != nil:
			if err := l.add(*record.Violation); err != nil {
				return err
			}
		}
	}
	if !found {
		return errors.New("it holds no records; write some with sandboxd run --records")
	}
	return nil
}

func (l *Learner) note(text string) {
	switch {
	case len(l.notes) < maxNotes:
		l.notes = append(l.notes, text)
	case len(l.notes) == maxNotes:
		l.notes = append(l.notes, "Further notes are left out.")
	}
}

// refusal is why a violation gets no grant. Any other error means that learning failed.
type refusal string

func (r refusal) Error() string { return string(r) }

func (l *Learner) add(v records.Violation) error {
	if len(v.Kind)+len(v.Operation)+len(v.Target)+len(v.Binary) > maxTextBytes || len(v.Fix) > maxTextBytes {
		l.note(fmt.Sprintf("Skipped a violation of %.80q that is too long.", v.Target))
		return nil
	}
	key := [5]string{string(v.Kind), v.Operation, v.Target}
	if v.Kind == records.Network || v.Kind == records.HTTP {
		// Only these are granted per binary, and only the fix tells two calls to one path apart.
		key[3] = v.Binary
		key[4] = v.Fix
	}
	if l.seen[key] {
		return nil
	}
	l.seen[key] = true
	if len(l.seen) > maxViolations {
		return fmt.Errorf("there are more than %d distinct violations; start from a wider base policy", maxViolations)
	}
	err := l.grant(v)
	if why, ok := errors.AsType[refusal](err); ok {
		l.withheld = append(l.withheld, Withheld{v.Kind, v.Operation, v.Target, v.Binary, string(why)})
		return nil
	}
	return err
}

func (l *Learner) grant(v records.Violation) error {
	switch {
	// It was withheld, or a restriction refused it that the base may lack.
	case v.Fix == "":
		return refusal(fmt.Sprintf("%.*s", maxReason, v.Reason))
	case v.Kind == records.File || v.Kind == records.Exec:
		return l.grantFile(v)
	case v.Kind == records.HTTP, v.Kind == records.Network && v.Operation == "connect" && !filepath.IsAbs(v.Target):
		return l.grantNetwork(v)
	case v.Kind == records.Network || v.Kind == records.Syscall:
		offered := l.adviser.Advise(v, grant.OfFix(v.Fix))
		return refusal(fmt.Sprintf("%.*s", maxReason, cmp.Or(offered.NeedsPerson, offered.Reason)))
	}
	return refusal("Only files, programs, connections and requests are learned.")
}

func (l *Learner) propose() (*Proposal, error) {
	text, err := l.render()
	if err == nil {
		_, err = l.load(text)
	}
	if err != nil {
		return nil, err
	}
	return &Proposal{Policy: text, Withheld: append([]Withheld{}, l.withheld...), Notes: append([]string{}, l.notes...),
		Complete: len(l.withheld)+len(l.notes) == 0}, nil
}

// admits refuses a grant that the base forbids its later files to make, as
// no-network does. One such grant would otherwise spoil the whole proposal.
func (l *Learner) admits(texts ...string) error {
	_, err := l.load(texts...)
	if problems, ok := errors.AsType[policies.Problems](err); ok {
		return refusal("The base policy does not accept the grant: " + problems[0].Message + ".")
	}
	return err
}

// load merges proposals with the base.
func (l *Learner) load(texts ...string) (*policies.Policy, error) {
	sources := slices.Clone(l.sources)
	for _, text := range texts {
		file, err := inMemory(text)
		if err != nil {
			return nil, fmt.Errorf("hold the proposal in memory: %w", err)
		}
		defer file.Close()
		sources = append(sources, file.Name())
	}
	policy, err := policies.Load(sources...)
	if err != nil {
		return nil, fmt.Errorf("what was learned does not load beside the base policy: %w", err)
	}
	policy.Files = l.base.Files
	return policy, nil
}

// inMemory stands in for a file in /tmp, which would be within reach of other sandboxes.
func inMemory(text string) (*os.File, error) {
	fd, err := unix.MemfdCreate("proposal", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), fmt.Sprintf("/proc/self/fd/%d", fd))
	if _, err := file.WriteString(text); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
