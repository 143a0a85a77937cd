// Package advice decides what may be offered to allow something that was
// blocked. A record's fix, `policy check` and `policy learn` all ask it.
//
// The tool chooses what it is refused, and people paste fixes unread. So what
// the rules lack is offered only in its narrowest form, and not at all if it
// would hand over a secret or a way out of the sandbox.
package advice

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// DefaultPreset has the file rules of a policy that states none.
const DefaultPreset = "strict"

// Advice is what to do about one violation.
type Advice struct {
	// Grant is the fix. It is empty if nothing may be offered.
	Grant grant.Grant
	// Reason is the violation's, with why there is no fix or what kind it is.
	Reason string
	// NeedsPerson says why only a person can tell whether this fix is safe. It is
	// empty if the fix may be tried unseen.
	NeedsPerson string
}

// Adviser advises for one policy on this host. It is safe for concurrent use,
// and looks at the host only when it is asked.
type Adviser struct {
	policy *policies.Policy

	places  func() *places
	network func() (*netrules.Rules, error)
	sources func() []source
}

// New returns an adviser. home may be empty.
func New(policy *policies.Policy, workdir, home string) *Adviser {
	a := &Adviser{policy: policy}
	a.places = sync.OnceValue(func() *places { return newPlaces(fsrules.Resolve(workdir), fsrules.Resolve(home)) })
	a.network = sync.OnceValues(func() (*netrules.Rules, error) { return netrules.Compile(policy, workdir, home) })
	a.sources = sync.OnceValue(loadSources)
	return a
}

// Advise judges a violation and what the rules found lacking for it.
func (a *Adviser) Advise(v records.Violation, lacks grant.Grant) Advice {
	switch {
	case lacks.Empty():
		return explainAbsence(v)
	case v.Kind == records.File || v.Kind == records.Exec:
		return a.adviseFile(v, lacks)
	case v.Kind == records.Syscall:
		return needingPerson(v, lacks, "It would let one process act as another; see syscalls.allow.")
	case v.Kind != records.Network:
		return Advice{Grant: lacks, Reason: v.Reason} // a rule for one request
	case a.policy.Offline:
		return withhold(v, "the no-network preset forbids adding a host or socket")
	case v.Operation == "listen":
		return needingPerson(v, lacks, "It would let other machines in; see sockets.listen.")
	case filepath.IsAbs(v.Target):
		return a.adviseSocket(v, lacks)
	}
	return a.adviseConnection(v, lacks)
}

// explainAbsence is for a violation for which the rules had no fix. Their reason
// names the restriction, unless the path merely lacks a grant that none could be.
func explainAbsence(v records.Violation) Advice {
	switch {
	case !slices.Equal(v.Policies, []string{"filesystem_policy"}):
	case v.Target == "/":
		return withhold(v, "it is the root directory")
	case grant.Grant{Files: grant.Files{ReadOnly: []string{v.Target}}}.IfWritable().Empty():
		return withhold(v, "its path cannot be written plainly in a policy")
	}
	return Advice{Reason: v.Reason}
}

func offer(reason string, g grant.Grant) Advice {
	return Advice{Grant: g.IfWritable(), Reason: reason}
}

// needingPerson passes on a fix that has only one form.
func needingPerson(v records.Violation, lacks grant.Grant, why string) Advice {
	return Advice{Grant: lacks, Reason: v.Reason, NeedsPerson: why}
}

func withhold(v records.Violation, why string) Advice {
	return Advice{Reason: addSentence(v.Reason, "No fix is offered: "+why+".")}
}

func addSentence(text, sentence string) string {
	return strings.TrimSuffix(text, ".") + ". " + sentence
}

// Unwritable says why a policy cannot name a path, or returns "". It accepts
// what the kernel could have reported and a reviewer can read.
func Unwritable(path string) string {
	switch {
	case !filepath.IsAbs(path) || filepath.Clean(path) != path || records.Printable(path) != path || strings.Contains(path, "${"):
		return "cannot be written plainly in a policy"
	// A grant follows links, so it would be for a file that the record does not name.
	case fsrules.Resolve(path) != path:
		return "leads elsewhere, through a symlink"
	}
	return ""
}
