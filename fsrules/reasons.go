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
	case d.cause == owned:
		return fmt.Sprintf("%q is the sandbox's own, so every tool has %s access to it.", d.path, d.op)
	case d.Allowed && d.Rule == upwardsSource:
		return fmt.Sprintf("%q is among what tools look for above the workdir, so it is readable with the workdir.", d.path)
	case d.Allowed:
		return fmt.Sprintf("%s grants %s access to %q.", d.Rule, d.op, d.path)
	case d.cause == concealed && own:
		return fmt.Sprintf("%q belongs to sandboxd or to another sandbox, and no policy can grant it.", d.path)
	case d.cause == concealed && d.Rule == secretSource:
		return fmt.Sprintf("%q holds a credential; use its variable, whose placeholder is filled in on the way to the server.", d.path)
	case d.cause == concealed && d.Rule == defaultSource:
		return fmt.Sprintf("%q holds the user's keys, which are hidden even when the workdir is the home directory%s.", d.path, d.howToLift())
	case d.cause == concealed:
		return fmt.Sprintf("%q is hidden by protect.hidden at %s%s.", d.path, d.Rule, d.howToLift())
	case d.cause == runsLater:
		return d.dangerReason()
	case d.cause == linkNeedsDirectory:
		return fmt.Sprintf("%q is outside the paths that the policy lets this tool change, and only a grant of its whole directory could allow a symlink there.", d.path)
	case d.cause == foreignTmp:
		return fmt.Sprintf("%q was not made by a run in this workdir, and a grant of %s covers only what was; use another name, or $TMPDIR.", d.TmpEntry, parent(d.TmpEntry))
	case d.cause == madeSinceStart:
		return fmt.Sprintf("%q lies in a granted path that was made or replaced after this run began, so the kernel lets it run only from the next run on.", d.path)
	case d.cause == grantedSinceStart:
		return fmt.Sprintf("%q was granted after the sandbox began, and the kernel lets no program run from such a path; copy it to $TMPDIR, or list it in the policy.", d.path)
	case d.cause == protected && own:
		return fmt.Sprintf("%q is part of this run's own policy, records or limits, which a tool can never change.", d.path)
	case d.cause == protected:
		return fmt.Sprintf("%q is kept read-only by protect.read_only at %s%s.", d.path, d.Rule, d.howToLift())
	case d.cause == inTheWay:
		return fmt.Sprintf("Moving or replacing %q could get round a path that %s protects%s.", d.path, d.Rule, d.howToLift())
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

func (d Decision) howToLift() string {
	if d.liftable {
		return "; protect.except can let it through"
	}
	return ""
}

func (d Decision) dangerReason() string {
	var why string
	switch d.danger {
	case ownCopy:
		return fmt.Sprintf("%q is a name that sandboxd keeps for itself.", d.path)
	case gitHook:
		why = "is among a git repository's hooks, which would run later, outside the sandbox"
	case gitConfig:
		why = "is a git repository's configuration, in which only keys that run nothing may change, and only through git"
		if kindOf(parent(d.path), "") == sharedPart {
			why += " (git can take any directory with objects and refs in it for a repository)"
		}
	case gitPointer:
		why = "tells git where a repository's hooks and configuration are, so only git may write it"
	case gitDirectory:
		why = "cannot be made or moved, as git would then take other hooks or configuration for a repository's"
	case gitWorkTree:
		why = "is on the way to a submodule's work tree, so a link there would steer what git writes outside the sandbox"
	case namedByGit:
		why = "is, or leads to, a hook, script or configuration file that git would use later, outside the sandbox"
	case startUp:
		why = "is, or leads to, a start-up file or sandboxd's own program, which would run later, outside the sandbox"
	case harnessSettings:
		why = "is among the settings of an agent harness or of sandboxd, which decide what runs outside the sandbox"
	}
	return fmt.Sprintf("%q %s; protect.except can let it through.", d.path, why)
}
