package gitconfig

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	maxIncludeDepth = 10  // git's own limit
	maxFiles        = 256 // for one configuration, with all that it includes
)

var errNotRegular = errors.New("it is not a regular file")

// UserFiles returns the system and global files that git would read for the
// caller, in its order, whether or not they exist.
func UserFiles(home string) []string {
	return append(systemFiles(), globalFiles(home)...)
}

func systemFiles() []string {
	if isTrue(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		return nil
	}
	return filesFromVariable("GIT_CONFIG_SYSTEM", "/etc/gitconfig")
}

func globalFiles(home string) []string {
	var usual []string
	xdg := xdgFile(home, "config")
	if xdg != "" {
		usual = append(usual, xdg)
	}
	if home != "" {
		usual = append(usual, home+"/.gitconfig")
	}
	return filesFromVariable("GIT_CONFIG_GLOBAL", usual...)
}

func filesFromVariable(name string, usual ...string) []string {
	path, set := os.LookupEnv(name)
	if !set {
		return usual
	}
	if path == "" || path == os.DevNull {
		return nil
	}
	path, _ = filepath.Abs(path)
	return []string{path}
}

func xdgFile(home, name string) string {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if dir == "" && home == "" {
		return ""
	}
	path, _ := filepath.Abs(cmp.Or(dir, home+"/.config") + "/git/" + name)
	return path
}

func isTrue(value string) bool {
	return value != "" && !hasWord("0 false no off", strings.ToLower(value))
}

func readFile(path string) ([]byte, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readOpened(file)
}

// openFile never waits: a tool may have left a FIFO under the name.
func openFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

func readOpened(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	text, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if len(text) > MaxBytes {
		return nil, errTooLarge
	}
	return text, err
}

func (e entry) isInclude() bool {
	return e.key == "include.path" || e.pattern() == "includeif.*.path"
}

// expandPath makes a path-valued setting absolute, or returns "".
func expandPath(path, dir, home string) string {
	path = strings.TrimPrefix(path, ":(optional)")
	first, rest, _ := strings.Cut(path, "/")
	switch {
	case path == "":
		return ""
	case first == "":
		dir = "/"
	case first == "~":
		dir = home
	case first == "%(prefix)":
		dir = "/usr"
	case first[0] == '~':
		account, err := user.Lookup(first[1:])
		if err != nil {
			return ""
		}
		dir = account.HomeDir
	default:
		rest = path
	}
	if dir == "" {
		return ""
	}
	return join(dir, rest)
}

// join is filepath.Join, but ".." after a link goes where the kernel would go.
func join(dir, path string) string {
	for name := range strings.SplitSeq(path, "/") {
		if name == ".." {
			resolved, _ := filepath.EvalSymlinks(dir)
			dir = cmp.Or(resolved, dir)
		}
		dir = filepath.Join(dir, name)
	}
	return dir
}
