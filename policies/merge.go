package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// merge combines files: grants add up, and the tighter limit and every
// restriction win. Defaults come last, so that a file which is silent about
// something never loosens what another says.
func merge(layers []*layer) (*Policy, Problems) {
	var all layer
	var problems Problems
	for _, l := range layers {
		all.addGrants(l)
		all.addRestrictions(l)
		problems = append(problems, agree("run_as_user", &all.Process.RunAsUser, l.Process.RunAsUser, l.userAt)...)
		problems = append(problems, agree("run_as_group", &all.Process.RunAsGroup, l.Process.RunAsGroup, l.groupAt)...)
		problems = append(problems, all.addToolPolicy(l)...)
		all.Warnings = append(all.Warnings, l.Warnings...)
		all.file = cmp.Or(l.namedLast, l.file, all.file)
		all.extended = append(all.extended, l.extended...)
		all.texts += l.texts
		all.Files = union(all.Files, l.Files...)
		all.Clients.add(l.Clients)
	}
	if !all.hasFilesystem {
		strict, errs := readSource(defaultPreset)
		all.addGrants(strict)
		all.Filesystem.Default = true
		problems = append(problems, errs...)
	}
	if fs := all.Filesystem; len(fs.ReadOnly)+len(fs.ReadWrite)+len(fs.ReadPublic) > maxPaths {
		problems = append(problems, all.at.problem(fmt.Sprintf("filesystem_policy has more than %d paths", maxPaths), "list their parent directories"))
	}
	all.addSystemPaths(layers)
	if all.OnViolation != Continue && all.Watch != WatchAll {
		problems = append(problems, all.onViolationAt.problem(
			fmt.Sprintf("on_violation: %s needs watch: all, but watch is %s", all.OnViolation, all.Watch), "nothing can follow a denial that is not watched"))
	}
	all.Warnings = slices.Concat(all.Warnings, all.idleSharedTmp(), all.Protect.idleExcepts())
	problems = append(problems, checkOverlaps(all.Network)...)
	problems = append(problems, all.checkMiddlewares()...)
	if len(all.Credentials) > maxCredentials {
		problems = append(problems, all.Credentials[maxCredentials].at.problem(fmt.Sprintf("the policy has more than %d credentials", maxCredentials), ""))
	} else if problems == nil {
		problems = all.checkCredentials()
		all.Warnings = append(all.Warnings, all.missingSigningKeys()...)
	}
	slices.SortFunc(all.Network, func(a, b Entry) int { return cmp.Compare(a.Key, b.Key) })
	return &all.Policy, problems
}

func (l *layer) addGrants(more *layer) {
	if more.hasFilesystem {
		l.hasFilesystem = true
		l.at = more.at
	}
	fs := &l.Filesystem
	fs.IncludeWorkdir = fs.IncludeWorkdir || more.Filesystem.IncludeWorkdir
	fs.ReadOnly = unionPaths(fs.ReadOnly, more.Filesystem.ReadOnly)
	fs.ReadWrite = unionPaths(fs.ReadWrite, more.Filesystem.ReadWrite)
	fs.ReadPublic = unionPaths(fs.ReadPublic, more.Filesystem.ReadPublic)
	if more.Filesystem.SharedTmp {
		fs.SharedTmp = true
		l.sharedTmpAt = more.sharedTmpAt
	}
	l.Protect.Except = unionPaths(l.Protect.Except, more.Protect.Except)
	l.Exec.Allow = unionPaths(l.Exec.Allow, more.Exec.Allow)
	l.MCPShell = l.MCPShell || more.MCPShell
	l.Syscalls.Allow = union(l.Syscalls.Allow, more.Syscalls.Allow...)
	l.Sockets.Listen = l.Sockets.Listen.union(more.Sockets.Listen)
	l.Sockets.Unix = unionPaths(l.Sockets.Unix, more.Sockets.Unix)
	l.Sockets.SSHAgent = l.Sockets.SSHAgent || more.Sockets.SSHAgent
	l.Environment.Pass = union(l.Environment.Pass, more.Environment.Pass...)
	if l.Environment.Set == nil {
		l.Environment.Set = more.Environment.Set
	}
	maps.Copy(l.Environment.Set, more.Environment.Set)
	l.Environment.Path = unionPaths(l.Environment.Path, more.Environment.Path)
	l.addEntries(more.Network)
	l.Credentials = append(l.Credentials, more.Credentials...)
}

// addEntries renames an entry whose key is taken. Joining the two would let
// each one's binaries reach the other's endpoints.
func (l *layer) addEntries(entries []Entry) {
	taken := make(map[string]bool, len(l.Network))
	for _, entry := range l.Network {
		taken[entry.Key] = true
	}
	for _, entry := range entries {
		entry.Key = freeKey(entry.Key, func(key string) bool { return taken[key] })
		taken[entry.Key] = true
		l.Network = append(l.Network, entry)
	}
}

// freeKey returns the first of stem, stem_2, stem_3 and so on that is not taken.
func freeKey(stem string, taken func(key string) bool) string {
	key := stem
	for n := 2; taken(key); n++ {
		key = stem + "_" + strconv.Itoa(n)
	}
	return key
}

func (l *layer) addRestrictions(more *layer) {
	l.Landlock.HardRequirement = l.Landlock.HardRequirement || more.Landlock.HardRequirement
	l.Protect.ReadOnly = unionPaths(l.Protect.ReadOnly, more.Protect.ReadOnly)
	l.Protect.Hidden = unionPaths(l.Protect.Hidden, more.Protect.Hidden)
	l.DeniedHosts = unionDenied(l.DeniedHosts, more.DeniedHosts)
	l.Exec.Restricted = l.Exec.Restricted || more.Exec.Restricted
	l.Exec.NoShell = l.Exec.NoShell || more.Exec.NoShell
	l.addMiddlewares(more.Middlewares)

	l.Limits.tighten(more.Limits)

	l.addUndo(more)
	if more.WatchSource != "" && (l.WatchSource == "" || more.Watch < l.Watch) {
		l.Watch = more.Watch
		l.WatchSource = more.WatchSource
	}
	if more.OnViolation != Continue && l.OnViolation != Kill {
		l.OnViolation = more.OnViolation
		l.onViolationAt = more.onViolationAt
	}
}

func (l *Limits) tighten(other Limits) {
	tighten(&l.Timeout, other.Timeout)
	tighten(&l.CPUTime, other.CPUTime)
	tighten(&l.Idle, other.Idle)
	tighten(&l.CPUs, other.CPUs)
	tighten(&l.Memory, other.Memory)
	tighten(&l.Pids, other.Pids)
	tighten(&l.Output, other.Output)
	tighten(&l.FileSize, other.FileSize)
}

func tighten[T time.Duration | int64 | float64](limit *T, other T) {
	if other > 0 && (*limit == 0 || other < *limit) {
		*limit = other
	}
}

// agree merges an identity. Neither of two is the tighter, so they must match.
func agree(key string, have *string, next string, at position) Problems {
	if *have != "" && next != "" && *have != next {
		return Problems{at.problem(fmt.Sprintf("%s is %s here, but %s in an earlier policy", key, next, *have), "set it in one file only")}
	}
	*have = cmp.Or(*have, next)
	return nil
}

// unionPaths keeps the first mention of a path, unless only a later one wants
// to hear that it is missing.
func unionPaths(set, more []Path) []Path {
	for _, p := range more {
		i := slices.IndexFunc(set, func(q Path) bool { return q.Text == p.Text })
		if i < 0 {
			set = append(set, p)
		} else if set[i].Optional && !p.Optional {
			set[i] = p
		}
	}
	return set
}
