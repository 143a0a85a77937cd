package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// maxLentEntries bounds the entries that are looked at for one kind of download.
const maxLentEntries = 512

// download is a directory that a program fills with versions of a browser, a
// runtime or a build tool. The tool must find the user's versions, and be able
// to add others, so the cache's directory gets a link to each of the user's.
type download struct {
	variable, below string // the tool's directory
	users           string
	depth           int // of the entries to link
}

func (s *Sandbox) lendDownloads(cache *os.Root) {
	home := s.Plan.Host.Home
	usersCache := s.usersDir("XDG_CACHE_HOME", ".cache")
	for _, d := range [...]download{
		{"XDG_CACHE_HOME", "ms-playwright", usersCache + "/ms-playwright", 1},
		{"XDG_CACHE_HOME", "Cypress", usersCache + "/Cypress", 2}, // it notes its checks beside each version
		{"XDG_CACHE_HOME", "puppeteer", home + "/.cache/puppeteer", 2},
		{"COREPACK_HOME", "v1", usersCache + "/node/corepack/v1", 3},
		{"XDG_DATA_HOME", "uv/python", s.usersDir("XDG_DATA_HOME", ".local/share") + "/uv/python", 2}, // uv passes over a linked version
		{"GRADLE_USER_HOME", "wrapper/dists", home + "/.gradle/wrapper/dists", 3},
		{"MAVEN_USER_HOME", "wrapper/dists", home + "/.m2/wrapper/dists", 2},
	} {
		if dir := s.inCache(d.variable); dir != "" {
			l := lender{sandbox: s, cache: cache, entriesLeft: maxLentEntries}
			l.lend(dir+"/"+d.below, d.users, d.depth)
		}
	}
}

type lender struct {
	sandbox     *Sandbox
	cache       *os.Root
	entriesLeft int
}

// lend links what the user has and dir lacks, and takes back what the user no longer has.
func (l *lender) lend(dir, users string, depth int) {
	var offered []string
	if l.sandbox.mayRead(users) {
		offered = l.list(os.OpenFile, users)
	}
	present := l.list(l.cache.OpenFile, dir)
	for _, name := range offered {
		switch {
		case depth > 1:
			l.lend(dir+"/"+name, users+"/"+name, depth-1)
		case !slices.Contains(present, name) && l.sandbox.makeDirForTool(l.cache, dir) == nil:
			_ = l.cache.Symlink(users+"/"+name, dir+"/"+name) // another run may have been first
		}
	}
	for _, name := range present {
		if !slices.Contains(offered, name) {
			l.takeBack(dir+"/"+name, users+"/"+name, depth)
		}
	}
}

// takeBack removes links that would stand in the way of a new download.
func (l *lender) takeBack(entry, users string, depth int) (removed bool) {
	if depth == 1 {
		target, _ := l.cache.Readlink(entry)
		return target == users && l.cache.Remove(entry) == nil
	}
	for _, name := range l.list(l.cache.OpenFile, entry) {
		removed = l.takeBack(entry+"/"+name, users+"/"+name, depth-1) || removed
	}
	return removed && l.cache.Remove(entry) == nil
}

// list leaves out locks and a downloader's own notes, which it needs to write.
func (l *lender) list(open func(string, int, os.FileMode) (*os.File, error), dir string) []string {
	if l.entriesLeft <= 0 {
		return nil
	}
	file, err := open(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(l.entriesLeft)
	l.entriesLeft -= len(names)
	return slices.DeleteFunc(names, func(name string) bool {
		isNote := name[0] == '.' && name != ".corepack" || name == "binary_state.json" || name == "__dirlock"
		return isNote || strings.HasSuffix(name, ".lck")
	})
}

// lendUserSite lets Python import what the user installed with pip install
// --user, though PYTHONUSERBASE has moved.
func (s *Sandbox) lendUserSite(cache *os.Root) {
	base := s.inCache("PYTHONUSERBASE")
	if base == "" {
		return
	}
	usersBase := s.Plan.Host.Home + "/.local"
	sites, _ := filepath.Glob(glob.Escape(usersBase) + "/lib/python*/site-packages") // the pattern is valid
	for _, site := range sites {
		dir := base + strings.TrimPrefix(site, usersBase)
		if !s.mayRead(site) || s.makeDirForTool(cache, dir) != nil {
			continue
		}
		// Only a new file is written, as an old one may be a hard link that a tool made.
		file, err := cache.OpenFile(dir+"/sandboxd.pth", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			continue
		}
		_, _ = file.WriteString("import site; site.addsitedir(" + strconv.QuoteToASCII(site) + ")\n")
		file.Close()
	}
}
