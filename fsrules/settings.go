package fsrules

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// An agent harness runs the hooks and servers that a project's settings name,
// unconfined, and those settings can switch sandboxd off.
//
// At the top of a granted tree, a harness's whole directory is protected.
// Further down only its settings files are, and a tool may still make and remove
// exact copies of the workdir's, as git worktree and cp do.

func isSettingsDir(name string) bool {
	return isAmong(name, ".claude", ".codex", ".gemini", ".sandboxd")
}

func isLoneSettingsFile(name string) bool { return isAmong(name, ".mcp.json", ".claude.json") }

// runsFrom reports whether an entry of a settings directory can make code run.
func runsFrom(dir, entry string) bool {
	return isAmong(dir, ".sandboxd") || isAmong(entry, "settings.json", "settings.local.json", "config.toml", "hooks.json", "hooks")
}

// holdsDependencies reports whether a directory is a package manager's. Packages
// ship their authors' settings by mistake, and nobody starts a harness in one.
func holdsDependencies(name string) bool {
	return hasPrefixFold(name, "node_modules") || isAmong(name, "site-packages", "vendor")
}

// namesBelow splits p below the top of its grant.
func namesBelow(p string, c cover) []string {
	if p == c.top {
		return nil
	}
	return strings.Split(p[len(c.top)+1:], "/")
}

// inProject reports whether someone could start a harness at p. The private and
// temporary directories are no project, and a harness would ask before it trusts one.
func inProject(p string, c cover) bool {
	if c.source == ownSource || c.ownEntriesOnly || c.level != Writable {
		return false
	}
	for _, name := range namesBelow(p, c) {
		if isSettingsDir(name) {
			break
		}
		if holdsDependencies(name) {
			return false
		}
	}
	return true
}

// settingsRole is what a path is to a harness.
type settingsRole uint8

const (
	notSettings settingsRole = iota
	settingsDir
	topSettings
	nestedSettings
)

// roleOf also returns, for nested settings, their path within their project.
func roleOf(p string, c cover) (role settingsRole, within string) {
	if !inProject(p, c) {
		return notSettings, ""
	}
	names := namesBelow(p, c)
	if top := path.Base(c.top); isSettingsDir(top) && len(names) > 0 && runsFrom(top, names[0]) {
		return topSettings, ""
	}
	for i, name := range names {
		last := i == len(names)-1
		switch {
		case isLoneSettingsFile(name) && i == 0:
			return topSettings, ""
		case isLoneSettingsFile(name):
			return nestedSettings, path.Join(names[i:]...)
		case !isSettingsDir(name):
		case last:
			return settingsDir, ""
		case isAmong(name, ".claude") && isAmong(names[i+1], "worktrees"):
			// Claude Code keeps whole checkouts there.
			return roleInCheckout(p, c, names[:i+2])
		case i == 0:
			return topSettings, ""
		case runsFrom(name, names[i+1]):
			return nestedSettings, path.Join(names[i:]...)
		}
	}
	return notSettings, ""
}

// roleInCheckout judges a path in the directory of checkouts that names lead to.
func roleInCheckout(p string, c cover, names []string) (settingsRole, string) {
	c.top = path.Join(c.top, path.Join(names...))
	return roleOf(p, c)
}

func (r *Rules) guardSettings(c change) guard {
	// Harnesses, and our guardrails, also look in the directories above a project.
	if name := path.Base(c.cover.top); c.cover.ownEntriesOnly && (isSettingsDir(name) || isLoneSettingsFile(name)) {
		return guard{danger: harnessSettings}
	}
	role, _ := roleOf(c.path, c.cover)
	if role == notSettings {
		return guard{}
	}
	if c.op == Create && c.holds == Directory && role != topSettings {
		return guard{}
	}
	if c.op == Delete && typeAt(c.path) == unix.S_IFDIR && role != topSettings {
		return guard{} // it must be empty
	}
	if c.op == Metadata && role != topSettings && parent(c.path) != c.cover.top {
		return guard{}
	}
	return guardCopiedFile(c, r.originalSettings(c.path, c.cover), harnessSettings)
}

// originalSettings returns the workdir's file that nested settings may be a
// copy of, or "".
func (r *Rules) originalSettings(p string, c cover) string {
	role, within := roleOf(p, c)
	if role != nestedSettings {
		return ""
	}
	return r.ifReadable(r.workdir + "/" + within)
}

// linkedSettings returns where the workdir's settings lead, if they are links.
func (r *Rules) linkedSettings() []string {
	var targets []string
	for name := range strings.FieldsSeq(".mcp.json .claude .claude/settings.json .claude/settings.local.json .claude/hooks " +
		".codex .codex/config.toml .codex/hooks.json .gemini .gemini/settings.json .sandboxd") {
		if p := r.workdir + "/" + name; typeAt(p) == unix.S_IFLNK {
			targets = append(targets, p)
		}
	}
	return targets
}
