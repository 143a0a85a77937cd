package fsrules

import (
	"cmp"
	"fmt"
)

// Policies lists the rules that decided, for a record.
func (d Decision) Policies() []string {
	return []string{cmp.Or(d.Rule, "filesystem_policy")}
}

// Reason says why, in one sentence.
func (d Decision) Reason() string {
	own := d.Rule == ownSource
	switch {
	case d.Allowed:
		return fmt.Sprintf("%s grants %s access to %q.", d.Rule, d.op, d.path)
	case d.cause == concealed && own:
		return fmt.Sprintf("%q belongs to sandboxd or to another sandbox, and no policy can grant it.", d.path)
	case d.cause == concealed && d.Rule == secretSource:
		return fmt.Sprintf("%q holds a credential; use its variable, whose placeholder is filled in on the way to the server.", d.path)
	case d.cause == concealed:
		return fmt.Sprintf("%q is hidden by protect.hidden at %s.", d.path, d.Rule)
	case d.cause == protected && own:
		return fmt.Sprintf("%q is part of this run's own policy, records or limits, which a tool can never change.", d.path)
	case d.cause == protected:
		return fmt.Sprintf("%q is kept read-only by protect.read_only at %s.", d.path, d.Rule)
	case d.cause == inTheWay:
		return fmt.Sprintf("Moving or replacing %q could get round a path that %s protects.", d.path, d.Rule)
	case d.cause == notPublic && d.op == Exec:
		return fmt.Sprintf("%q is granted by %s in a way that lets no program run from it; list it in read_only.", d.path, d.Rule)
	case d.cause == notPublic:
		return fmt.Sprintf("%q is not world-readable, and %s grants only what is.", d.path, d.Rule)
	case d.cause == unlistedProgram:
		return fmt.Sprintf("%q is not among the programs in exec.allow.", d.path)
	case d.cause == shell:
		return fmt.Sprintf("%q is a shell and the policy says exec.shell: false; run the program directly.", d.path)
	case d.cause == loader:
		return fmt.Sprintf("%q is the dynamic loader, which would start a program past the exec rules; run the program directly.", d.path)
	case d.op == Read || d.op == Exec:
		return fmt.Sprintf("%q is outside the paths that the policy lets this tool read.", d.path)
	}
	return fmt.Sprintf("%q is outside the paths that the policy lets this tool change; write to the workdir or $TMPDIR instead.", d.path)
}
