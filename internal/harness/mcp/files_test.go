package mcp

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

// An approver who is shown less than the change would approve something else.
func TestDiffShowsEveryChangedLine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(40) {
			s += []string{"a\n", "a\n", "ab\n", "b", "é\n", "\n"}[random.IntN(6)]
		}
		return s + "\n"
	}
	for range 2000 {
		before, after := text(), text()
		diff, count := udiff.Unified("old", "new", before, after), map[string]int{}
		for line := range strings.Lines(before) {
			count[line]++
		}
		for line := range strings.Lines(strings.TrimPrefix(diff, "--- old\n+++ new\n")) {
			count[line[1:]] += map[byte]int{'+': 1, '-': -1}[line[0]]
		}
		for line := range strings.Lines(after) {
			count[line]--
		}
		for line, n := range count {
			if n != 0 {
				t.Fatalf("from %q to %q, the diff is wrong about %q:\n%s", before, after, line, diff)
			}
		}
	}
}
