package fsrules

import (
	"strings"
	"unicode/utf8"
)

// Every open is matched against dozens of patterns, and nearly always fits none.
// The last two letters of the path's names rule most of them out at once.

// endings is a set of hashes of two letters, without their case.
type endings uint64

const anyEnding = ^endings(0)

// endingsIn returns the endings of all the names in a path.
func endingsIn(p string) endings {
	var all endings
	for name := range strings.SplitSeq(p, "/") {
		all |= endingOf(name)
	}
	return all
}

func endingOf(name string) endings {
	if len(name) < 2 {
		return 0
	}
	first, second := name[len(name)-2], name[len(name)-1]
	if first >= utf8.RuneSelf || second >= utf8.RuneSelf {
		return anyEnding // the Kelvin sign, for one, is a "k" in another case
	}
	const lowerCase = 0x20
	return 1 << ((uint(first|lowerCase)*11 + uint(second|lowerCase)) % 64)
}

// globEnding returns the ending of every name that a glob matches, if it spells one out.
func globEnding(text string) endings {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
	if len(text)-len(strings.TrimRight(text, plain)) < 2 {
		return 0
	}
	return endingOf(text)
}

// mayMatch is false only if the pattern matches no path with these endings.
func (p *pattern) mayMatch(present endings) bool {
	return len(p.segments) == 0 || p.segments[len(p.segments)-1].ending&^present == 0
}
