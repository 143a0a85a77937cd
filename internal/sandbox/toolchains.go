package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// The toolchain presets move each package manager's directories into the cache.
// This file does for those managers what a variable cannot.

const (
	// usersFiles are looked for in $HOME, whatever the variables say.
	usersFiles = ".tool-versions .asdf .nvm .nodenv .pyenv .goenv .rbenv .rubies .jenv .jdks .m2/toolchains.xml"
	// keptDirectories are filled in $HOME, whatever the variables say.
	keptDirectories = ".cache .local"
	keptForJava     = ".ivy2 .sbt"

	maxNpmrcBytes = 1 << 20
)

// hasToolchain reports whether the policy has a toolchain preset's directories.
func (s *Sandbox) hasToolchain() bool { return s.inCache("XDG_BIN_HOME") != "" }

// inCache returns where in the cache a variable points, or "" if it points elsewhere.
func (s *Sandbox) inCache(variable string) string {
	dir := filepath.Clean(s.env[variable])
	if s.Plan.Cache == "" || !paths.Within(dir, s.Plan.Cache) {
		return ""
	}
	return strings.TrimPrefix(dir[len(s.Plan.Cache):], "/")
}

// mayRead reports whether a path exists, and the policy lets the tool read it.
func (s *Sandbox) mayRead(path string) bool {
	if unix.Access(path, unix.F_OK) != nil {
		return false
	}
	return s.files.Decide(fsrules.Read, fsrules.Resolve(path)).Allowed
}

// configureManagers writes what npm, pnpm and RubyGems need beyond their variables.
func (s *Sandbox) configureManagers(home *os.Root) error {
	if !s.hasToolchain() {
		return nil
	}
	s.findUsersGems()
	err := errors.Join(s.configureNpm(), s.configurePnpm(home))
	if err != nil {
		return fmt.Errorf("configure the package managers: %w", err)
	}
	return nil
}

// configureNpm undoes two effects of a new prefix: npm would look there for its
// global settings, and nvm refuses to work while the variable is set.
func (s *Sandbox) configureNpm() error {
	const prefix, settings = "npm_config_prefix", "npm_config_globalconfig"
	if s.inCache(prefix) == "" || s.env[settings] != "" {
		return nil
	}
	global := s.globalNpmrc()
	if !s.mayRead(s.env["NVM_DIR"] + "/nvm.sh") {
		if global != "" {
			s.env[settings] = global
		}
		return nil
	}
	text := fmt.Sprintf("%s\nprefix=%s\n", readPublicFile(global), s.env[prefix])
	delete(s.env, prefix)
	s.env[settings] = s.dirs.Home + "/.sandboxd-npmrc"
	return s.writeForTool(s.env[settings], []byte(text))
}

// globalNpmrc returns the global settings of the tool's npm, if it may read them.
func (s *Sandbox) globalNpmrc() string {
	node, err := s.Plan.FindProgram([]string{"node"}, s.env["PATH"], s.Plan.Host.Workdir)
	if err != nil || !filepath.IsAbs(node) {
		return ""
	}
	prefix := filepath.Dir(filepath.Dir(fsrules.Resolve(node)))
	candidates := []string{prefix + "/etc/npmrc"}
	if prefix == "/usr" {
		candidates = append(candidates, "/etc/npmrc") // where distributions put it
	}
	for _, file := range candidates {
		// A tool that could change the path could have us copy any file.
		if s.mayRead(file) && !s.files.Exposes(file) && !paths.Within(file, s.Plan.Cache) {
			return file
		}
	}
	return ""
}

// readPublicFile returns nothing of a file that other users cannot read, since
// the tool may be one.
func readPublicFile(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode()&unix.S_IROTH == 0 {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, maxNpmrcBytes))
	return text
}

// configurePnpm names the store for pnpm 10 and earlier, which would try to make
// one at the top of the workdir's file system. npm warns of their variable for it.
func (s *Sandbox) configurePnpm(home *os.Root) error {
	const store, settings = "pnpm_config_store_dir", ".config/pnpm/rc"
	if s.inCache(store) == "" {
		return nil
	}
	if err := s.makeDirForTool(home, filepath.Dir(settings)); err != nil {
		return err
	}
	text, _ := home.ReadFile(settings) // a source preset may have written some
	return s.writeForTool(home.Name()+"/"+settings, fmt.Appendf(text, "\nstore-dir=%s\n", s.env[store]))
}

// findUsersGems keeps the user's gems in sight, though GEM_HOME has moved.
func (s *Sandbox) findUsersGems() {
	if s.inCache("GEM_HOME") == "" {
		return
	}
	dirs := filepath.SplitList(s.env["GEM_PATH"])
	candidates := []string{os.Getenv("GEM_HOME")}
	for _, parent := range [...]string{s.Plan.Host.Home + "/.gem/ruby", s.usersDir("XDG_DATA_HOME", ".local/share") + "/gem/ruby"} {
		versions, _ := filepath.Glob(glob.Escape(parent) + "/*") // the pattern is valid
		candidates = append(candidates, versions...)
	}
	for _, dir := range candidates {
		if dir != "" && !slices.Contains(dirs, dir) && s.mayRead(dir+"/specifications") {
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) > 0 {
		s.env["GEM_PATH"] = strings.Join(dirs, ":") + ":" // the last colon keeps Ruby's own
	}
}

// usersDir returns the directory that the caller's variable names, or else one in their home.
func (s *Sandbox) usersDir(variable, inHome string) string {
	return cmp.Or(os.Getenv(variable), s.Plan.Host.Home+"/"+inHome)
}

// linkToolchains makes the usual names in the private home lead to the user's
// installations and to the cache. It grants nothing, and reports no error: what
// an earlier tool left in the cache must not stop this one from starting.
func (s *Sandbox) linkToolchains(home *os.Root) {
	if !s.hasToolchain() {
		return
	}
	// Tools write the cache, so no link that they left there may lead us out of it.
	cache, err := os.OpenRoot(s.Plan.Cache)
	if err != nil {
		return
	}
	defer cache.Close()

	link := func(name, target string) {
		if s.makeDirForTool(home, filepath.Dir(name)) == nil {
			_ = home.Symlink(target, name) // a file of ours keeps its name
		}
	}
	keep := func(name, dir string) {
		if isDirectory(s.Plan.Cache+"/"+dir) || s.makeDirForTool(cache, dir) == nil {
			link(name, s.Plan.Cache+"/"+dir)
		}
	}
	for name := range strings.FieldsSeq(usersFiles) {
		if target := s.Plan.Host.Home + "/" + name; s.mayRead(target) {
			link(name, target)
		}
	}
	for name := range strings.FieldsSeq(keptDirectories) {
		keep(name, "home/"+name)
	}
	if s.inCache("GRADLE_USER_HOME") != "" {
		for name := range strings.FieldsSeq(keptForJava) {
			keep(name, "home/"+name)
		}
		keep(".m2/repository", "maven") // for Gradle's mavenLocal() and sbt
	}
	s.lendDownloads(cache)
	s.lendUserSite(cache)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
