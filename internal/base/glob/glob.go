// Package glob matches the patterns that policies use for paths, hosts and
// request values.
//
// "*", "?" and classes never cross the separator. "**" spans separators only as
// a whole segment: "/a/**/b" matches "/a/b", and "/a/**" matches "/a/" and
// deeper but not "/a". Braces and backslash escapes work.
//
// doublestar matches single segments only. Given whole paths, it lets "/a/**"
// match "/a" and "[!x]" match the separator, and both would widen a grant.
package glob

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	special = `*?[]{}\`

	// maxAlternatives bounds brace expansion, which is exponential.
	maxAlternatives = 64
)

// Pattern is a compiled glob. The zero value matches nothing.
type Pattern struct {
	separator    string
	alternatives [][]segment
}

type segment struct {
	glob string
	deep bool // "**"
}

// Compile compiles a pattern whose segments are divided by separator, which is
// '/' or '.'.
func Compile(pattern string, separator byte) (Pattern, error) {
	if !doublestar.ValidatePattern(pattern) {
		return Pattern{}, errors.New("it has an unbalanced bracket or brace, or ends in a backslash")
	}
	expanded, err := ExpandBraces(pattern)
	if err != nil {
		return Pattern{}, err
	}
	p := Pattern{separator: string(separator)}
	for _, alternative := range expanded {
		p.alternatives = append(p.alternatives, split(alternative, separator))
	}
	return p, nil
}

// Match reports whether the pattern matches all of name.
func (p Pattern) Match(name string) bool {
	parts := strings.Split(name, p.separator)
	for i, part := range parts {
		parts[i] = hideSlashes(part)
	}
	for _, segments := range p.alternatives {
		if matchSegments(segments, parts) {
			return true
		}
	}
	return false
}

// matchSegments backtracks only to the latest "**", so that a name chosen by
// the tool costs at most len(segments) * len(parts) comparisons.
func matchSegments(segments []segment, parts []string) bool {
	type place struct{ segment, part int }
	var at place
	retry := place{segment: -1} // just after the latest "**"
	for at.part < len(parts) {
		segmentsLeft := at.segment < len(segments)
		switch {
		case segmentsLeft && segments[at.segment].deep:
			at.segment++
			retry = at
		case segmentsLeft && doublestar.MatchUnvalidated(segments[at.segment].glob, parts[at.part]):
			at.segment++
			at.part++
		case retry.segment >= 0:
			retry.part++ // the "**" takes one more part
			at = retry
		default:
			return false
		}
	}
	// A final "**" that is left over has had no segment, and it needs one.
	return at.segment == len(segments)
}

// hideSlashes keeps doublestar from dividing a dot-separated segment at "/".
// Such a segment holds no dot, so a dot can stand in.
func hideSlashes(segment string) string { return strings.ReplaceAll(segment, "/", ".") }

// Escape returns the pattern that matches only text.
func Escape(text string) string {
	var b strings.Builder
	for i := range len(text) {
		if strings.IndexByte(special, text[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

// CutDir splits a path pattern after its leading literal directories. dir is
// unescaped, and is empty or ends in "/".
func CutDir(pattern string) (dir, rest string) {
	var literal []byte
	rest = pattern
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		} else if strings.IndexByte(special, pattern[i]) >= 0 {
			break
		}
		literal = append(literal, pattern[i])
		if pattern[i] == '/' {
			dir = string(literal)
			rest = pattern[i+1:]
		}
	}
	return dir, rest
}

// MayOverlap reports whether one text could match both patterns, when "*"
// matches anything. It compares their literal ends, so it errs towards true.
func MayOverlap(a, b string) bool {
	aHead, aTail := literalEnds(a)
	bHead, bTail := literalEnds(b)
	if aHead == a && bHead == b {
		return a == b
	}
	// Only a pattern with a wildcard can stretch to meet the other's longer end.
	aStretches := aHead != a
	bStretches := bHead != b
	headsFit := (bStretches && strings.HasPrefix(aHead, bHead)) || (aStretches && strings.HasPrefix(bHead, aHead))
	tailsFit := (bStretches && strings.HasSuffix(aTail, bTail)) || (aStretches && strings.HasSuffix(bTail, aTail))
	return headsFit && tailsFit
}

func literalEnds(pattern string) (head, tail string) {
	first := strings.IndexAny(pattern, special)
	if first < 0 {
		return pattern, pattern
	}
	return pattern[:first], pattern[strings.LastIndexAny(pattern, special)+1:]
}

// tokenEnd returns the end of the escape, class or single byte at pattern[i].
func tokenEnd(pattern string, i int) int {
	switch pattern[i] {
	case '\\':
		return min(i+2, len(pattern))
	case '[':
		j := i + 1
		if j < len(pattern) && (pattern[j] == '!' || pattern[j] == '^') {
			j++
		}
		for first := j; j < len(pattern); j++ {
			if pattern[j] == '\\' {
				j++
			} else if pattern[j] == ']' && j > first {
				return j + 1
			}
		}
	}
	return i + 1
}

func split(pattern string, separator byte) []segment {
	var segments []segment
	var current strings.Builder
	start := 0 // of the current segment
	previous := ""
	finish := func(end int) {
		segments = append(segments, segment{glob: hideSlashes(current.String()), deep: pattern[start:end] == "**"})
		current.Reset()
	}
	for i := 0; i < len(pattern); i += len(previous) {
		token := pattern[i:tokenEnd(pattern, i)]
		switch {
		case strings.TrimPrefix(token, `\`) == string(separator):
			finish(i)
			start = i + len(token)
		case token != "*" || previous != "*": // within a segment, "**" is "*"
			current.WriteString(token)
		}
		previous = token
	}
	finish(len(pattern))
	return segments
}

// ExpandBraces returns the patterns without braces that together equal pattern.
func ExpandBraces(pattern string) ([]string, error) {
	var done []string
	for todo := []string{pattern}; len(todo) > 0; todo = todo[1:] {
		if len(done)+len(todo) > maxAlternatives {
			return nil, fmt.Errorf("its braces make more than %d alternatives", maxAlternatives)
		}
		before, options, after := firstBraces(todo[0])
		if options == nil {
			done = append(done, todo[0])
		}
		for _, option := range options {
			todo = append(todo, before+option+after)
		}
	}
	return done, nil
}

func firstBraces(pattern string) (before string, options []string, after string) {
	depth := 0
	start := 0 // of the current option
	for i := 0; i < len(pattern); i = tokenEnd(pattern, i) {
		switch c := pattern[i]; {
		case c == '{':
			depth++
			if depth == 1 {
				before = pattern[:i]
				start = i + 1
			}
		case c == ',' && depth == 1:
			options = append(options, pattern[start:i])
			start = i + 1
		case c == '}' && depth > 0:
			depth--
			if depth == 0 {
				return before, append(options, pattern[start:i]), pattern[i+1:]
			}
		}
	}
	return "", nil, ""
}

// Outline returns a pattern that has no braces as plain text, with "*" for
// each "?" and class.
func Outline(pattern string) string {
	var b strings.Builder
	for i := 0; i < len(pattern); i = tokenEnd(pattern, i) {
		if token := pattern[i:tokenEnd(pattern, i)]; token[0] == '?' || token[0] == '[' {
			b.WriteByte('*')
		} else {
			b.WriteByte(token[len(token)-1])
		}
	}
	return b.String()
}

// MatchesName reports whether one of the patterns matches a name that has no
// segments, such as a variable's.
func MatchesName(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
}
