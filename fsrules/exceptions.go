package fsrules

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// maxSegments lets a set of positions in a pattern fit one word.
const maxSegments = 63

type effect uint8

const (
	pinned   effect = iota // the name cannot be removed, replaced or moved
	readOnly               // nor can anything at or beneath it be changed
	hidden                 // nor read
)

// exception takes rights away from what its pattern matches.
type exception struct {
	effect   effect
	source   string
	base     string    // the literal directories that the pattern starts with
	segments []segment // the rest; none for a literal path
	liftable bool      // it is a preset's, so protect.except overrides it
}

type segment struct {
	text     string
	anyDepth bool // "**"
	match    func(name string) bool
}

// compileSegment ignores letter case, as does everything about an exception. On
// a file system that does too, ".ENV" would otherwise be a way to ".env".
func compileSegment(text string) (segment, error) {
	// Every open is matched, and nearly all patterns are a name or an ending.
	if ending, starred := strings.CutPrefix(text, "*"); glob.Escape(ending) == ending {
		return segment{text: text, match: func(name string) bool {
			if starred {
				name = name[max(len(name)-len(ending), 0):]
			}
			return strings.EqualFold(name, ending)
		}}, nil
	}
	exact, err := glob.Compile(text, '/')
	folded, _ := glob.Compile(strings.ToLower(text), '/')
	return segment{text, text == "**", func(name string) bool { return exact.Match(name) || folded.Match(strings.ToLower(name)) }}, err
}

// withinFold is within, ignoring letter case.
func withinFold(p, dir string) bool {
	return len(p) >= len(dir) && strings.EqualFold(p[:len(dir)], dir) && paths.Within(p, p[:len(dir)])
}

// positions is the set of segments that could match the next name of a path.
type positions uint64

// walk matches p against the pattern without looking at the file system.
// matched means that p or a directory above it matches. Otherwise, open tells
// how the pattern could go on to match something beneath p.
func (e *exception) walk(p string) (matched bool, open positions) {
	if !withinFold(p, e.base) {
		return false, 0
	}
	done := positions(1) << len(e.segments)
	open = e.widen(1)
	for name := range strings.SplitSeq(p[len(e.base):], "/") {
		if name == "" || open&done != 0 {
			continue
		}
		var next positions
		for i, s := range e.segments {
			switch {
			case open&(1<<i) == 0:
			case s.anyDepth:
				next |= 1 << i
			case s.match(name):
				next |= 2 << i
			}
		}
		open = e.widen(next)
	}
	return open&done != 0, open
}

// widen adds the positions reached when "**" matches no name at all.
func (e *exception) widen(open positions) positions {
	for i, s := range e.segments {
		if s.anyDepth && open&(1<<i) != 0 {
			open |= 2 << i
		}
	}
	return open
}

// pin keeps a path where it is: its parents and the links that lead to it.
func (r *Rules) pin(source string, found resolution) {
	for _, p := range append(found.links, found.path) {
		if _, g := r.nearest(parent(p)); g.level == writable {
			r.exceptions = append(r.exceptions, exception{effect: pinned, source: source, base: p})
		}
	}
}

func (r *Rules) addExceptions(protect policies.Protect) error {
	if err := r.addLifts(protect.Except); err != nil {
		return err
	}
	r.hideHomeSecrets()
	for _, p := range r.host.Guarded {
		r.addException(exception{effect: readOnly, source: ownSource}, resolve(p))
	}
	for _, p := range r.host.Secret {
		// An earlier tool could have pointed it at any file of the user's, to be sent out.
		found := resolve(p)
		if r.steerable(found) {
			return fmt.Errorf("the credential file %q leads through a link that a tool could have made; name the real path", p)
		}
		r.addException(exception{effect: hidden, source: secretSource}, found)
	}
	for kind, entries := range [...][]policies.Path{readOnly: protect.ReadOnly, hidden: protect.Hidden} {
		for _, entry := range entries {
			patterns, err := r.compilePattern(entry)
			if err != nil {
				return fmt.Errorf("%s: %q: %w", entry.Source, entry.Text, err)
			}
			for _, e := range patterns {
				e.effect = effect(kind)
				e.liftable = entry.Optional
				base := resolve(e.base)
				r.addException(e, base)
				r.addLinkTarget(e, base.path)
			}
		}
	}
	return nil
}

// expand makes a policy's glob absolute. It returns "" for "~/" without a home.
func (r *Rules) expand(entry policies.Path) string {
	return entry.Expand(glob.Escape(r.host.Workdir), glob.Escape(r.host.Home))
}

// split divides an absolute glob into its literal start and the rest.
func split(pattern string) (base, rest string) {
	base, rest = glob.CutDir(pattern + "/")
	return base, strings.TrimSuffix(rest, "/")
}

// compilePattern returns a pattern for each alternative of a glob. Their bases
// are as written, links and all.
func (r *Rules) compilePattern(entry policies.Path) ([]exception, error) {
	pattern := r.expand(entry)
	if pattern == "" {
		return nil, errors.New("there is no home directory to expand it in")
	}
	// Braces go first, as they can hold slashes: "{.env,.git/hooks}".
	alternatives, err := glob.ExpandBraces(pattern)
	if err != nil {
		return nil, err
	}
	patterns := make([]exception, len(alternatives))
	for i, alternative := range alternatives {
		base, segments, err := compileAlternative(alternative)
		if err != nil {
			return nil, err
		}
		patterns[i] = exception{source: entry.Source, base: base, segments: segments}
	}
	return patterns, nil
}

func compileAlternative(pattern string) (base string, segments []segment, err error) {
	base, rest := split(path.Clean(pattern))
	if path.Base(rest) == "**" {
		rest = rest[:len(rest)-1] // what lies beneath a match is covered anyway
	}
	for text := range strings.FieldsFuncSeq(rest, func(c rune) bool { return c == '/' }) {
		s, err := compileSegment(text)
		if err != nil {
			return "", nil, err
		}
		segments = append(segments, s)
	}
	if len(segments) > maxSegments {
		return "", nil, fmt.Errorf("more than %d segments", maxSegments)
	}
	return path.Clean(base), segments, nil
}

// addLinkTarget extends a pattern such as "**/.env" to the file that a link of
// that name, in the pattern's first directory, leads to. Otherwise the tool could
// read the link and open its target. Links further down would take a walk to find.
func (r *Rules) addLinkTarget(e exception, base string) {
	if len(e.segments) != 2 || !e.segments[0].anyDepth {
		return
	}
	name := e.segments[1].text
	link := path.Join(base, name)
	if glob.Escape(name) != name || typeAt(link) != unix.S_IFLNK || e.liftable && r.lifted(link) {
		return
	}
	target := resolve(link)
	// People switch a file off by linking it to /dev/null.
	if typeAt(target.path) == unix.S_IFCHR || paths.Within(base, target.path) {
		return
	}
	e.segments = nil
	r.addException(e, target)
}

// addException keeps e only if it takes something away: a hidden one makes the
// broker carry out every read.
func (r *Rules) addException(e exception, base resolution) {
	e.base = base.path
	r.noteDiversion(base)
	r.pin(e.source, resolution{links: base.links})
	lowest := writable
	if e.effect == hidden {
		lowest = public
	}
	_, g := r.nearest(e.base)
	matters := g.level >= lowest
	for p, g := range r.grants {
		matters = matters || g.level >= lowest && paths.Within(p, e.base)
	}
	if matters {
		r.exceptions = append(r.exceptions, e)
		r.sealed = r.sealed || e.effect == hidden
		r.wildcards = r.wildcards || len(e.segments) > 0
	}
}

// excepted returns an exception of at least the given effect that covers p.
func (r *Rules) excepted(p string, atLeast effect) *exception {
	for i := range r.exceptions {
		if e := &r.exceptions[i]; e.effect >= atLeast {
			matched, _ := e.walk(p)
			if matched && (!e.liftable || !r.lifted(p)) {
				return e
			}
		}
	}
	return nil
}

// leadsTo returns an exception whose literal start lies at or beneath p, or
// whose pattern p has begun to match. Moving or replacing p would dodge it.
func (r *Rules) leadsTo(p string) *exception {
	for i := range r.exceptions {
		e := &r.exceptions[i]
		if _, open := e.walk(p); withinFold(e.base, p) || open&^e.widen(1) != 0 {
			return e
		}
	}
	return nil
}

// changedBy returns an exception that would cover less, or else more, of a
// directory's contents after it moved.
func (r *Rules) changedBy(from, to string) (e *exception, loses bool) {
	for i := range r.exceptions {
		at := &r.exceptions[i]
		_, before := at.walk(from)
		_, after := at.walk(to)
		if withinFold(at.base, from) || before&^after != 0 {
			return at, true
		}
		if withinFold(at.base, to) || before != after {
			e = at
		}
	}
	return e, false
}
