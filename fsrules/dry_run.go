package fsrules

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// A dry run works in a copy of the workdir. Its changes may be made in the workdir
// later, so the copy gets every rule that the workdir has, however that was spelled.

// standIn says where the workdir's copy is. The zero value means that there is none.
type standIn struct {
	workdir, dir string
	real         *Rules // those that an ordinary run would have
}

// original returns the path that p stands for.
func (s standIn) original(p string) string {
	if s.real == nil || !paths.Within(p, s.dir) {
		return p
	}
	return s.workdir + p[len(s.dir):]
}

// counterpart returns the path in the copy that stands for p, or else p.
func (s standIn) counterpart(p string) string {
	if p == "" || !withinFold(p, s.workdir) {
		return p
	}
	names := strings.Split(p, "/")[strings.Count(s.workdir, "/")+1:]
	return strings.Join(append([]string{s.dir}, names...), "/")
}

// ForDryRun returns rules under which dir takes the workdir's place. Apart from
// that, only devices and the private directories can be written. own knows the
// tools' files in dir.
func (r *Rules) ForDryRun(dir string, private []string, own OwnFiles) *Rules {
	s := standIn{workdir: r.workdir, dir: dir, real: r}
	dry := &Rules{model: r.model, policy: r.policy, programs: r.programs, mayTrace: r.mayTrace, standIn: s}
	dry.workdir = dir
	dry.host.Own = own
	dry.everWritable = append(slices.Clone(r.everWritable), r.workdir)
	dry.grants = s.grants(private)
	dry.lifts = slices.Concat(r.lifts, s.patterns(r.lifts...))
	dry.dependencies = slices.Concat(r.dependencies, s.patterns(r.dependencies...))
	dry.exceptions = slices.Clone(r.exceptions)
	for _, e := range r.exceptions {
		for _, moved := range s.patterns(e.pattern) {
			e.pattern = moved
			dry.exceptions = append(dry.exceptions, e)
		}
	}
	dry.programs.standIn = s
	dry.planKernel()
	return dry
}

func (s standIn) grants(private []string) map[string]grant {
	grants := maps.Clone(s.real.grants)
	state := s.real.host.State
	for p, g := range s.real.grants {
		isPrivate := p != state && paths.Within(p, state)
		if paths.Within(p, s.workdir) && !isPrivate {
			grants[s.counterpart(p)] = g
		}
		if g.level == Writable && !slices.Contains(private, p) && typeAt(p) != unix.S_IFCHR {
			g.level = Readable
			grants[p] = g
		}
	}
	if around := s.real.covering(s.workdir); around.top != "" {
		grants[s.dir] = grant{level: around.level, dir: true, source: around.source, text: around.text}
	}
	return grants
}

// patterns returns those that match in the copy what the given ones match in the workdir.
func (s standIn) patterns(patterns ...pattern) (moved []pattern) {
	for _, p := range patterns {
		if withinFold(p.base, s.workdir) {
			moved = append(moved, pattern{base: s.counterpart(p.base), segments: p.segments})
			continue
		}
		// It starts further up, and may have got some way by the time it reaches the workdir.
		open := p.walk(s.workdir)
		for i := range len(p.segments) + 1 {
			if open&(1<<i) != 0 {
				moved = append(moved, pattern{base: s.dir, segments: p.segments[i:]})
			}
		}
	}
	return moved
}

// places returns the workdir's named places that a change to p could stand for. The
// copy's own configuration does not lead to those that it names by an absolute path.
func (s standIn) places(p string) (moved []namedPlace) {
	if s.original(p) == p {
		return nil
	}
	for place := range s.real.placesAround(s.original(p)) {
		if paths.Within(s.workdir, place.path) {
			place.path = s.workdir
		}
		place.path = s.counterpart(place.path)
		place.original = s.counterpart(place.original)
		place.links = slices.Clone(place.links)
		for i, link := range place.links {
			place.links[i] = s.counterpart(link)
		}
		moved = append(moved, place)
	}
	return moved
}

// executable adds the counterparts of the trees in which the kernel lets programs run.
func (s standIn) executable(trees []string) []string {
	if s.real == nil {
		return trees
	}
	for _, tree := range trees {
		if paths.Within(s.workdir, tree) {
			tree = s.workdir
		}
		trees = append(trees, s.counterpart(tree))
	}
	return trees
}
