package clientconfig

// A client that nobody has configured uses the server that it has built in. That
// is read from the installed client's files. Running the client to ask would be
// slow, would heed the project's settings, and could run what a tool had written.

import (
	"os"
	"path/filepath"
	"strings"
)

// program is a client on PATH.
type program struct {
	link string // as PATH has it
	real string // with links followed
}

// programs returns every program of that name on PATH, since the first may be
// a version manager's shim. It leaves out those that belong to a project.
func programs(name string) []program {
	var found []program
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || strings.HasSuffix(filepath.Clean(dir), "/node_modules/.bin") {
			continue
		}
		link := filepath.Join(dir, name)
		_, err := os.Stat(link) // one call, where following links takes many
		if err != nil {
			continue
		}
		real, err := filepath.EvalSymlinks(link)
		if err == nil {
			found = append(found, program{link, real})
		}
	}
	return found
}

// installation is the directory of a client, and the link on PATH that led there, if any.
type installation struct{ dir, link string }

// installations finds a client by its program, which is at bin/NAME in its directory.
func installations(name string) []installation {
	var found []installation
	for _, p := range programs(name) {
		found = append(found, installation{filepath.Dir(filepath.Dir(p.real)), p.link})
	}
	return found
}

// managed finds the installations that version managers keep behind their shims.
// The patterns are from the home directory.
func managed(patterns ...string) []installation {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return nil
	}
	var found []installation
	for _, pattern := range patterns {
		dirs, _ := filepath.Glob(filepath.Join(home, pattern)) // an odd home matches nothing
		for _, dir := range dirs {
			found = append(found, installation{dir: dir})
		}
	}
	return found
}

// landmark says where a file of a client holds a value: after each of some
// texts in turn, and up to a quote or the end of the line.
type landmark struct {
	file  string
	after []string
}

// builtIn returns the first value that the landmarks lead to.
func (r *reader) builtIn(installed []installation, landmarks ...landmark) string {
	for _, in := range installed {
		for _, mark := range landmarks {
			file := filepath.Join(in.dir, mark.file)
			start, _ := readStart(file) // what is missing or unreadable has no value
			text := mark.find(start)
			if text != "" {
				// A tool that could write the file, or repoint the link, would choose the server.
				r.use(value{text, in.link})
				return r.use(value{text, file})
			}
		}
	}
	return ""
}

func (l landmark) find(text string) string {
	for _, before := range l.after {
		_, text, _ = strings.Cut(text, before)
	}
	end := strings.IndexAny(text, "'`\"\n")
	if end >= 0 {
		text = text[:end]
	}
	return strings.TrimSpace(text)
}

// builtInGo returns the default of GOPROXY or GOSUMDB.
func (r *reader) builtInGo(name string) string {
	landmarks := []landmark{
		{"go.env", []string{"\n" + name + "="}},
		{"src/cmd/go/internal/cfg/cfg.go", []string{`envOr("` + name + `", "`}}, // before Go 1.21
	}
	installed := installations("go")
	if root := os.Getenv("GOROOT"); filepath.IsAbs(root) {
		installed = append([]installation{{dir: root}}, installed...)
	}
	if text := r.builtIn(installed, landmarks...); text != "" {
		return text
	}
	shimmed := managed(".local/share/mise/installs/go/*", ".asdf/installs/golang/*/go", ".goenv/versions/*")
	return r.builtIn(append(shimmed, installation{dir: "/snap/go/current"}), landmarks...)
}

// builtInNpm returns npm's default registry.
func (r *reader) builtInNpm() string {
	const definitions = "@npmcli/config/lib/definitions/definitions.js"
	definition := []string{"('registry', {", "default: '"}
	landmarks := []landmark{
		{"node_modules/" + definitions, definition},
		{"../" + definitions, definition},               // as distributions unbundle it
		{"lib/utils/config/definitions.js", definition}, // npm 7 to 9
		// Corepack's shim can stand in for npm.
		{"dist/lib/corepack.cjs", []string{"DEFAULT_NPM_REGISTRY_URL = `"}},
	}
	if text := r.builtIn(installations("npm"), landmarks...); text != "" {
		return text
	}
	const npm = "/*/lib/node_modules/npm"
	return r.builtIn(managed(".volta/tools/image/node"+npm, ".local/share/mise/installs/node"+npm,
		".asdf/installs/nodejs"+npm, ".nodenv/versions"+npm, ".nvm/versions/node"+npm), landmarks...)
}

// builtInYarn returns Yarn's default registry, which its lock files name too.
func (r *reader) builtInYarn() string {
	text := r.builtIn(installations("yarn"),
		landmark{"lib/cli.js", []string{"exports.YARN_REGISTRY = '"}},
		// Corepack's shim knows where it downloads Yarn from.
		landmark{"dist/lib/corepack.cjs", []string{"\n    yarn: {", `url: "`}})
	registry, _, _ := strings.Cut(text, "/yarn/-/")
	return registry
}
