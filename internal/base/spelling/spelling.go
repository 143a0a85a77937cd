// Package spelling tells a slip of the keyboard from another name. It is
// stricter than a suggestion needs to be, since its findings become errors.
package spelling

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestName bounds the quadratic comparison.
const longestName = 256

// Meant returns the known name that written seems to be a slip for. It returns
// "" if written is itself known, or is like none.
func Meant(written string, known []string) string {
	if slices.Contains(known, written) || len(written) > longestName {
		return ""
	}
	for _, name := range known {
		if len(name) <= longestName && isSlip(fold(written), fold(name)) {
			return name
		}
	}
	return ""
}

// Method is Meant for an HTTP method in upper case.
func Method(written string) string {
	// Those that are not standard are here so as not to be taken for slips.
	return Meant(written, strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE WEBSOCKET WEBSOCKET_TEXT TRACK"))
}

func fold(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}

// isSlip allows one letter added, lost or changed, or two swapped. Names that
// differ in a digit or in their first letter, as get and set do, are other names.
func isSlip(a, b string) bool {
	const shortest = 3
	switch {
	case a == b:
		return true
	case min(len(a), len(b)) < shortest || digits(a) != digits(b):
		return false
	}
	return a[0] == b[0] && levenshtein.ComputeDistance(a, b) == 1 || isSwap(a, b)
}

func digits(name string) string {
	return strings.Map(func(c rune) rune {
		if c < '0' || c > '9' {
			return -1
		}
		return c
	}, name)
}

func isSwap(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
