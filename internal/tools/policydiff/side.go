package policydiff

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// side is one policy, placed in a workdir.
type side struct {
	*policies.Policy
	name, workdir, home string
	files               *fsrules.Outline
	exceptions          []exception
	endpoints           []*endpoint
	globs               globs
	cedar               cedarRules
	document            func() *yaml.Node
}

func newSide(p named, workdir string) *side {
	s := &side{name: p.name, workdir: workdir, globs: globs{}}
	s.home, _ = os.UserHomeDir()
	if s.home == "" {
		s.home = "/<home>"
	}
	s.Policy = p.Bind(policies.Places{
		Workdir:    workdir,
		Cache:      func() string { return "/<cache>" },
		MainGitDir: func() string { return "/<main_git_dir>" },
	})
	s.document = sync.OnceValue(s.readDocument)
	if p.unsaved {
		s.document = func() *yaml.Node { return nil }
	}
	s.files = fsrules.NewOutline(s.Policy, workdir, s.home)
	s.exceptions = exceptionsOf(s.files)
	s.placeEndpoints()
	s.cedar = s.placeCedar()
	return s
}

// resolve returns where a literal path leads on this host.
func (s *side) resolve(p policies.Path) string { return fsrules.Resolve(p.Expand(s.workdir, s.home)) }

// alternatives makes a path glob absolute and expands its braces.
func (s *side) alternatives(p policies.Path) []string {
	return expandBraces(p.Expand(glob.Escape(s.workdir), glob.Escape(s.home)))
}

func expandBraces(pattern string) []string {
	if all, err := glob.ExpandBraces(pattern); err == nil {
		return all
	}
	return []string{pattern}
}

// readDocument reads the file again, since a Policy keeps no line for plain
// values. A pipe has nothing more to give, and opening it could block.
func (s *side) readDocument() *yaml.Node {
	if own, _ := filepath.Abs(s.name); s.File() != own {
		return nil
	}
	if info, err := os.Stat(s.File()); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	var root yaml.Node
	if data, err := os.ReadFile(s.File()); err != nil || yaml.Unmarshal(data, &root) != nil || len(root.Content) == 0 {
		return nil
	}
	return root.Content[0]
}

// at returns the "file:line" of a key or list item, or else the policy's name.
func (s *side) at(keys ...string) string {
	node := s.document()
	line := 0
	for _, key := range keys {
		if node == nil {
			return s.name
		}
		stride := 1
		if node.Kind == yaml.MappingNode {
			stride = 2
		}
		items := node.Content
		node = nil
		for item := range slices.Chunk(items, stride) {
			if item[0].Value == key {
				node = item[stride-1]
				line = item[0].Line
			}
		}
	}
	if node == nil {
		return s.name
	}
	return s.name + ":" + strconv.Itoa(line)
}

// globs keeps compiled patterns, as each is compared with many others.
type globs map[globKey]glob.Pattern

type globKey struct {
	text      string
	separator byte
}

// compile gives a pattern that matches nothing for a malformed glob, as a run does.
func (g globs) compile(text string, separator byte) glob.Pattern {
	pattern, ok := g[globKey{text, separator}]
	if !ok {
		pattern, _ = glob.Compile(text, separator)
		g[globKey{text, separator}] = pattern
	}
	return pattern
}

func (g globs) covered(separator byte, inner string, outers ...string) bool {
	if slices.Contains(outers, inner) {
		return true
	}
	var near []glob.Pattern
	for _, outer := range outers {
		if headsAgree(inner, outer) {
			near = append(near, g.compile(outer, separator))
		}
	}
	return near != nil && glob.Covers(g.compile(inner, separator), near...)
}

// headsAgree cheaply rules out most pairs: those that differ before any wildcard.
func headsAgree(a, b string) bool {
	for i := range min(len(a), len(b)) {
		for _, c := range [...]byte{a[i], b[i]} {
			if c == '*' || c == '?' || c == '[' || c == '{' || c == '\\' {
				return true
			}
		}
		if a[i] != b[i] {
			return false
		}
	}
	return true
}
