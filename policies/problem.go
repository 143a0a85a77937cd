package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is an error or a warning about one place in a policy.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`   // from 1; 0 if it concerns the whole file
	Column  int    `json:"column,omitempty"` // from 1; 0 if unknown
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"` // the likely fix

	advice bool // a warning that runs leave to "policy validate"
}

// String returns "file:line:column: message (hint)" on one line.
func (p Problem) String() string {
	text := p.Message
	if place := (position{p.File, p.Line, p.Column}).String(); place != "" {
		text = place + ": " + text
	}
	if p.Hint != "" {
		text += " (" + p.Hint + ")"
	}
	return text
}

// asAdvice marks a warning that leaves the sandbox no weaker than the policy
// reads. If it ever matters to a run, a denial says so.
func (p Problem) asAdvice() Problem {
	p.advice = true
	return p
}

// RunWarnings returns the warnings that a run must give: those that change its
// outcome, or leave it weaker than the policy reads.
func (p *Policy) RunWarnings() []Problem {
	return slices.DeleteFunc(slices.Clone(p.Warnings), func(warning Problem) bool { return warning.advice })
}

// Problems is the error that Load and Parse return.
type Problems []Problem

// Error returns one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// tidy orders one file's problems, and drops the repeats that aliases cause.
func (ps Problems) tidy() Problems {
	slices.SortFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	})
	ps = slices.Compact(ps)
	if len(ps) > maxProblems {
		more := Problem{File: ps[0].File, Message: fmt.Sprintf("and %d more", len(ps)-maxProblems)}
		return append(ps[:maxProblems], more)
	}
	return ps
}

type position struct {
	file         string
	line, column int
}

func (p position) problem(message, hint string) Problem {
	return Problem{File: p.file, Line: p.line, Column: p.column, Message: message, Hint: hint}
}

// source is the form in which records cite a rule.
func (p position) source() string {
	if p.line == 0 {
		return p.file
	}
	return p.file + ":" + strconv.Itoa(p.line)
}

func (p position) String() string {
	if p.column == 0 {
		return p.source()
	}
	return p.source() + ":" + strconv.Itoa(p.column)
}

// suggest names the valid word nearest to got, or all of them if none is near.
func suggest(got string, valid []string) string {
	if word := nearest(got, valid); word != "" {
		return fmt.Sprintf("did you mean %q?", word)
	}
	return "expected one of: " + strings.Join(valid, ", ")
}

func nearest(got string, valid []string) string {
	const longestWord = 64 // bounds the quadratic comparison
	if len(got) > longestWord {
		return ""
	}
	got = strings.ToLower(got)
	best := ""
	bestDistance := longestWord
	for _, word := range valid {
		distance := levenshtein.ComputeDistance(got, word)
		near := distance <= max(2, len(word)/3) ||
			len(got) > 3 && (strings.HasPrefix(word, got) || strings.HasPrefix(got, word))
		if near && distance < bestDistance {
			best = word
			bestDistance = distance
		}
	}
	return best
}
