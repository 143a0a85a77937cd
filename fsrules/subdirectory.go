package fsrules

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // git names its objects by it
	"crypto/sha256"
	"fmt"
	"hash"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Git looks at its whole checkout, wherever it is started. In a subdirectory, a
// tool that is granted the repository may therefore list the checkout's
// directories, and read the files whose content git holds already.
//
// It goes by content, and not by the names in the index, because the tool can
// write the index. So the neighbours' untracked files and edits stay closed.

// maxIndexBytes is the size of the largest index that is searched.
const maxIndexBytes = 128 << 20

func (r *Rules) addCheckout() {
	c, found := r.workdirCheckout()
	if !found || c.top == r.workdir || r.covering(c.gitDir).level < Readable || !r.mayBeProject(c.top) {
		return
	}
	r.upwards.checkout = c
	// A commit must not pass over a hook for being unable to run it.
	for _, dir := range gitconfig.PlacesOf(c.allConfigs(r.host.Home), c.top, r.host.Home).Hooks {
		for _, hooks := range hookPaths(path.Clean(dir), c.top) {
			if paths.Within(hooks, c.top) {
				r.grantAbove(hooks)
			}
		}
	}
}

// inCheckout leaves out what the policy would hide at any depth of the workdir.
func (r *Rules) inCheckout(p string) bool {
	top := r.upwards.checkout.top
	if top == "" || !paths.Within(p, top) {
		return false
	}
	asInWorkdir := r.workdir + AnyEntry + p[len(top):]
	return r.excepted(asInWorkdir, hidden) == nil
}

func (r *Rules) readableInCheckout(p string) bool {
	if !r.inCheckout(p) {
		return false
	}
	if slices.Contains([]string{".git", ".gitignore", ".gitattributes"}, path.Base(p)) {
		return true
	}
	// This is how git tells a nested repository from a directory.
	if path.Base(p) == "HEAD" && isDotGit(parent(p)) {
		return true
	}
	// The innermost checkout may be a submodule.
	for dir := parent(p); paths.Within(dir, r.upwards.checkout.top); dir = parent(dir) {
		c, found := checkoutAt(dir)
		if found {
			return r.covering(c.gitDir).level >= Readable && r.upwards.indexes.hasContentOf(c.gitDir, p)
		}
	}
	return false
}

// indexes keeps the index that was last searched.
type indexes struct {
	mu      sync.Mutex
	version indexVersion
	text    []byte
}

type indexVersion struct {
	inode
	changed unix.Timespec
}

// hasContentOf reports whether a repository's index names the object that the file
// would be. Every version of the format holds those names as plain bytes.
func (x *indexes) hasContentOf(gitDir, file string) bool {
	content, ok := readUpwards(file, maxUpwardsBytes)
	if !ok {
		return false
	}
	index := x.read(gitDir)
	isNamed := func(blob []byte) bool {
		return bytes.Contains(index, objectName(sha1.New(), blob)) || //nolint:gosec // as above
			bytes.Contains(index, objectName(sha256.New(), blob))
	}
	if isNamed(content) {
		return true
	}
	// Git may have converted the line endings on the way out.
	stored := bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
	return len(stored) != len(content) && isNamed(stored)
}

func objectName(h hash.Hash, blob []byte) []byte {
	fmt.Fprintf(h, "blob %d\x00", len(blob))
	h.Write(blob)
	return h.Sum(nil)
}

func (x *indexes) read(gitDir string) []byte {
	var stat unix.Stat_t
	if unix.Lstat(gitDir+"/index", &stat) != nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	version := indexVersion{inode{stat.Dev, stat.Ino}, stat.Ctim}
	if version == x.version {
		return x.text
	}
	x.version = version
	x.text, _ = readUpwards(gitDir+"/index", maxIndexBytes)
	// With core.splitIndex, most entries are in these.
	shared, _ := filepath.Glob(glob.Escape(gitDir) + "/sharedindex.*")
	for _, name := range shared {
		part, _ := readUpwards(name, int64(maxIndexBytes-len(x.text)))
		x.text = append(x.text, part...)
	}
	return x.text
}
