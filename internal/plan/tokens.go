package plan

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// maxInstallerFileBytes is how much of such a file is searched for a token.
const maxInstallerFileBytes = 1 << 20

// installerFiles returns where, in a directory of installed programs, their
// installer notes the registry that it used, with any token.
func installerFiles(dir string) string {
	switch strings.TrimPrefix(filepath.Base(dir), ".") {
	case "nvm":
		return "versions/node/*/etc/npmrc"
	case "fnm":
		return "node-versions/*/installation/etc/npmrc"
	case "volta":
		return "tools/image/node/*/etc/npmrc"
	case "nodenv":
		return "versions/*/etc/npmrc"
	case "mise":
		return "installs/node/*/etc/npmrc"
	case "asdf":
		return "installs/nodejs/*/etc/npmrc"
	case "venvs":
		return "*/pipx_metadata.json"
	case "tools":
		return "*/uv-receipt.toml"
	}
	return ""
}

// hideInstallerTokens hides the tokens inside what a toolchain preset grants.
// Hiding slows every read, so it is done only for a file that holds one.
func (p *Plan) hideInstallerTokens() {
	for _, granted := range p.Bound.Filesystem.ReadOnly {
		pattern := installerFiles(granted.Text)
		dir := granted.Expand(p.Host.Workdir, p.Host.Home)
		if !granted.Optional || pattern == "" || dir == "" {
			continue
		}
		files, _ := filepath.Glob(glob.Escape(dir) + "/" + pattern) // the pattern is valid
		for _, file := range files {
			if holdsToken(file) {
				hidden := policies.Path{Text: glob.Escape(file), Source: granted.Source, Optional: true}
				p.Bound.Protect.Hidden = append(p.Bound.Protect.Hidden, hidden)
			}
		}
	}
}

// holdsToken reports whether a file has one of npm's logins, or a URL with a user.
func holdsToken(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, _ := io.ReadAll(io.LimitReader(file, maxInstallerFileBytes))
	text := string(data)
	if filepath.Base(path) == "npmrc" && (strings.Contains(text, "_auth") || strings.Contains(text, "_password")) {
		return true
	}
	for _, url := range strings.Split(text, "://")[1:] {
		authority, _, _ := strings.Cut(url, "/")
		if strings.Contains(authority, "@") {
			return true
		}
	}
	return false
}
