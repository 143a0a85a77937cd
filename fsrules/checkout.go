package fsrules

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
)

// checkout is a directory with a .git entry, and the repository that it leads to.
type checkout struct {
	top       string
	gitDir    string
	commonDir string // holds the hooks and the configuration
}

// checkoutAt follows a directory's .git entry, as git does. What git would not
// take for a repository is left unread: no rule has judged what is in it.
func checkoutAt(top string) (checkout, bool) {
	c := checkout{top: top, gitDir: top + "/.git"}
	switch typeAt(c.gitDir) {
	case 0:
		return checkout{}, false
	case unix.S_IFREG:
		c.gitDir = pathInFile(c.gitDir, "gitdir: ")
	}
	if c.gitDir == "" || kindOf(c.gitDir, "") == noRepository {
		return checkout{}, false
	}
	c.commonDir = pathInFile(c.gitDir+"/commondir", "")
	if c.commonDir == "" || kindOf(c.commonDir, "") == noRepository {
		c.commonDir = c.gitDir
	}
	return c, true
}

// workdirCheckout returns the innermost checkout that the workdir lies in.
func (r *Rules) workdirCheckout() (checkout, bool) {
	for dir := r.workdir; dir != ""; dir = parent(dir) {
		c, found := checkoutAt(dir)
		if found {
			return c, true
		}
	}
	return checkout{}, false
}

func (c checkout) ownConfigs() []string {
	return []string{c.commonDir + "/config", c.gitDir + "/config.worktree"}
}

func (c checkout) allConfigs(home string) []string {
	return append(gitconfig.UserFiles(home), c.ownConfigs()...)
}

// pathInFile reads one of git's files that hold a path. It returns "" if there is none.
func pathInFile(name, prefix string) string {
	text, err := readSmallFile(name)
	named, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if err != nil || !ok || len(named) > unix.PathMax {
		return ""
	}
	return Resolve(absoluteFrom(parent(name), named))
}

func absoluteFrom(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}
