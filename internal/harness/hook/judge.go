package hook

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// judge answers for one call that the harness carries out itself, outside the
// sandbox. It asks the policy what a command would be told.
type judge struct {
	*setup
	harness harness
	event   event
	// own are directories that the call may use without a grant.
	own []place

	violations []records.Violation
	// written lists the resolved paths that the call may write.
	written []string
	// removed lists the names that it may delete.
	removed []string
	// rewrote is set if the call is allowed only with the input as it is now.
	rewrote bool
	// note tells the model what the rewriting did.
	note string
}

// place is a directory of the harness's own, or of the session's.
type place struct {
	dir      string // resolved as far as no tool could have made it
	writable bool
}

// each applies acts to everything that a name in the input could mean.
func (j *judge) each(name string, acts ...func(*judge, string) error) error {
	readings, err := j.readings(name)
	if err != nil {
		return err
	}
	for _, act := range acts {
		for _, path := range readings {
			before := len(j.violations)
			err := act(j, path)
			if err != nil || len(j.violations) > before {
				return err
			}
		}
	}
	return nil
}

func (j *judge) read(path string) error {
	if j.settles(fsrules.Read, path) {
		return nil
	}
	answer, err := j.checker.Check(policies.Question{Read: path})
	return j.heed(records.File, string(fsrules.Read), answer, err)
}

func (j *judge) write(path string) error {
	if j.settles(fsrules.Write, path) {
		return nil
	}
	j.written = append(j.written, fsrules.Resolve(path))
	op := fsrules.Write
	if !exists(path) {
		op = fsrules.Create
	}
	answer, err := j.checker.Check(policies.Question{Write: path})
	return j.heed(records.File, string(op), answer, err)
}

func (j *judge) remove(path string) error {
	// A link to one of our own places is not itself in one.
	if j.isOwn(fsrules.Delete, filepath.Dir(path)) && j.settles(fsrules.Delete, path) {
		return nil
	}
	j.removed = append(j.removed, filepath.Join(fsrules.Resolve(filepath.Dir(path)), filepath.Base(path)))
	answer, err := j.checker.CheckRemoval(path)
	return j.heed(records.File, string(fsrules.Delete), answer, err)
}

// settles decides the paths that mean something else to the harness than to a
// command, and reports whether it did.
func (j *judge) settles(op fsrules.Op, path string) bool {
	if isProcessOrDevice(path) {
		j.refuse(records.Violation{Kind: records.File, Operation: string(op), Target: path,
			Reason: "The harness would open this outside the sandbox, where it is its own process or device. Use the shell tool."})
		return true
	}
	return j.isOwn(op, path)
}

// isProcessOrDevice finds names such as /proc/self/environ. Every sandbox may read
// that, but the harness's holds its keys. See TestHookKeepsTheHarnessProcessPrivate.
func isProcessOrDevice(path string) bool {
	resolved := fsrules.Resolve(path)
	if paths.Within(resolved, "/dev") && resolved != "/dev/null" {
		return true
	}
	return slices.ContainsFunc(paths.Steps(path), func(step string) bool {
		pid, _ := fsrules.ProcEntry(step + "/")
		return pid != 0 || step == "/proc/self" || step == "/proc/thread-self"
	})
}

// isOwn goes by where a path leads, so a link in an own place opens nothing else.
func (j *judge) isOwn(op fsrules.Op, path string) bool {
	resolved := fsrules.Resolve(path)
	inside := slices.ContainsFunc(j.own, func(p place) bool {
		return paths.Within(resolved, p.dir) && (p.writable || op == fsrules.Read)
	})
	if !inside {
		return false
	}
	outline := fsrules.NewOutline(j.plan.Bound, j.Workdir, j.plan.Host.Home)
	if op == fsrules.Read {
		return !outline.Hides(resolved)
	}
	return !outline.Protects(resolved)
}

// heed keeps an answer that is not a plain yes.
func (j *judge) heed(kind records.Kind, operation string, answer records.Answer, err error) error {
	if err != nil || answer.Decision == records.Allow {
		return err
	}
	if answer.Decision == records.RequiresApproval {
		answer.Decision = records.Deny
		answer.Reason += " Only a command can wait for approval, so use the shell tool."
	}
	j.violations = append(j.violations, records.Violation{Decision: answer.Decision, Kind: kind, Operation: operation,
		Target: answer.Target, Policies: answer.Policies, Reason: answer.Reason, Fix: answer.Fix})
	return nil
}

// refuse is for what no grant would allow.
func (j *judge) refuse(v records.Violation) {
	v.Decision = records.Deny
	v.Policies = []string{"sandboxd"}
	j.violations = append(j.violations, v)
}

func (j *judge) refuseTool(reason string) {
	j.refuse(records.Violation{Kind: records.Tool, Operation: "call", Target: fmt.Sprintf("%.200s", j.event.Tool), Reason: reason})
}

func (j *judge) refused() bool {
	return slices.ContainsFunc(j.violations, func(v records.Violation) bool { return v.Decision == records.Deny })
}
