package netrules

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

// targets maps each to its readings, or to "" if it is refused.
var targets = map[string]string{
	"/": "/", "/a//b/": "/a//b/ /a/b/", "/a/./b/../c?x=/../": "/a/c /a/./b/../c", "/a/b/..": "/a/ /a/b/..", "/a;v=1/b": "/a%3Bv=1/b /a/b",
	"/a%3bb": "/a%3Bb", "/%41%c3%a9,%40": "/A%C3%A9,@", "/a%2fb": "/a%2Fb", "/%252e": "/%252e", "/a|b%3f": "/a%7Cb%3F", "/a?b;c=d": "/a",
	"": "", "*": "", "/..": "", "/a/..%2Fb": "", "/%": "", "/%00": "", "/a\n": "", "/é": "", "/\xff": "", "/a#b": "", "/a?%zz": "",
	"/a/%2e%2E/b": "", "/a/..;x/b": "", "/a/..%3B/b": "", "/a//../b": "", "/a%2Fb/../c": "", `/a\b`: "", "/a/..%5Cb": "",
}

func TestReadingsOfPaths(t *testing.T) {
	for text, want := range targets {
		if got, err := parseTarget(text); (err != nil) != (want == "") || err == nil && strings.Join(got.Readings, " ") != want {
			t.Errorf("%q: got %q (%v), want %q", text, got.Readings, err, want)
		}
	}
	longest := "/" + strings.Repeat("a", maxPathBytes-1)
	if _, err := parseTarget(longest + "a"); err == nil || must(parseTarget(longest)).Readings[0] != longest {
		t.Error("the length limit is misplaced")
	}
}

// Whether or not a server decodes and then cleans the path, it finds one that was judged.
func FuzzServerCannotResolveThePathElsewhere(f *testing.F) {
	for text := range targets {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseTarget(text)
		if err != nil {
			return
		}
		var judged []string
		for _, reading := range got.everyPath() {
			judged = append(judged, strings.TrimSuffix(must(url.PathUnescape(reading)), "/"))
		}
		decoded := must(url.PathUnescape(got.Sent))
		for _, found := range []string{decoded, path.Clean(decoded)} {
			if !slices.Contains(judged, strings.TrimSuffix(found, "/")) && !strings.Contains(found, `\`) {
				t.Fatalf("%q can be read as %q, and only %q were judged", text, found, judged)
			}
		}
	})
}
