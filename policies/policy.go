// Package policies loads, validates and merges policy files: OpenShell's YAML
// format plus sandboxd's own top-level keys.
//
// A policy is trusted to say what it means, but not to be well formed. Whatever
// cannot be understood is an error, and a key that has no effect draws a
// warning. The package reads the files it is given and nothing else, so paths
// are checked for their form and not for existence.
package policies

import (
	"cmp"
	"path"
	"strings"
	"time"
)

// Policy is the result of merging one or more files and applying defaults.
type Policy struct {
	Filesystem  Filesystem
	Landlock    Landlock
	Process     Process
	Network     []Entry // sorted by key
	DeniedHosts []DeniedHost
	Credentials []Credential
	Middlewares []Middleware // sorted by order
	Limits      Limits
	Environment Environment
	Protect     Protect
	Exec        Exec
	Syscalls    Syscalls
	Sockets     Sockets
	Watch       Watch
	WatchSource string // the line that sets Watch, if any does
	OnViolation OnViolation
	Undo        Undo
	Tools       []Tool
	ToolPolicy  ToolPolicy
	Approvals   Approvals
	MCPShell    bool // mcp.shell; see OffersShell
	Offline     bool // the no-network preset forbids adding a host or socket
	// Within is the named tool whose capabilities bound the grants. See Narrowed.
	Within *Tool

	Warnings []Problem
	Files    []string // absolute paths of the files read; presets are not files
	Clients  Clients  // what presets took from the user's npmrc and the like

	file  string // the absolute path of the last one
	texts string // the SHA-256 of each, in order

	extended []string
	ceilings []Ceiling
}

// File returns the absolute path of the last policy file that was loaded, or "".
func (p *Policy) File() string { return p.file }

// OffersShell reports whether "sandboxd mcp" has a shell tool.
func (p *Policy) OffersShell() bool { return p.MCPShell && !p.Exec.NoShell }

// Filesystem is filesystem_policy. Its paths are literal, never globs.
type Filesystem struct {
	Default        bool // no file has the section, so that of strict applies
	IncludeWorkdir bool
	ReadOnly       []Path
	ReadWrite      []Path
	ReadPublic     []Path // read-only, and for uid 0 only what is world-readable
	// SharedTmp makes a grant of /tmp or /var/tmp cover the host's whole
	// directory, and not only the entries that runs in this workdir made.
	SharedTmp bool
}

// Landlock is the landlock section.
type Landlock struct {
	HardRequirement bool // false means best_effort
}

// Process is the tool's identity. Each field is empty (the caller's),
// "sandbox", or a decimal id other than 0.
type Process struct {
	RunAsUser  string
	RunAsGroup string
}

// Limits bounds the whole process tree. Zero means unlimited.
type Limits struct {
	Timeout  time.Duration
	CPUTime  time.Duration
	CPUs     float64
	Memory   int64 // bytes
	Pids     int64
	Output   int64 // bytes per stream
	FileSize int64 // bytes
	// Idle is never unlimited. See IdleLimit.
	Idle time.Duration
}

const defaultIdle = time.Hour

// IdleLimit returns how long a session lasts with no call.
func (l Limits) IdleLimit() time.Duration { return cmp.Or(l.Idle, defaultIdle) }

// Environment adds to the variables that every tool gets.
type Environment struct {
	Pass []string // names or globs
	Set  map[string]string
	Path []Path // directories to add to the end of PATH
}

// Protect lists exceptions inside granted trees, as globs that may be relative
// to the workdir.
type Protect struct {
	ReadOnly []Path
	Hidden   []Path
	// Except lets paths through that a preset, or sandboxd's default, protects.
	// It does not lift a protect rule that a policy file wrote.
	Except []Path
}

// Exec restricts which programs may start.
type Exec struct {
	Allow      []Path // paths or globs
	Restricted bool   // an allow list was given, even an empty one
	NoShell    bool
}

// Syscalls lifts default refusals.
type Syscalls struct {
	Allow []string
}

// Sockets names what lies outside the sandbox's own sockets.
type Sockets struct {
	Listen Ports // ports reachable from other machines
	Unix   []Path
	// SSHAgent lets the tool sign with the keys of the caller's agent.
	SSHAgent bool
}

// Watch says which file denials are recorded. Recording less never widens what is
// allowed. It narrows it where reads then skip the broker, which grants those above the workdir.
type Watch int

// The values of watch, from the most recorded to the least.
const (
	WatchAll Watch = iota
	WatchWrites
	WatchNone
)

// String returns the policy file's word.
func (w Watch) String() string {
	switch w {
	case WatchWrites:
		return "writes"
	case WatchNone:
		return "none"
	default:
		return "all"
	}
}

// OnViolation says what follows a blocked action.
type OnViolation int

// The values of on_violation.
const (
	Continue OnViolation = iota
	Kill
	Ask // a person, where a fix would be offered
)

// String returns the policy file's word.
func (o OnViolation) String() string {
	switch o {
	case Kill:
		return "kill"
	case Ask:
		return "ask"
	default:
		return "continue"
	}
}

// Path is a path or glob as a policy wrote it.
type Path struct {
	Text     string // "~/" and "${workdir}/" are not expanded
	Source   string // "file:line"
	Optional bool   // from a preset, so its absence deserves no warning
}

// Expand returns the clean absolute form of p; a relative p starts at workdir.
// It returns "" if the directory that p needs is "", since "~/.ssh" must not
// turn into "/.ssh". If p is a glob, escape workdir and home first.
func (p Path) Expand(workdir, home string) string {
	if path.IsAbs(p.Text) {
		return path.Clean(p.Text)
	}
	base := workdir
	rest := p.Text
	switch first, after, _ := strings.Cut(p.Text, "/"); first {
	case "~":
		base = home
		rest = after
	case workdirVariable:
		rest = after
	case cacheVariable, mainGitVariable:
		base = "" // see Policy.Bind
	}
	if base == "" || p.Text == "" {
		return ""
	}
	return path.Join(base, rest)
}

// ExpandStart is Expand for a path that may have ".." after a symlink, which
// cleaning would misread. A relative path stays relative.
func (p Path) ExpandStart(workdir, home string) string {
	if first, rest, _ := strings.Cut(p.Text, "/"); first != "" && p.Anchored() {
		return Path{Text: first}.Expand(workdir, home) + "/" + rest
	}
	return p.Text
}

// Anchored reports whether p starts at "/", "~" or a variable.
func (p Path) Anchored() bool {
	first, _, _ := strings.Cut(p.Text, "/")
	return path.IsAbs(p.Text) || first == "~" || isVariable(first)
}
