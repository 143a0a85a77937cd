package setup

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/policies"
)

// language says which presets a project needs, by the files that it has.
type language struct {
	name, marks       string
	toolchain, source string
}

func languages() []language {
	return []language{
		{"Go", "go.mod go.work", "go", "go-modules"},
		{"Node", "package-lock.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb deno.lock package.json deno.json", "node", "npm"},
		{"Python", "uv.lock poetry.lock Pipfile.lock pyproject.toml requirements.txt setup.py", "python", "pypi"},
		{"Rust", "Cargo.lock Cargo.toml", "rust", "cargo"},
		{"Java", "pom.xml build.gradle build.gradle.kts", "java", "maven"},
		{"Ruby", "Gemfile.lock Gemfile", "ruby", "rubygems"},
	}
}

// proposal is the lines of a presets list, each with its comment.
type proposal struct {
	references, comments []string
}

// add leaves a preset that does not load on this host as a comment, with why.
func (p *proposal) add(reference, comment string) {
	item := "- " + reference
	if strings.Contains(reference, ":") {
		item = "- " + strconv.Quote(reference)
	}
	if _, err := policies.Load("strict", reference); err != nil {
		item = "# " + item
		comment = "needs its host; see: sandboxd policy presets " + strings.Split(reference, ":")[0]
	}
	if !slices.Contains(p.references, item) {
		p.references = append(p.references, item)
		p.comments = append(p.comments, comment)
	}
}

func (p *Plan) proposePolicy() string {
	var presets proposal
	presets.add("strict", "read the system's files, write only the project, no network")
	presets.add("protect-secrets", "hide .env files and keys; git works, but its hooks stay as they are")
	dirs := p.searchedDirs()
	for _, l := range languages() {
		mark := firstMark(p.Project, dirs, l.marks)
		if mark == "" {
			continue
		}
		p.Found = append(p.Found, fmt.Sprintf("%s (%s)", l.name, mark))
		presets.add(l.toolchain, l.name+", with caches that last")
		presets.add(l.source, "download its packages from where you do, and never publish")
	}
	p.addRemotes(&presets)

	var text strings.Builder
	text.WriteString("# What agents may do in this project. After an edit, accept it with: sandboxd trust\nversion: 1\npresets:\n")
	for i, item := range presets.references {
		fmt.Fprintf(&text, "  %-18s # %s\n", item, presets.comments[i])
	}
	text.WriteString("limits:\n  pids: 4096         # stops a fork bomb\n\n# To be asked about any other host or file, and not have it refused:\n# on_violation: ask\n")
	return text.String()
}

// searchedDirs returns the top of the project and the two levels beneath it, as in packages/web.
func (p *Plan) searchedDirs() []string {
	const depth, most = 2, 500
	dirs := []string{"."}
	for i := 0; i < len(dirs) && (dirs[i] == "." || strings.Count(dirs[i], "/") < depth-1); i++ {
		entries, _ := os.ReadDir(filepath.Join(p.Project, dirs[i])) // what cannot be listed says nothing
		for _, entry := range entries {
			name := entry.Name()
			isOthers := name[0] == '.' || slices.Contains([]string{"node_modules", "vendor", "target", "venv", "testdata", "third_party"}, name)
			if entry.IsDir() && !isOthers && len(dirs) < most {
				dirs = append(dirs, filepath.Join(dirs[i], name))
			}
		}
	}
	return dirs
}

func firstMark(top string, dirs []string, marks string) string {
	for _, dir := range dirs {
		for mark := range strings.FieldsSeq(marks) {
			if _, err := os.Lstat(filepath.Join(top, dir, mark)); err == nil {
				return filepath.Join(dir, mark)
			}
		}
	}
	return ""
}

func (p *Plan) addRemotes(presets *proposal) {
	const most = 4
	config, _ := p.read(".git/config") // a worktree has none of its own
	if config == nil {
		return
	}
	remotes := gitconfig.RemoteURLs([]byte(*config))
	for _, remote := range remotes[:min(len(remotes), most)] {
		server, repository, overHTTPS := parseRemote(remote)
		if repository == "" {
			continue
		}
		p.Found = append(p.Found, "the remote "+strings.TrimPrefix(server, "https://")+"/"+repository)
		comment := "fetch from this remote, and never push"
		if !overHTTPS {
			comment = "fetch it over HTTPS; SSH needs the host and ssh-agent presets"
		}
		presets.add("github-clone:server="+server+",repo="+repository, comment)
	}
}

// parseRemote drops any user and password. repository is empty if no preset could name it.
func parseRemote(remote string) (server, repository string, overHTTPS bool) {
	if host, path, isShortForm := strings.Cut(remote, ":"); isShortForm && !strings.HasPrefix(path, "//") {
		remote = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	u, err := url.Parse(remote)
	if err != nil || u.Hostname() == "" {
		return "", "", false
	}
	overHTTPS = u.Scheme == "https" || u.Scheme == "http"
	server = "https://" + u.Hostname()
	if overHTTPS {
		server = u.Scheme + "://" + u.Host
	}
	repository = strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")
	// Anything else could add a parameter, or a wildcard.
	const plain = "abcdefghijklmnopqrstuvwxyz0123456789._-/:"
	if strings.Trim(strings.ToLower(server+repository), plain) != "" {
		return "", "", false
	}
	return server, repository, overHTTPS
}
