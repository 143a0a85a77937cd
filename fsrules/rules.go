// Package fsrules turns a policy's file rules into a Landlock ruleset, and
// decides single file operations by the same rules.
//
// The ruleset is never wider than the policy. Where Landlock cannot express a
// rule it grants less, and the Decision tells the broker to supply the rest.
// The exceptions are hidden files and shells; see Rules.Sealed and Rules.LimitsExec.
//
// Paths given to the decision functions must be absolute and free of symlinks.
// Whether a path exists, and its size and times, are not hidden.
package fsrules

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

// Host is what a policy is compiled against.
type Host struct {
	Workdir, Home string
	ABI           int  // Landlock's
	Root          bool // the tool runs as uid 0
	FixedWorkdir  bool // Workdir had no links in it when it was approved

	Readable []string   // further files that the run needs, such as a CA bundle
	Private  []string   // the sandbox's own directories
	Guarded  []string   // never writable, whatever the policy says
	State    string     // out of reach, apart from Private
	Tmp      TmpEntries // nil if the workdir has no entries in /tmp, and can make none
	Own      OwnFiles   // nil if no tool has written any
}

// Rules is a compiled policy. It is safe for concurrent use.
type Rules struct {
	model
	policy      *policies.Policy
	programs    programs
	namedPlaces namedPlaces
	upwards     upwards
	tracked     trackedFiles
	standIn     standIn
	kernelReads kernelReads
	mayTrace    bool              // syscalls.allow has ptrace
	kernel      map[string]uint64 // Landlock rights by path
	// writesHiddenStream means that the tool inherits a hidden file to write to.
	writesHiddenStream bool
	ruleInodes         map[string]inode // what those paths led to when the ruleset was built
	// narrowest is set in rules that were widened. Those have no ruleset of their own.
	narrowest *Rules
}

// The sources of rules that no line of a policy spells out.
const (
	ownSource     = "sandboxd"
	secretSource  = "credentials"
	defaultSource = "protect"
	// WorkdirSource is that of the grant that include_workdir makes.
	WorkdirSource = "include_workdir"
)

// Compile resolves the policy's paths on this host and plans the ruleset.
func Compile(p *policies.Policy, host Host) (*Rules, error) {
	r := &Rules{model: newModel(p, host), policy: p}
	r.mayTrace = slices.Contains(p.Syscalls.Allow, "ptrace")
	if err := r.addGrants(p); err != nil {
		return nil, err
	}
	r.addBaseline()
	r.addUpwards(p)
	if err := r.addExceptions(p); err != nil {
		return nil, err
	}
	if r.workdirDiverted {
		return nil, fmt.Errorf("the workdir %q now leads through a link, which a tool could have made", host.Workdir)
	}
	if err := r.compilePrograms(p.Exec); err != nil {
		return nil, err
	}
	r.narrow(p.Within)
	r.planKernel()
	r.keepReadsInKernel(p.Watch)

	gap := r.ioctlGap()
	if gap != "" && p.Landlock.HardRequirement {
		return nil, errors.New(gap + ", and the policy says hard_requirement")
	}
	if gap != "" {
		r.warn("%s", gap)
	}
	return r, nil
}

// narrow takes from the policy's writable trees what a named tool does not declare.
func (r *Rules) narrow(tool *policies.Tool) {
	if tool == nil || tool.Can(policies.FilesystemWrite) {
		return
	}
	for p, g := range r.grants {
		if g.level != Writable || g.source == ownSource {
			continue
		}
		if tool.Can(policies.FilesystemRead) {
			g.level = Readable
			r.grants[p] = g
		} else {
			delete(r.grants, p)
		}
	}
	r.addDevices() // they may have been covered by a tree that is now gone
}

// Warnings says which parts of the policy were skipped.
func (r *Rules) Warnings() []string { return r.warnings }

// Sealed reports whether the kernel can read files that the policy hides,
// which it must if programs beside them are to run. No open may then be left
// to the kernel, but see KernelRefusesHiddenWrites.
func (r *Rules) Sealed() bool { return r.hidesFiles }
