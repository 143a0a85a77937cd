package fsrules

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// A pattern that is ruled out by mistake would leave a protected file open.
func TestEndingsRuleOutNoMatch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	word := func(pieces ...string) string {
		var text strings.Builder
		for range 1 + rng.IntN(3) {
			text.WriteString(pick(rng, pieces...))
		}
		return text.String()
	}
	// The last two are the Kelvin sign and the long s, which fold to "k" and "s".
	letters := []string{"k", "K", "s", "S", ".", "_", "1", "-", "é", "\u212a", "\u017f"}
	matched, ruledOut := 0, 0
	for range 2000 {
		text := "/w/**/" + word(append(letters, "*", "?", "[ks]", "[!k]", `\k`)...)
		p, err := compileAlternative(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for range 100 {
			file := "/w/" + word(letters...) + "/" + word(letters...)
			matches, mayMatch := p.matches(file), p.mayMatch(endingsIn(file))
			switch {
			case matches && !mayMatch:
				t.Fatalf("%q matches %q, and was ruled out", text, file)
			case matches:
				matched++
			case !mayMatch:
				ruledOut++
			}
		}
	}
	if matched == 0 || ruledOut == 0 {
		t.Errorf("%d matched and %d were ruled out; want some of each", matched, ruledOut)
	}
}
