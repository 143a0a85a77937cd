// Package validate reports what is wrong with a policy file, and what is legal
// but probably not meant. Its own checks look at this host's files, and no run
// pays for them. They are advice: a policy without warnings can still be unsafe.
package validate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// Where common tools keep keys and tokens, beneath the home directory.
	secretPlaces = ".ssh .gnupg .aws .azure .kube .docker .config/gcloud .config/gh .password-store .local/share/keyrings " +
		".netrc .git-credentials .npmrc .pypirc .cargo/credentials.toml"
)

// Result is the outcome for one file.
type Result struct {
	File     string             `json:"file"`
	Valid    bool               `json:"valid"`
	Errors   []policies.Problem `json:"errors"`
	Warnings []string           `json:"warnings"`
}

// File checks a file or a preset, as if it were to run in workdir.
func File(source, workdir, home string, ceilings ...string) (Result, error) {
	policy, problems := policies.Examine(source)
	if len(problems) == 0 {
		var err error
		problems, err = overCeilings(source, policy, ceilings, workdir)
		if err != nil {
			return Result{}, err
		}
	}
	return Examined(source, policy, problems, workdir, home)
}

// Examined is File for a source that has been read.
func Examined(source string, policy *policies.Policy, problems policies.Problems, workdir, home string) (Result, error) {
	r := Result{File: source, Valid: len(problems) == 0, Errors: append([]policies.Problem{}, problems...), Warnings: []string{}}
	for _, warning := range policy.Warnings {
		r.Warnings = append(r.Warnings, warning.String())
	}
	if !r.Valid {
		return r, nil
	}
	rules, err := netrules.Compile(policy, workdir, home)
	if err != nil {
		return r, fmt.Errorf("validate %s: %w", source, err)
	}
	g, err := gate.New(policy, toolargs.Places{Workdir: workdir, Home: home}, "")
	if err != nil {
		problems, ok := errors.AsType[policies.Problems](err)
		if !ok {
			problems = policies.Problems{{Message: err.Error()}}
		}
		r.Valid = false
		r.Errors = problems
		return r, nil
	}
	for _, warning := range g.Warnings() {
		r.Warnings = append(r.Warnings, warning.String())
	}
	a := adviser{files: fsrules.NewOutline(policy, workdir, home), workdir: workdir, home: home, warnings: append(r.Warnings, rules.Warnings()...)}
	for _, entry := range policy.Network {
		for _, binary := range entry.Binaries {
			a.checkBinary(binary)
		}
	}
	for _, grant := range slices.Concat(policy.Filesystem.ReadOnly, policy.Filesystem.ReadWrite) {
		a.checkSecrets(grant)
	}
	for _, grant := range slices.Concat(policy.Filesystem.ReadOnly, policy.Filesystem.ReadPublic) {
		a.checkExists(grant, a.locate(grant))
	}
	for _, grant := range policy.Filesystem.ReadWrite {
		a.checkExists(grant, filepath.Dir(a.locate(grant))) // the tool may make the last name
	}
	a.checkWatch(policy)
	r.Warnings = a.warnings
	return r, nil
}

type adviser struct {
	files         *fsrules.Outline
	workdir, home string
	warnings      []string
}

func (a *adviser) warn(about policies.Path, message, hint string) {
	text := policies.Problem{File: about.Source, Message: message, Hint: hint}.String()
	if !slices.Contains(a.warnings, text) {
		a.warnings = append(a.warnings, text)
	}
}

// locate returns where a path leads, or "" if that depends on the run.
func (a *adviser) locate(p policies.Path) string {
	if path := p.Expand(a.workdir, a.home); path != "" {
		return fsrules.Resolve(path)
	}
	return ""
}

func (a *adviser) checkBinary(binary policies.Path) {
	if !binary.Anchored() || binary.Text == "/**" { // any program is what it says
		return
	}
	path := a.locate(binary)
	shells := strings.Fields(argv.Shells)
	if slices.Contains(shells, filepath.Base(path)) || slices.Contains(shells, filepath.Base(binary.Text)) {
		a.warn(binary, fmt.Sprintf("binary %q is a shell, so every program that it starts has the grant too", binary.Text), "list the program that connects")
	}
	grant := a.files.Nearest(path)
	if grant.Level == fsrules.Writable && !a.files.Protects(path) {
		a.warn(binary, fmt.Sprintf("binary %q is in writable %q, so a tool can put any program there and have the grant", binary.Text, grant.Top),
			"list it under protect.read_only, or move it")
	}
}

// checkWatch finds a policy that gives up the records of reads, and gains no speed for it.
func (a *adviser) checkWatch(policy *policies.Policy) {
	if policy.Watch == policies.WatchAll {
		return
	}
	bound := policy.Bind(policies.Places{Workdir: a.workdir})
	rules, err := fsrules.Compile(bound, fsrules.Host{Workdir: a.workdir, Home: a.home, Root: os.Geteuid() == 0})
	if err != nil || rules.KernelReads() {
		return
	}
	a.warn(policies.Path{Source: policy.WatchSource},
		fmt.Sprintf("watch: %s saves no time, since the supervisor must still judge every read: %s", policy.Watch, rules.WhyReadsAreTrapped()),
		"use watch: all, which costs the same and explains refused reads, or see what the fast preset leaves out")
}

// checkExists finds a grant that a run would skip, as this host lacks the path that it needs.
func (a *adviser) checkExists(grant policies.Path, needed string) {
	if grant.Optional || !filepath.IsAbs(needed) {
		return
	}
	if _, err := os.Stat(needed); err != nil {
		a.warn(grant, fmt.Sprintf("%q grants nothing on this host: %v", grant.Text, errors.Unwrap(err)), "")
	}
}

func (a *adviser) checkSecrets(grant policies.Path) {
	var exposed []string
	for place := range strings.FieldsSeq(secretPlaces) {
		if a.exposes(grant, place) {
			exposed = append(exposed, place)
		}
	}
	if len(exposed) > 0 {
		a.warn(grant, fmt.Sprintf("%q lets a tool read the keys or tokens in %s", grant.Text, strings.Join(exposed, ", ")),
			"grant less, or use protect.hidden; credentials lets a tool use a token without seeing it")
	}
}

// exposes reports whether a grant lets a tool read one of secretPlaces.
func (a *adviser) exposes(grant policies.Path, place string) bool {
	granted := a.locate(grant)
	secret := a.locate(policies.Path{Text: "~/" + place})
	// A grant by name counts in any home, since the policy may be for another user.
	namesIt := strings.HasSuffix(filepath.Clean(grant.Text), "/"+place) && !paths.Within(granted, fsrules.Resolve(a.workdir))
	isPart := paths.Within(granted, secret) && !strings.HasSuffix(granted, ".pub") && filepath.Base(granted) != "known_hosts"
	if namesIt || isPart {
		return !a.files.Hides(granted)
	}
	_, err := os.Stat(secret)
	return err == nil && paths.Within(secret, granted) && !a.files.Hides(secret)
}
