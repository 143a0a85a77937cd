package policydiff

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

func process(a, b *side) (changes []Change) {
	identity := func(key, what, mine, theirs string) {
		switch {
		case theirs == "" || mine == theirs:
		case mine == "":
			changes = append(changes, change(b.at("process", key), "run as the caller's", what, "in place of", theirs))
		default:
			changes = append(changes, change(a.at("process", key), "run as", what, mine, "in place of", theirs))
		}
	}
	identity("run_as_user", "user", a.Process.RunAsUser, b.Process.RunAsUser)
	identity("run_as_group", "group", a.Process.RunAsGroup, b.Process.RunAsGroup)
	return changes
}

func landlock(a, b *side) []Change {
	if a.Landlock.HardRequirement || !b.Landlock.HardRequirement {
		return nil
	}
	return []Change{change(b.at("landlock", "compatibility"), "start without a path or a Landlock right (best_effort)")}
}

func syscalls(a, b *side) (changes []Change) {
	for _, name := range a.Syscalls.Allow {
		if !slices.Contains(b.Syscalls.Allow, name) {
			changes = append(changes, change(a.at("syscalls", "allow", name), "call", name))
		}
	}
	return changes
}

func sockets(a, b *side) (changes []Change) {
	gained := slices.DeleteFunc(slices.Clone(a.Sockets.Listen), b.Sockets.Listen.Has)
	for _, ports := range gained.Ranges() {
		changes = append(changes, change(a.at("sockets", "listen", ports.String()), "accept other machines on port", ports.String()))
	}
	if a.Sockets.SSHAgent && !b.Sockets.SSHAgent {
		changes = append(changes, change(a.at("sockets", "ssh_agent"), "sign with the keys of the caller's SSH agent"))
	}
	theirs := map[string]bool{}
	for _, socket := range b.Sockets.Unix {
		theirs[b.socket(socket)] = true
	}
	for _, socket := range a.Sockets.Unix {
		if !theirs[a.socket(socket)] {
			changes = append(changes, change(socket.Source, "connect to", socket.Text))
		}
	}
	return changes
}

func (s *side) socket(p policies.Path) string {
	if strings.HasPrefix(p.Text, "@") {
		return p.Text
	}
	return s.resolve(p)
}

func environment(a, b *side) (changes []Change) {
	for _, pattern := range a.Environment.Pass {
		if !b.passes(pattern) {
			changes = append(changes, change(a.at("environment", "pass", pattern), "read the caller's", pattern))
		}
	}
	for _, c := range b.Credentials {
		withholds := func(mine policies.Credential) bool { return mine.FromEnv == c.FromEnv }
		if c.FromEnv != "" && a.passes(c.FromEnv) && !slices.ContainsFunc(a.Credentials, withholds) {
			changes = append(changes, change(c.Source, "read the caller's", c.FromEnv, "which a credential withholds"))
		}
	}
	// Values may be secrets, so none is shown. Nor is one narrower than another:
	// setting a variable can turn a tool's own safeguard on or off.
	unordered := func(s *side, name, what string) {
		changes = append(changes, eitherWay(change(s.at("environment", "set", name), "run with", name, what)))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Environment.Set)) {
		if theirs, ok := b.Environment.Set[name]; !ok {
			unordered(a, name, "set")
		} else if theirs != a.Environment.Set[name] {
			unordered(a, name, "set to another value")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.Environment.Set)) {
		if _, ok := a.Environment.Set[name]; !ok {
			unordered(b, name, "no longer set")
		}
	}
	// A directory on PATH grants nothing, but changes which program a name means.
	if !slices.EqualFunc(a.Environment.Path, b.Environment.Path, func(x, y policies.Path) bool { return x.Text == y.Text }) {
		changes = append(changes, eitherWay(change(a.at("environment", "path"), "run with", "PATH", "ending in other directories")))
	}
	return changes
}

// passes reports whether environment.pass takes in every name that pattern does.
func (s *side) passes(pattern string) bool {
	return slices.ContainsFunc(s.Environment.Pass, func(outer string) bool {
		switch {
		case outer == pattern:
			return true
		case pattern == "HOME" || pattern == "TMPDIR" || pattern == "PWD":
			return false // no glob passes these
		case !strings.ContainsAny(pattern, `*?[{\`):
			return glob.MatchesName([]string{outer}, pattern)
		}
		return !strings.Contains(outer+pattern, "/") && s.globs.covered('/', pattern, outer)
	})
}

func limits(a, b *side) []Change {
	mine := a.Limits
	theirs := b.Limits
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	return slices.Concat(
		limit(a, b, "timeout", mine.Timeout, theirs.Timeout, time.Duration.String),
		limit(a, b, "cpu_time", mine.CPUTime, theirs.CPUTime, time.Duration.String),
		limit(a, b, "idle", mine.IdleLimit(), theirs.IdleLimit(), time.Duration.String),
		limit(a, b, "cpus", mine.CPUs, theirs.CPUs, func(n float64) string { return strconv.FormatFloat(n, 'g', -1, 64) }),
		limit(a, b, "memory", mine.Memory, theirs.Memory, size),
		limit(a, b, "pids", mine.Pids, theirs.Pids, count),
		limit(a, b, "output", mine.Output, theirs.Output, size),
		limit(a, b, "file_size", mine.FileSize, theirs.FileSize, size),
	)
}

func limit[T cmp.Ordered](a, b *side, key string, mine, theirs T, spell func(T) string) []Change {
	var unlimited T
	switch {
	case theirs == unlimited:
	case mine == unlimited:
		return []Change{change(b.at("limits", key), "unlimited", key, "in place of", spell(theirs))}
	case mine > theirs:
		return []Change{change(a.at("limits", key), key, "of", spell(mine), "in place of", spell(theirs))}
	}
	return nil
}

func size(bytes int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; bytes%1024 == 0 && len(units) > 1; units = units[1:] {
		bytes /= 1024
	}
	return strconv.FormatInt(bytes, 10) + units[0]
}

// watch counts although it enforces nothing: a denial that goes unrecorded
// escapes review.
func watch(a, b *side) []Change {
	if a.Watch <= b.Watch {
		return nil
	}
	return []Change{change(a.at("watch"), "unrecorded denials: watch", a.Watch.String(), "in place of", b.Watch.String())}
}

// undo counts for the same reason: what is not kept cannot be taken back.
func undo(a, b *side) (changes []Change) {
	mine := a.Undo
	theirs := b.Undo
	switch {
	case theirs.Off:
		return nil
	case mine.Off:
		return []Change{change(a.at("undo"), "changes that cannot be undone: undo is false")}
	}
	if mine.KeepFor() < theirs.KeepFor() {
		changes = append(changes, change(a.at("undo", "keep"), "undo for only", mine.KeepFor().String(), "in place of", theirs.KeepFor().String()))
	}
	if mine.MaxBytes() < theirs.MaxBytes() {
		changes = append(changes, change(a.at("undo", "max_size"), "undo of only", size(mine.MaxBytes()), "in place of", size(theirs.MaxBytes())))
	}
	return changes
}

func mcpShell(a, b *side) []Change {
	if !a.OffersShell() || b.OffersShell() {
		return nil
	}
	return []Change{change(a.at("mcp", "shell"), "offer a shell tool over MCP")}
}

func onViolation(a, b *side) []Change {
	switch {
	case a.OnViolation == policies.Ask && b.OnViolation != policies.Ask:
		return []Change{change(a.at("on_violation"), "ask a person for what no rule grants")}
	case a.OnViolation == policies.Continue && b.OnViolation == policies.Kill:
		return []Change{change(b.at("on_violation"), "continue after a violation")}
	}
	return nil
}
