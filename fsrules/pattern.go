package fsrules

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// maxSegments lets a set of positions in a pattern fit one word.
const maxSegments = 63

// pattern is one alternative of a glob under protect. It ignores letter case: on
// a file system that does too, ".ENV" would otherwise be a way to ".env".
type pattern struct {
	base     string    // the literal directories that it starts with
	segments []segment // the rest; none for a literal path
}

type segment struct {
	text     string
	anyDepth bool // "**"
	match    func(name string) bool
	ending   endings // that of every name that matches; empty if they differ
}

// expandGlob makes a policy's glob absolute. It returns "" for "~/" without a home.
func (m *model) expandGlob(entry policies.Path) string {
	return entry.Expand(glob.Escape(m.host.Workdir), glob.Escape(m.host.Home))
}

// splitGlob divides an absolute glob into its literal start and the rest.
func splitGlob(text string) (base, rest string) {
	base, rest = glob.CutDir(text + "/")
	return base, strings.TrimSuffix(rest, "/")
}

// compilePatterns returns a pattern for each alternative of a glob. Their bases
// are as written, links and all.
func (m *model) compilePatterns(entry policies.Path) ([]pattern, error) {
	patterns, err := compileGlob(m.expandGlob(entry))
	if err != nil {
		return nil, fmt.Errorf("%s: %q: %w", entry.Source, entry.Text, err)
	}
	return patterns, nil
}

func compileGlob(text string) ([]pattern, error) {
	if text == "" {
		return nil, errors.New("there is no home directory to expand it in")
	}
	// Braces go first, as they can hold slashes: "{.env,.git/hooks}".
	alternatives, err := glob.ExpandBraces(text)
	if err != nil {
		return nil, err
	}
	patterns := make([]pattern, len(alternatives))
	for i, alternative := range alternatives {
		patterns[i], err = compileAlternative(alternative)
		if err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

func compileAlternative(text string) (pattern, error) {
	base, rest := splitGlob(path.Clean(text))
	if path.Base(rest) == "**" {
		rest = strings.TrimSuffix(rest, "*") // what lies beneath a match is covered anyway
	}
	p := pattern{base: path.Clean(base)}
	for name := range strings.FieldsFuncSeq(rest, func(c rune) bool { return c == '/' }) {
		s, err := compileSegment(name)
		if err != nil {
			return pattern{}, err
		}
		p.segments = append(p.segments, s)
	}
	if len(p.segments) > maxSegments {
		return pattern{}, fmt.Errorf("more than %d segments", maxSegments)
	}
	return p, nil
}

func compileSegment(text string) (segment, error) {
	s := segment{text: text, anyDepth: text == "**", ending: globEnding(text)}
	// Every open is matched, and nearly all patterns are a name or an ending.
	ending, starred := strings.CutPrefix(text, "*")
	isPlain := glob.Escape(ending) == ending
	if isPlain && starred {
		s.match = func(name string) bool { return hasSuffixFold(name, ending) }
		return s, nil
	}
	if isPlain {
		s.match = func(name string) bool { return strings.EqualFold(name, text) }
		return s, nil
	}
	exact, err := glob.Compile(text, '/')
	folded, _ := glob.Compile(strings.ToLower(text), '/')
	s.match = func(name string) bool { return exact.Match(name) || folded.Match(strings.ToLower(name)) }
	return s, err
}

// rest returns the glob that follows the base.
func (p *pattern) rest() string {
	var texts []string
	for _, s := range p.segments {
		texts = append(texts, s.text)
	}
	return strings.Join(texts, "/")
}

// positions is the set of segments that could match the next name of a path.
// The bit after the last segment's means that the whole pattern has matched.
type positions uint64

// matches reports whether file, or a directory above it, matches.
func (p *pattern) matches(file string) bool { return p.walk(file)&p.end() != 0 }

func (p *pattern) start() positions { return p.skipAnyDepth(1) }
func (p *pattern) end() positions   { return 1 << len(p.segments) }

// walk tells how the pattern could go on to match something beneath file. It
// does not look at the file system.
func (p *pattern) walk(file string) positions {
	if !withinFold(file, p.base) {
		return 0
	}
	open := p.start()
	for name := range strings.SplitSeq(file[len(p.base):], "/") {
		if open&p.end() != 0 {
			break
		}
		if name != "" {
			open = p.step(open, name)
		}
	}
	return open
}

func (p *pattern) step(open positions, name string) positions {
	var next positions
	for i, s := range p.segments {
		here := positions(1) << i
		switch {
		case open&here == 0:
		case s.anyDepth:
			next |= here
		case s.match(name):
			next |= here << 1
		}
	}
	return p.skipAnyDepth(next)
}

// skipAnyDepth adds the positions reached when "**" matches no name at all.
func (p *pattern) skipAnyDepth(open positions) positions {
	for i, s := range p.segments {
		here := positions(1) << i
		if s.anyDepth && open&here != 0 {
			open |= here << 1
		}
	}
	return open
}
