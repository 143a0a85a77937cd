package gitconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Sandbox describes the run that gets a copy of the caller's configuration.
type Sandbox struct {
	UserHome, ToolHome string
	// Exposed reports whether a tool could have chosen what a path holds.
	Exposed func(path string) bool
	// Readable reports whether the tool may read a file, whose path has no links.
	Readable func(path string) bool
}

// Copy is the caller's configuration, in the form that a tool may have it.
type Copy struct {
	Files     []File
	Variables map[string]string
}

// File is to be written in the tool's home.
type File struct {
	Path       string
	Text       []byte
	Executable bool
}

// CopyForTool returns what makes git act in the sandbox as it does for the
// caller, without the caller's secrets. A file that cannot be copied is named
// by its own path, so that git meets the policy's refusal and does not go on
// without it.
func CopyForTool(sandbox Sandbox) Copy {
	c := copier{Sandbox: sandbox, Copy: Copy{Variables: map[string]string{}}, gpgProgram: "gpg"}
	entries := c.systemEntries()
	for _, path := range globalFiles(c.UserHome) {
		entries = append(entries, c.topFile(path)...)
	}
	fromVariables := c.carry(variableEntries(), source{trusted: true})
	entries = slices.Concat(c.defaultFiles(entries), entries, c.keyring())
	if len(entries) > 0 {
		c.Files = append(c.Files, File{Path: c.ToolHome + "/.gitconfig", Text: format(entries)})
	}
	if len(fromVariables) > 0 {
		// These outrank a repository's own settings, as no file does.
		c.Variables["GIT_CONFIG_COUNT"] = "1"
		c.Variables["GIT_CONFIG_KEY_0"] = "include.path"
		c.Variables["GIT_CONFIG_VALUE_0"] = c.addFile("variables", format(fromVariables))
	}
	return c.Copy
}

type copier struct {
	Sandbox
	Copy
	system     []entry // of the file that git reads by itself in the sandbox
	opened     int
	signs      bool
	gpgProgram string
}

// source is where entries come from.
type source struct {
	path    string
	depth   int
	trusted bool // no tool had a hand in it, nor in the files that led to it
}

func (c *copier) systemEntries() []entry {
	const usual = "/etc/gitconfig"
	files := systemFiles()
	if !slices.Equal(files, []string{usual}) {
		c.Variables["GIT_CONFIG_NOSYSTEM"] = "1"
		if len(files) == 0 {
			return nil
		}
		return c.topFile(files[0])
	}
	// git reads this one for itself, but would look for "~/" in the tool's home.
	text, _ := readFile(usual)
	c.system, _ = parse(text)
	inHome := slices.DeleteFunc(slices.Clone(c.system), func(e entry) bool {
		c.noteSigning(e)
		return !strings.HasPrefix(e.value, "~/")
	})
	return c.carry(inHome, source{path: usual, trusted: !c.Exposed(usual)})
}

func (c *copier) topFile(path string) []entry {
	_, err := os.Stat(path)
	if err != nil {
		return nil // git passes over it too
	}
	return c.include(path, source{trusted: true})
}

// include returns the entries that stand for a whole file.
func (c *copier) include(path string, from source) []entry {
	file := source{path: path, depth: from.depth + 1, trusted: from.trusted && !c.Exposed(path)}
	mayCopy := c.Readable
	if file.trusted {
		mayCopy = func(string) bool { return true }
	}
	text, err := c.read(file, mayCopy)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && from.depth == 0 {
		return nil
	}
	entries, parseErr := parse(text)
	if err != nil || parseErr != nil {
		return []entry{{key: "include.path", value: path}}
	}
	return c.carry(entries, file)
}

var errNotForTool = errors.New("the tool may not have a copy")

// read returns a file's text if mayCopy accepts its path without links. A path
// that a tool could have chosen must give it nothing that it could not read for
// itself. See TestCopyTakesNoFileThatAToolNames.
func (c *copier) read(file source, mayCopy func(real string) bool) ([]byte, error) {
	c.opened++
	if c.opened > maxFiles || file.depth > maxIncludeDepth+1 {
		return nil, errNotForTool
	}
	opened, err := openFile(file.path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	// Asked of the open file, since another run may be swapping links.
	real, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(opened.Fd())))
	if err != nil || strings.HasSuffix(real, " (deleted)") || !mayCopy(real) {
		return nil, errNotForTool
	}
	return readOpened(opened)
}

// looksIntended is false for a link from one of git's files to something else.
// A run in the user's dotfiles could have aimed the ignore list at a key.
func looksIntended(named, real string) bool {
	name := strings.ToLower(filepath.Base(real))
	if strings.TrimPrefix(filepath.Base(named), ".") == strings.TrimPrefix(filepath.Base(real), ".") {
		return true
	}
	isInName := func(word string) bool { return strings.Contains(name, word) }
	return slices.ContainsFunc(strings.Fields("ignore exclude attributes message commit template signers mailmap"), isInName)
}

func (c *copier) carry(entries []entry, from source) []entry {
	var carried []entry
	for _, e := range entries {
		switch {
		case e.isInclude():
			carried = append(carried, c.carryInclude(e, from)...)
		case hasWord(copiedPaths, e.pattern()):
			e.value = c.copyNamed(c.inUserHome(e.value), from.trusted)
			carried = append(carried, e)
		default:
			c.noteSigning(e)
			carried = append(carried, c.withoutSecrets(e)...)
		}
	}
	return append(carried, requireFilters(entries)...)
}

// copiedPaths are the keys that name a file which holds no secret by its nature.
const copiedPaths = "core.excludesfile core.attributesfile commit.template mailmap.file diff.orderfile " +
	"blame.ignorerevsfile fsck.skiplist gpg.*.allowedsignersfile gpg.*.revocationfile"

// carryInclude leaves a condition to git, which knows the repository at hand.
func (c *copier) carryInclude(e entry, from source) []entry {
	dir := filepath.Dir(from.path)
	path := expandPath(e.value, dir, c.UserHome)
	if !filepath.IsAbs(path) {
		return nil
	}
	included := c.include(path, from)
	if e.key == "include.path" || len(included) == 0 {
		return included
	}
	_, condition, _ := e.parts()
	kind, pattern, _ := strings.Cut(condition, ":")
	start, rest, _ := strings.Cut(pattern, "/")
	if strings.HasPrefix(kind, "gitdir") && (start == "~" || start == ".") {
		base := resolved(c.UserHome)
		if start == "." {
			base = filepath.Dir(resolved(from.path))
		}
		literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
		condition = kind + ":" + literal.Replace(base) + "/" + rest
	}
	return []entry{{key: "includeif." + withoutLogins(condition) + ".path", value: c.addFile("include", format(included))}}
}

func resolved(path string) string {
	real, _ := filepath.EvalSymlinks(path)
	return cmp.Or(real, path)
}

// inUserHome spells out a leading "~/", which in the sandbox is the tool's home.
func (c *copier) inUserHome(path string) string {
	plain := strings.TrimPrefix(path, ":(optional)")
	if !strings.HasPrefix(plain, "~") {
		return path
	}
	return strings.TrimSuffix(path, plain) + cmp.Or(expandPath(plain, "", c.UserHome), plain)
}

// copyNamed returns the path under which the tool is to look for a file.
func (c *copier) copyNamed(value string, trusted bool) string {
	path := strings.TrimPrefix(value, ":(optional)")
	if !filepath.IsAbs(path) || !trusted || c.Exposed(path) {
		return value
	}
	text, err := c.read(source{path: path}, func(real string) bool { return looksIntended(path, real) })
	if err != nil {
		return value
	}
	return c.addFile(filepath.Base(path), text)
}

func (c *copier) addFile(name string, text []byte) string {
	path := fmt.Sprintf("%s/.gitconfig-%d-%.64s", c.ToolHome, len(c.Files), strings.TrimPrefix(name, "."))
	c.Files = append(c.Files, File{Path: path, Text: text})
	return path
}

// defaultFiles names the files that git reads when no key names others.
func (c *copier) defaultFiles(entries []entry) []entry {
	var defaults []entry
	for _, file := range [...]struct{ key, name string }{{"core.excludesfile", "ignore"}, {"core.attributesfile", "attributes"}} {
		sets := func(e entry) bool { return e.key == file.key }
		if slices.ContainsFunc(entries, sets) || slices.ContainsFunc(c.system, sets) {
			continue
		}
		path := xdgFile(c.UserHome, file.name)
		_, err := os.Stat(path)
		if err == nil {
			defaults = append(defaults, entry{key: file.key, value: c.copyNamed(path, true)})
		}
	}
	return defaults
}

// requireFilters makes git fail when the policy stops a filter. It would
// otherwise commit the file unfiltered, and exit 0.
func requireFilters(entries []entry) []entry {
	has := map[string]bool{}
	var filters []string
	for _, e := range entries {
		if hasWord("filter.*.clean filter.*.smudge filter.*.process", e.pattern()) && e.value != "" {
			has[e.key] = true
			_, name, _ := e.parts()
			filters = append(filters, "filter."+name+".")
		}
	}
	slices.Sort(filters)
	var added []entry
	for _, filter := range slices.Compact(filters) {
		added = append(added, entry{key: filter + "required", value: "true"})
		for _, direction := range [...]string{"clean", "smudge"} {
			if !has[filter+direction] && !has[filter+"process"] {
				added = append(added, entry{key: filter + direction, value: "cat"}) // a required filter needs both
			}
		}
	}
	return added
}

// HomePaths returns the paths, from the home directory, that a repository's own
// configuration names with "~/". A tool may have written them, so they must not
// be copied.
func HomePaths(configFile string) []string {
	text, _ := readFile(configFile)
	entries, _ := parse(text)
	var found []string
	for _, e := range entries {
		path, inHome := strings.CutPrefix(e.value, "~/")
		namesFile := e.isInclude() || hasWord(copiedPaths, e.pattern()) || hasWord(uncopiedPaths, e.key)
		if inHome && namesFile && filepath.IsLocal(path) {
			found = addPath(found, filepath.Clean(path))
		}
	}
	return found
}
