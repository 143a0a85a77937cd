package glob

import "testing"

func TestCoversNeverClaimsTooMuch(t *testing.T) {
	paths := func(parts ...string) (all []string) {
		for _, a := range parts {
			all = append(all, a)
			for _, b := range parts {
				all = append(all, a+"/"+b, a+"/"+b+"/a")
			}
		}
		return all
	}
	texts, names := paths("a", "*", "**", "a*", "?", "*?", "[!a]", "{a,b}"), paths("", "a", "b", "ab", "é")
	patterns, matched := make([]Pattern, len(texts)), make([][]bool, len(texts))
	for i, text := range texts {
		patterns[i], _ = Compile(text, '/')
		for _, name := range names {
			matched[i] = append(matched[i], patterns[i].Match(name))
		}
	}
	for in := range texts {
		for out := range texts {
			covers := Covers(patterns[in], patterns[out])
			if !covers && (in == out || texts[out] == "**") {
				t.Errorf("%q should cover %q", texts[out], texts[in])
			}
			for n, name := range names {
				if covers && matched[in][n] && !matched[out][n] {
					t.Fatalf("%q does not cover %q: %q", texts[out], texts[in], name)
				}
			}
		}
	}
}
