package argv

import (
	"slices"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for word, want := range map[string][]Part{
		"":            nil,
		"{a}":         {{Name: "a"}},
		"--x={a_1}/é": {{Text: "--x="}, {Name: "a_1"}, {Text: "/é"}},
		"{a}{_}":      {{Name: "a"}, {Name: "_"}},
		"x{{a}}y":     {{Text: "x{a}y"}},
		"{{a}":        {{Text: "{"}, {Name: "a"}},
		`{"k":{a}}`:   {{Text: `{"k":`}, {Name: "a"}, {Text: "}"}},
	} {
		if got := Split(word); !slices.Equal(got, want) {
			t.Errorf("Split(%q) = %q, want %q", word, got, want)
		}
	}
	for _, word := range []string{"{}", "{{}}", "${1}", "{", "{{", "}", "{a", "{a b}", "{a,b}", "{print $1}", "{é}"} {
		if got := Split(word); !slices.Equal(got, []Part{{Text: word}}) {
			t.Errorf("Split(%q) = %q, want the text itself", word, got)
		}
	}
}

func FuzzSplitLosesOnlyBraces(f *testing.F) {
	for _, seed := range []string{"", "{", "a{b}c", "{{a}}", "{{{a}}}", "{1}{a", "\xff{a}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		var joined string
		for _, part := range Split(word) {
			if (part.Text == "") == (part.Name == "") || part.Name != "" && !strings.Contains(word, "{"+part.Name+"}") {
				t.Fatalf("%q has the part %q", word, part)
			}
			joined += part.Text + part.Name
		}
		if bare := strings.NewReplacer("{", "", "}", ""); bare.Replace(joined) != bare.Replace(word) {
			t.Errorf("%q became %q", word, joined)
		}
	})
}

func TestNextIsScript(t *testing.T) {
	for want, commands := range map[bool][]string{
		true: {"sh -c", "/bin/bash -ec", "env A=1 dash -c", "busybox sh -c", "bash -c --", "bash -c -e", "bash -o pipefail -c", "bash -co pipefail",
			"bash -c -O extglob", "bash --rcfile x -c", "sh -c x sh -c", "fish --command", "fish -C", "nu --commands", "pwsh -Command"},
		false: {"", "sh", "grep -c", "bash --norc", "bash -C", "bash script", "sh -c script", "sh -c script sh", "bash -co pipefail script", "zsh -c -o auto script"},
	} {
		for _, command := range commands {
			if NextIsScript(strings.Fields(command)) != want {
				t.Errorf("after %q, want %t", command, want)
			}
		}
	}
}
