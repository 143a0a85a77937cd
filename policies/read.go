package policies

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// layer is what one file says, before merging and defaults.
type layer struct {
	Policy
	fragment      bool // it has preset in place of version
	hasFilesystem bool
	hasUndo       bool
	hasOwnNetwork bool     // it has network rules that no fix brought
	reference     string   // how it was named, if it is one of our presets
	presets       []string // those that it names
	extends       []extension
	namedLast     string // see withExtended

	// Where the settings are that can clash with another file's.
	at, filesystemAt, userAt, groupAt, onViolationAt, classifierAt, notifyAt, sharedTmpAt position
}

// read returns as much of a file as could be understood, and its errors.
// reference is empty unless the file is one of our presets.
func read(name string, data []byte, reference string) (*layer, Problems) {
	return (&decoder{file: name, embedded: reference != ""}).readLayer(data, reference)
}

func (d *decoder) readLayer(data []byte, reference string) (*layer, Problems) {
	l := &layer{reference: reference}
	if root := d.parse(data); root != nil {
		l.hasOwnNetwork = hasOwnNetwork(root, data)
		joinPastedFixes(root, data)
		if d.embedded {
			l.Clients = d.fillParameters(root, reference)
		}
		top := value{d: d, name: "the policy", node: root, at: d.at(root)}.section()
		l.read(top)
		explainForeign(top)
	}
	if !d.embedded {
		d.explainPasted(data)
	}
	l.Warnings = d.warnings.tidy()
	return l, d.errors.tidy()
}

func (l *layer) read(top *section) {
	l.at = top.at
	version := top.get("version")
	preset := top.get("preset")
	l.readPresets(top.get("presets"))
	l.readExtends(top.get("extends"))
	l.readFilesystem(top.get("filesystem_policy"))
	l.readLandlock(top.get("landlock").section())
	l.readProcess(top.get("process").section())
	l.Network = readNetwork(top.get("network_policies"))
	l.DeniedHosts = readDeniedHosts(top.get("denied_hosts"))
	l.Credentials = readCredentials(top.get("credentials"))
	l.readLimits(top.get("limits").section())
	l.readEnvironment(top.get("environment").section())
	l.readProtect(top.get("protect").section())
	l.readExec(top.get("exec").section())
	l.readSyscalls(top.get("syscalls").section())
	l.readSockets(top.get("sockets").section())
	l.readReporting(top.get("watch"), top.get("on_violation"))
	l.readUndo(top.get("undo"))
	l.Tools = readTools(top.get("tools"))
	l.readToolPolicy(top.get("tool_policy").section())
	l.readApprovals(top.get("approvals").section())
	l.readMCP(top.get("mcp").section())
	l.Middlewares = readMiddlewares(top.get("network_middlewares"))
	top.close()

	switch {
	case version.written() && preset.written():
		top.d.fail(preset.keyAt, "preset marks a fragment, which has no version", "remove either preset or version")
	case preset.written():
		// A toolchain preset adds to the default file rules; it does not replace them.
		l.fragment = true
		l.hasFilesystem = l.hasFilesystem && !top.d.embedded
		about := preset.section()
		about.get("name").text()
		about.get("description").scalar(maxTextBytes)
		about.get("notes").prose()
		about.close()
	case version.written():
		if n := version.require().number(1, math.MaxUint32); n > 1 {
			version.fail(fmt.Sprintf("version %d is not supported", n), `write "version: 1"`)
		}
	case top.lacks("version", "preset"):
		top.fail("version is missing", `start the file with "version: 1"`)
	}
}

func (l *layer) readFilesystem(v value) {
	l.hasFilesystem = !v.blank()
	l.filesystemAt = v.keyAt
	s := v.section()
	sharedTmp := s.get("shared_tmp").require()
	l.sharedTmpAt = sharedTmp.at
	l.Filesystem = Filesystem{
		SharedTmp:      sharedTmp.flag(),
		IncludeWorkdir: s.get("include_workdir").flag(),
		ReadOnly:       paths(s.get("read_only"), literalPath),
		ReadWrite:      paths(s.get("read_write"), writablePath),
		ReadPublic:     paths(s.get("read_public"), literalPath),
	}
	s.close()
}

func paths(v value, read func(value) Path) []Path { return unionPaths(nil, collect(v, read)) }

func anyPath(v value) Path {
	text := v.pathText(isVariable)
	if text == "" {
		return Path{}
	}
	return Path{Text: text, Source: v.at.source(), Optional: v.d.embedded}
}

// plainPath refuses "..", which would let a path name one tree and grant another.
func plainPath(v value) Path {
	p := anyPath(v)
	if slices.Contains(strings.Split(p.Text, "/"), "..") {
		v.fail(fmt.Sprintf("path %q has a .. component", p.Text), "write the path that it leads to")
		return Path{}
	}
	return p
}

func anchoredPath(v value) Path {
	p := plainPath(v)
	if p.Text != "" && !p.Anchored() {
		v.fail(fmt.Sprintf("path %q is relative", p.Text), startHint)
		return Path{}
	}
	return p
}

// fixedPath is for keys that are read before a run has its cache or repository.
func fixedPath(read func(value) Path) func(value) Path {
	return func(v value) Path {
		p := read(v)
		if first, _, _ := strings.Cut(p.Text, "/"); first == cacheVariable || first == mainGitVariable {
			v.fail(fmt.Sprintf("%s cannot be used in %s", first, v.name), startHint)
			return Path{}
		}
		return p
	}
}

func literalPath(v value) Path {
	p := anchoredPath(v)
	if strings.Contains(p.Text, "*") {
		v.warn(fmt.Sprintf("path %q is taken literally, not as a glob", p.Text), "name the directory; everything beneath it is included")
	}
	return p
}

func writablePath(v value) Path {
	p := literalPath(v)
	if path.Clean(p.Text) == "/" {
		v.fail("/ cannot be read_write", "list the directories that the tool writes to")
	}
	return p
}

// checkGlob refuses a pattern that would match nothing, and so restrict nothing.
func checkGlob(v value, pattern string) {
	if _, err := glob.Compile(pattern, '/'); err != nil {
		v.fail(fmt.Sprintf("%q is not a valid glob: %v", pattern, err), "put a backslash before a character that is meant literally")
	}
}

func globOf(read func(value) Path) func(value) Path {
	return func(v value) Path {
		p := read(v)
		checkGlob(v, p.Text)
		return p
	}
}

func (l *layer) readLandlock(s *section) {
	l.Landlock.HardRequirement = s.get("compatibility").word("best_effort", "hard_requirement") == "hard_requirement"
	s.close()
}

func (l *layer) readProcess(s *section) {
	user := s.get("run_as_user")
	group := s.get("run_as_group")
	l.Process = Process{RunAsUser: identity(user), RunAsGroup: identity(group)}
	l.userAt = user.at
	l.groupAt = group.at
	s.close()
}

func identity(v value) string {
	text := v.text()
	if text == "" || text == "sandbox" {
		return text
	}
	// To setresuid, the largest id means "leave unchanged".
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 0 || id == math.MaxUint32 {
		v.failType(`"sandbox" or an id from 1 to 4294967294`, "leave it out to keep the caller's identity")
		return ""
	}
	return strconv.FormatUint(id, 10)
}

func (l *layer) readLimits(s *section) {
	const (
		mostPids       = 1 << 22 // the kernel's PID_MAX_LIMIT
		smallestMemory = 1 << 20
	)
	memory := s.get("memory")
	l.Limits = Limits{
		Timeout:  quantity(s.get("timeout"), ParseDuration),
		CPUTime:  quantity(s.get("cpu_time"), ParseDuration),
		Idle:     quantity(s.get("idle"), ParseDuration),
		CPUs:     quantity(s.get("cpus"), parseCPUs),
		Memory:   quantity(memory, ParseSize),
		Pids:     int64(s.get("pids").require().number(1, mostPids)),
		Output:   quantity(s.get("output"), ParseSize),
		FileSize: quantity(s.get("file_size"), ParseSize),
	}
	if m := l.Limits.Memory; m > 0 && m < smallestMemory {
		memory.warn(fmt.Sprintf("memory is %d bytes, too little for a program to start", m), "give a unit, as in 512MiB")
	}
	s.close()
}

func quantity[T time.Duration | int64 | float64](v value, parse func(string) (T, error)) T {
	text := v.require().text()
	if text == "" {
		return 0
	}
	q, err := parse(text)
	if err != nil {
		v.fail(fmt.Sprintf("%s: %v", v.name, err), "for no limit, leave the key out")
	}
	return q
}

func parseCPUs(text string) (float64, error) {
	// The scheduler's smallest quota is 1 ms of a 100 ms period.
	const least, most = 0.01, 8192
	if cpus, err := strconv.ParseFloat(text, 64); err == nil && cpus >= least && cpus <= most {
		return cpus, nil
	}
	return 0, fmt.Errorf("%q is not a number from %v to %v", text, least, most)
}

func (l *layer) readEnvironment(s *section) {
	l.Environment.Pass = collect(s.get("pass"), func(v value) string {
		name := v.text()
		if strings.Contains(name, "=") {
			v.fail("an item of pass is a name, and cannot contain =", "give values under environment.set")
		}
		v.failShellName(name)
		checkGlob(v, name)
		return name
	})
	for _, v := range s.get("set").pairs() {
		if l.Environment.Set == nil {
			l.Environment.Set = map[string]string{}
		}
		l.Environment.Set[v.name] = variable(v)
	}
	l.Environment.Path = paths(s.get("path"), searchedDirectory)
	s.close()
}

func searchedDirectory(v value) Path {
	p := literalPath(v)
	if strings.Contains(p.Text, ":") {
		v.fail(fmt.Sprintf("path %q has a colon, which PATH cannot hold", p.Text), "give each directory as an item of its own")
		return Path{}
	}
	return p
}

// variable reads a value of environment.set. It may be a secret, so messages
// do not quote it.
func variable(v value) string {
	text := v.scalar(maxEnvValueBytes)
	switch {
	case strings.Contains(v.name, "="):
		v.d.fail(v.keyAt, "a variable's name cannot contain =", `write "NAME: value"`)
	case isNull(v.node):
		v.fail(v.name+" has no value", `write "" for an empty one, or list it under environment.pass`)
	case strings.Contains(text, "\x00"):
		v.fail(v.name+" contains a NUL byte", "")
	case strings.Contains(text, "${"+v.name+"}") && !isVariable("${"+v.name+"}"):
		v.fail(fmt.Sprintf("${%s} is not expanded in the value of %[1]s", v.name), wholeValueHint(v.name))
	case v.failPlaceholder(strings.NewReplacer(workdirVariable, "", cacheVariable, "").Replace(text)):
	default:
		v.failShellValue(text)
	}
	return text
}

func (l *layer) readProtect(s *section) {
	l.Protect = Protect{
		ReadOnly: paths(s.get("read_only"), globOf(plainPath)),
		Hidden:   paths(s.get("hidden"), globOf(plainPath)),
		Except:   paths(s.get("except"), globOf(plainPath)),
	}
	s.close()
}

func (l *layer) readMCP(s *section) {
	l.MCPShell = s.get("shell").require().flag()
	s.close()
}

func (l *layer) readExec(s *section) {
	allow := s.get("allow")
	shell := s.get("shell").require()
	l.Exec = Exec{
		Allow: paths(allow, globOf(anchoredPath)),
		// Removing the last item must not allow every program.
		Restricted: allow.written(),
		NoShell:    shell.written() && !shell.flag(),
	}
	if allow.written() && !allow.given() {
		allow.warn("exec.allow is empty, so this file allows no program", "list the programs, or remove allow")
	}
	s.close()
}

func (l *layer) readSyscalls(s *section) {
	l.Syscalls.Allow = collect(s.get("allow"), func(v value) string { return v.word(LiftableSyscalls()...) })
	s.close()
}

func (l *layer) readSockets(s *section) {
	l.Sockets = Sockets{
		Listen:   readPortList(s.get("listen")),
		Unix:     paths(s.get("unix"), literalPath),
		SSHAgent: s.get("ssh_agent").flag(),
	}
	s.close()
}

func (l *layer) readReporting(watch, onViolation value) {
	words := []string{WatchAll: "all", WatchWrites: "writes", WatchNone: "none"}
	if i := slices.Index(words, watch.require().word(words...)); i >= 0 {
		l.Watch = Watch(i)
		l.WatchSource = watch.at.source()
	}
	words = []string{Continue: "continue", Kill: "kill", Ask: "ask"}
	if i := slices.Index(words, onViolation.require().word(words...)); i > 0 {
		l.OnViolation = OnViolation(i)
		l.onViolationAt = onViolation.at
	}
}
