// Package policydiff compares what two policies allow.
//
// It errs towards "wider": a change that is not proved harmless is reported. It
// follows this host's symlinks, as a run would, but takes every listed path to
// exist, since the policy may be meant for another machine.
package policydiff

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// AnyWorkdir is a workdir that no policy names.
const AnyWorkdir = "/<workdir>"

// Change is something that one policy allows and the other may not.
type Change struct {
	Section string `json:"section"`
	Allows  string `json:"allows"`
	// Source is the "file:line" of the grant, or of the restriction that the other policy has.
	Source string `json:"source"`

	unordered bool // neither side is the narrower, so it is listed once, as wider
}

// Result is the difference in authority between two policies.
type Result struct {
	Old      string   `json:"old"`
	New      string   `json:"new"`
	Widens   bool     `json:"widens"`
	Wider    []Change `json:"wider"`    // what only New allows
	Narrower []Change `json:"narrower"` // what only Old allows
}

// section lists what a allows and b may not. Each is called both ways round.
type section struct {
	key    string
	beyond func(a, b *side) []Change
}

func sections() []section {
	return []section{
		{"filesystem_policy", filesystem},
		{"protect", protect},
		{"exec", programs},
		{"process", process},
		{"landlock", landlock},
		{"syscalls", syscalls},
		{"sockets", sockets},
		{"environment", environment},
		{"limits", limits},
		{"watch", watch},
		{"undo", undo},
		{"on_violation", onViolation},
		{"mcp", mcpShell},
		{"network_policies", network},
		{"network_policies", freedHosts},
		{"network_policies", endpointRates},
		{"denied_hosts", deniedHosts},
		{"credentials", credentials},
		{"credentials", signingKeys},
		{"network_middlewares", middlewares},
		{"tools", tools},
		{"tool_policy", toolPolicy},
		{"approvals", approvals},
	}
}

// Compare loads two policies, each a file or a preset, and compares them for
// runs in workdir. If that is "", it compares them both for the current
// directory and for one that neither names, so that a check which happens to
// run beneath /tmp still sees include_workdir.
func Compare(oldSource, newSource, workdir string) (Result, error) {
	before, err := load(oldSource)
	if err != nil {
		return Result{}, err
	}
	after, err := load(newSource)
	if err != nil {
		return Result{}, err
	}
	absolute, err := filepath.Abs(workdir)
	if err != nil {
		return Result{}, fmt.Errorf("find the workdir: %w", err)
	}
	if workdir == "" {
		return compare(before, after, absolute, AnyWorkdir), nil
	}
	return compare(before, after, absolute), nil
}

// Between compares two policies that are loaded, for runs in an absolute workdir. Messages
// call both by name, and cite no line of it for a plain value.
func Between(name string, before, after *policies.Policy, workdir string) Result {
	return compare(named{Policy: before, name: name, unsaved: true}, named{Policy: after, name: name, unsaved: true}, workdir)
}

// named is a policy and what the user called it.
type named struct {
	*policies.Policy
	name string
	// unsaved means that no file need hold the policy's text.
	unsaved bool
}

func load(source string) (named, error) {
	p, err := policies.Load(source)
	if err != nil {
		// A fragment is valid, but loads only beside a full policy.
		if _, problems := policies.Examine(source); len(problems) == 0 {
			p, err = policies.Load("strict", source)
		}
	}
	if err == nil {
		_, err = toolrules.Compile(&p.ToolPolicy)
	}
	return named{Policy: p, name: source}, err
}

func compare(before, after named, workdirs ...string) Result {
	var wider, narrower []Change
	var pairs [][2]*side
	for _, workdir := range workdirs {
		pairs = append(pairs, [2]*side{newSide(before, workdir), newSide(after, workdir)})
	}
	for _, s := range sections() {
		for _, pair := range pairs {
			wider = append(wider, s.run(pair[1], pair[0])...)
			narrower = append(narrower, s.run(pair[0], pair[1])...)
		}
	}
	narrower = slices.DeleteFunc(narrower, func(c Change) bool { return c.unordered })
	return Result{Old: before.name, New: after.name, Widens: len(wider) > 0, Wider: distinct(wider), Narrower: distinct(narrower)}
}

func (s section) run(a, b *side) []Change {
	changes := s.beyond(a, b)
	for i := range changes {
		changes[i].Section = s.key
	}
	return changes
}

// change joins the words that are not empty.
func change(source string, words ...string) Change {
	return Change{Allows: phrase(words...), Source: source}
}

func phrase(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

func distinct[T comparable](items []T) []T {
	kept := []T{}
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			kept = append(kept, item)
			seen[item] = true
		}
	}
	return kept
}

func every[T comparable](items []T, test func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
}

// WriteText writes the result for a terminal.
func (r Result) WriteText(w io.Writer) error {
	var text strings.Builder
	line := func(s string) { text.WriteString(records.Printable(s) + "\n") }
	list := func(heading, mark string, changes []Change) {
		for i, c := range changes {
			if i == 0 {
				line(heading)
			}
			if i == 0 || c.Section != changes[i-1].Section {
				line("  " + c.Section)
			}
			line(fmt.Sprintf("    %s %s  (%s)", mark, c.Allows, c.Source))
			if i == len(changes)-1 {
				line("")
			}
		}
	}
	list("Wider: only "+r.New+" allows", "+", r.Wider)
	list("Narrower: only "+r.Old+" allows", "-", r.Narrower)
	if len(r.Wider)+len(r.Narrower) == 0 {
		line("No change in what is allowed.")
	} else {
		line(fmt.Sprintf("%d wider, %d narrower.", len(r.Wider), len(r.Narrower)))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Outline lists changes by section, without their sources, for whoever must approve them.
func Outline(changes []Change) string {
	var text strings.Builder
	for i, c := range changes {
		if i == 0 || c.Section != changes[i-1].Section {
			text.WriteString(c.Section + "\n")
		}
		text.WriteString("  + " + records.Printable(c.Allows) + "\n")
	}
	return text.String()
}
