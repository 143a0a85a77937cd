package glob

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// Covers reports whether each name that inner matches is sure to match one of
// outers, which must have its separator. False means only that there is no
// proof, as when it takes two patterns to cover one alternative of inner.
func Covers(inner Pattern, outers ...Pattern) bool {
	for _, in := range inner.alternatives {
		covers := func(out []segment) bool { return embeds(steps(out), steps(in), segmentCovers) }
		if !slices.ContainsFunc(outers, func(p Pattern) bool { return slices.ContainsFunc(p.alternatives, covers) }) {
			return false
		}
	}
	return true
}

// step matches one unit, a segment of a name or a character of a segment, or
// else any number of units.
type step struct {
	text      string
	one, many bool // of any unit
}

// push puts "any one" before "any number", so that both orders compare equal.
func push(all []step, s step) []step {
	last := len(all) - 1
	switch {
	case last < 0 || !all[last].many || !s.one && !s.many:
		return append(all, s)
	case s.many:
		return all
	}
	return append(all[:last], s, all[last])
}

func steps(segments []segment) []step {
	all := make([]step, 0, len(segments)+1)
	for i, s := range segments {
		if s.deep && i == len(segments)-1 { // a final "**" needs a segment
			all = push(all, step{text: "*", one: true})
		}
		all = push(all, step{text: s.glob, one: !s.deep && s.glob == "*", many: s.deep})
	}
	return all
}

// embeds reports whether the steps of outer can take those of inner, in order.
func embeds(outer, inner []step, covers func(outer, inner string) bool) bool {
	// taken[j] means that the steps of outer so far can take inner[:j].
	taken := make([]bool, len(inner)+1)
	next := make([]bool, len(inner)+1)
	taken[0] = true
	for i, out := range outer {
		clear(next)
		for j := range taken {
			switch {
			case out.many:
				next[j] = taken[j] || j > 0 && next[j-1]
			case !taken[j] || j == len(inner):
			case !inner[j].many:
				next[j+1] = next[j+1] || out.one || covers(out.text, inner[j].text)
			case out.one && i+1 < len(outer) && outer[i+1].many && j+1 < len(inner):
				next[j+2] = true // both sides stand for at least one unit
			}
		}
		taken, next = next, taken
		if !slices.Contains(taken, true) {
			return false
		}
	}
	return taken[len(inner)]
}

func segmentCovers(outer, inner string) bool {
	switch {
	case outer == inner:
		return true
	case !strings.ContainsAny(inner, special):
		return doublestar.MatchUnvalidated(outer, inner)
	}
	return embeds(characters(outer), characters(inner), func(outer, inner string) bool {
		literal := strings.TrimPrefix(inner, `\`)
		return outer == inner || inner != "?" && inner[0] != '[' && doublestar.MatchUnvalidated(outer, literal)
	})
}

func characters(glob string) (all []step) {
	for i := 0; i < len(glob); {
		end := tokenEnd(glob, i)
		for end < len(glob) && !utf8.RuneStart(glob[end]) {
			end++
		}
		token := glob[i:end]
		all = push(all, step{text: token, one: token == "?", many: token == "*"})
		i = end
	}
	return all
}
