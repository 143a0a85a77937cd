package policies

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// Variables whose values depend on the run. A path may start with one.
const (
	workdirVariable = "${workdir}"
	cacheVariable   = "${cache}"
	mainGitVariable = "${main_git_dir}"
)

func isVariable(text string) bool {
	return text == workdirVariable || text == cacheVariable || text == mainGitVariable
}

// Places supplies a run's directories. Each function is called only if the
// policy mentions its variable, and returns "" if the run has no such place.
// A nil function stands for that.
type Places struct {
	Workdir    string
	Cache      func() string
	MainGitDir func() string
}

// Bind returns a copy of the policy with the run's places filled in. Paths that
// start at a missing place are left out. Path.Expand still handles "~/" and
// "${workdir}/".
func (p *Policy) Bind(places Places) *Policy {
	for _, find := range [...]*func() string{&places.Cache, &places.MainGitDir} {
		if *find == nil {
			*find = func() string { return "" }
		}
	}
	bind := func(paths []Path, escape func(string) string) (bound []Path) {
		for _, path := range paths {
			first, _, _ := strings.Cut(path.Text, "/")
			find := places.Cache
			if first == mainGitVariable {
				find = places.MainGitDir
			} else if first != cacheVariable {
				bound = append(bound, path)
				continue
			}
			if dir := find(); dir != "" {
				path.Text = escape(dir) + path.Text[len(first):]
				bound = append(bound, path)
			}
		}
		return bound
	}
	b := *p
	for _, list := range [...]*[]Path{&b.Filesystem.ReadOnly, &b.Filesystem.ReadWrite, &b.Filesystem.ReadPublic, &b.Sockets.Unix, &b.Environment.Path} {
		*list = bind(*list, strings.Clone)
	}
	for _, list := range [...]*[]Path{&b.Protect.ReadOnly, &b.Protect.Hidden, &b.Protect.Except, &b.Exec.Allow} {
		*list = bind(*list, glob.Escape)
	}
	b.Environment.Set = maps.Clone(p.Environment.Set)
	for _, name := range slices.Collect(maps.Keys(b.Environment.Set)) {
		text := b.Environment.Set[name]
		cache := ""
		if strings.Contains(text, cacheVariable) {
			cache = places.Cache()
		}
		b.Environment.Set[name] = strings.NewReplacer(workdirVariable, places.Workdir, cacheVariable, cache).Replace(text)
	}
	return &b
}
