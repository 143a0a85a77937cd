package fsrules

import (
	"bytes"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// projectFiles are globs for the files that tools seek in the directories above a
// project. They are made to be committed and shared. Those that are made to hold
// a login, such as .npmrc, .yarnrc.yml, .env and gradle.properties, are left out.
const projectFiles = `.editorconfig .gitignore .gitattributes .ignore .rgignore .tool-versions
	package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml pnpm-workspace.yaml bun.lock bun.lockb
	lerna.json nx.json turbo.json rush.json deno.json deno.jsonc deno.lock .nvmrc .node-version
	tsconfig.json tsconfig.*.json jsconfig.json .browserslistrc browserslist .swcrc biome.json biome.jsonc .oxlintrc.json
	.eslintrc .eslintrc.* .eslintignore eslint.config.* .prettierrc .prettierrc.* .prettierignore prettier.config.*
	.babelrc .babelrc.* babel.config.* .postcssrc .postcssrc.* postcss.config.* tailwind.config.*
	.stylelintrc .stylelintrc.* stylelint.config.* .mocharc.* jest.config.* vite.config.* vitest.config.* vitest.workspace.*
	pyproject.toml setup.cfg setup.py tox.ini pytest.ini .pytest.ini pytest.toml .pytest.toml conftest.py ruff.toml .ruff.toml
	mypy.ini .mypy.ini pyrightconfig.json .flake8 .pylintrc pylintrc .isort.cfg .coveragerc .python-version uv.lock poetry.lock
	go.mod go.sum go.work go.work.sum .go-version .golangci.yml .golangci.yaml .golangci.toml .golangci.json
	Cargo.toml Cargo.lock rust-toolchain rust-toolchain.toml rustfmt.toml .rustfmt.toml clippy.toml .clippy.toml
	pom.xml settings.gradle settings.gradle.kts .java-version Gemfile Gemfile.lock .ruby-version .rubocop.yml
	.clang-format .clang-tidy .shellcheckrc global.json Directory.Build.props Directory.Build.targets Directory.Packages.props`

// clientSettings can hold a token, though most do not. Their clients stop at one
// that they cannot read.
const clientSettings = ".cargo/config.toml .cargo/config uv.toml"

// maxUpwardsBytes is the size of the largest file that is readable for its content.
const maxUpwardsBytes = 16 << 20

func (m *model) isProjectFileAbove(p string) bool {
	isAbove := func(dir string) bool { return paths.Within(m.workdir, dir) && !m.isSharedDir(dir) }
	if dir := dirOfClientSettings(p); dir != "" {
		return isAbove(dir)
	}
	if !isAbove(parent(p)) {
		return false
	}
	for pattern := range strings.FieldsSeq(projectFiles) {
		if matched, _ := path.Match(pattern, path.Base(p)); matched {
			return true
		}
	}
	return false
}

// dirOfClientSettings returns the directory that p holds a client's settings for, or "".
func dirOfClientSettings(p string) string {
	for name := range strings.FieldsSeq(clientSettings) {
		if strings.HasSuffix(p, "/"+name) {
			return path.Clean(strings.TrimSuffix(p, name))
		}
	}
	return ""
}

var (
	// A URL with a password, or with a user name as long as a token.
	loginInURL = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`://([^/\s"'@:]*:[^/\s"'@$]+|[\w-]{20,})@`)
	})
	loginInSettings = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?im)token|passw|secret|auth|[_-]key|^\s*\[?\s*env\b`)
	})
)

// holdsCredential errs towards yes.
func holdsCredential(p string) bool {
	text, ok := readUpwards(p, maxUpwardsBytes)
	if !ok || loginInURL().Match(text) {
		return true
	}
	return dirOfClientSettings(p) != "" && loginInSettings().Match(text)
}

// readUpwards reads a regular file of at most limit bytes.
func readUpwards(p string, limit int64) (text []byte, ok bool) {
	if typeAt(p) != unix.S_IFREG {
		return nil, false
	}
	file, err := os.OpenFile(p, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil, false
	}
	text = make([]byte, info.Size())
	_, err = io.ReadFull(file, text)
	return text, err == nil
}

// workspace is a directory above the workdir that declares several packages. Its
// package manager finds them all, and reads their manifests, before it builds one.
type workspace struct {
	top       string
	manifests []string
}

func (r *Rules) findWorkspaces() []workspace {
	kinds := [...]struct{ file, declaration, manifests string }{
		{"go.work", "use", "go.mod go.sum"},
		{"Cargo.toml", "[workspace", "Cargo.toml"},
		{"package.json", `"workspaces"`, "package.json tsconfig.json"},
		{"pnpm-workspace.yaml", "packages", "package.json tsconfig.json"},
		{"pyproject.toml", "[tool.uv.workspace", "pyproject.toml"},
	}
	var found []workspace
	for dir := parent(r.workdir); dir != "" && r.mayBeProject(dir); dir = parent(dir) {
		for _, kind := range kinds {
			text, _ := readUpwards(dir+"/"+kind.file, maxUpwardsBytes)
			if bytes.Contains(text, []byte(kind.declaration)) {
				found = append(found, workspace{top: dir, manifests: strings.Fields(kind.manifests)})
			}
		}
	}
	return found
}

func (r *Rules) inWorkspace(p string) bool {
	return slices.ContainsFunc(r.upwards.workspaces(), func(w workspace) bool { return w.holds(p) })
}

func (r *Rules) isMembersManifest(p string) bool {
	return slices.ContainsFunc(r.upwards.workspaces(), func(w workspace) bool {
		return w.holds(p) && slices.Contains(w.manifests, path.Base(p))
	})
}

// holds leaves out hidden directories, where no member is kept and keys may be.
func (w workspace) holds(p string) bool {
	return paths.Within(p, w.top) && !strings.Contains(p[len(w.top):], "/.")
}
