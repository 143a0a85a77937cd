package glob

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		separator byte
		pattern   string
		yes, no   []string
	}{
		{'/', "/a/*", []string{"/a/b", "/a/", "/a/.b"}, []string{"/a", "/a/b/c", "/A/b"}},
		{'/', "/a/**", []string{"/a/", "/a/b", "/a/b/c"}, []string{"/a", "/ab"}},
		{'/', "/a/**/b", []string{"/a/b", "/a/x/y/b", "/a/b/b"}, []string{"/a/xb", "/a/b/c"}},
		{'/', "**/.env", []string{".env", "/w/a/.env"}, []string{"/w/a.env"}},
		{'/', "**", []string{"", "/", "/a/b"}, nil},
		{'/', "/a**/b", []string{"/a/b", "/ax/b"}, []string{"/a/x/b"}},
		{'/', "/a***", []string{"/a", "/ab"}, []string{"/a/b"}},
		{'/', "/a?b", []string{"/a-b", "/aéb"}, []string{"/a/b", "/ab"}},
		{'/', "/a[!0]b", []string{"/a1b"}, []string{"/a0b", "/a/b"}},
		{'/', "/{a,b/{c,d}}/[0-9]", []string{"/a/1", "/b/d/2"}, []string{"/b/1", "/a/x"}},
		{'/', "/x/{**,y}", []string{"/x/a/b"}, []string{"/x"}},
		{'/', `/a\*\{b,c\}`, []string{"/a*{b,c}"}, []string{"/axb", "/a*b"}},
		{'.', "v1.*", []string{"v1.2", "v1.a/b"}, []string{"v1.2.3", "v1/2"}},
		{'.', "tools/*", []string{"tools/call", "tools/a/b"}, []string{"tools.call"}},
	} {
		p, err := Compile(c.pattern, c.separator)
		if err != nil {
			t.Fatalf("%q: %v", c.pattern, err)
		}
		expect(t, c.pattern, p, c.yes, c.no)
	}
}

func expect(t *testing.T, text string, p Pattern, yes, no []string) {
	t.Helper()
	for _, name := range yes {
		if !p.Match(name) {
			t.Errorf("%q does not match %q", text, name)
		}
	}
	for _, name := range no {
		if p.Match(name) {
			t.Errorf("%q matches %q", text, name)
		}
	}
}

func TestHostPatterns(t *testing.T) {
	for pattern, c := range map[string]struct{ yes, no []string }{
		"*.x.test":      {[]string{"a.x.test"}, []string{"x.test", "a.b.x.test", "a.x.test.", "a.x.test.evil"}},
		"**.x.test":     {[]string{"a.x.test", "a.b.x.test"}, []string{"x.test", "ax.test"}},
		"*-eu.x.test":   {[]string{"a-eu.x.test"}, []string{"b.a-eu.x.test"}},
		"*.s3.*.x.test": {[]string{"a.s3.eu.x.test"}, []string{"a.s3.x.test"}},
		"**.*.*":        {[]string{"a.b.c", "a.b.c.d"}, []string{"b.c"}},
	} {
		p, err := CompileHost(pattern)
		if err != nil {
			t.Fatalf("%q: %v", pattern, err)
		}
		expect(t, pattern, p, c.yes, c.no)
	}
}

func TestZeroPatternMatchesNothing(t *testing.T) {
	expect(t, "the zero pattern", Pattern{}, nil, []string{"", "a"})
}

func TestMalformedAndExplosivePatternsAreRefused(t *testing.T) {
	for _, pattern := range []string{"/a[", "/a{b", `/a\`, strings.Repeat("{a,b}", 40)} {
		if _, err := Compile(pattern, '/'); err == nil {
			t.Errorf("%q compiled", pattern)
		}
	}
}

func TestManyStarsDoNotBacktrackWithoutBound(t *testing.T) {
	pattern := strings.Repeat("/**/a*a*a", 30) + "/b"
	p, _ := Compile(pattern, '/')
	expect(t, pattern, p, nil, []string{strings.Repeat("/aaaaaaa", 500)})
}

func TestCutDir(t *testing.T) {
	for pattern, want := range map[string][2]string{
		"/bin/py*": {"/bin/", "py*"}, `/a\*b/*/c`: {"/a*b/", "*/c"}, "**/x": {"", "**/x"}, "/{a,b}/*": {"/", "{a,b}/*"},
	} {
		if dir, rest := CutDir(pattern); [2]string{dir, rest} != want {
			t.Errorf("CutDir(%q) = %q, %q", pattern, dir, rest)
		}
	}
}

func FuzzEscapeMatchesOnlyItself(f *testing.F) {
	f.Add("/a/**/[x]{b,c}?\\", "/a/x/xb1")
	f.Add("*", "a")
	f.Fuzz(func(t *testing.T, text, other string) {
		p, err := Compile(Escape(text), '/')
		if err != nil || !p.Match(text) {
			t.Fatalf("Escape(%q) does not match it: %v", text, err)
		}
		if other != text && utf8.ValidString(text+"/"+other) && p.Match(other) {
			t.Fatalf("Escape(%q) matches %q", text, other)
		}
	})
}

func FuzzMayOverlapMissesNothing(f *testing.F) {
	f.Add("a*", "*b", "ab")
	f.Add("[a]b", "{a,c}*", "ab")
	f.Fuzz(func(t *testing.T, a, b, name string) {
		pa, _ := Compile(a, '/')
		pb, _ := Compile(b, '/')
		oneSegment := !strings.Contains(a+b, "/") && utf8.ValidString(a+"/"+b+"/"+name)
		if pa.Match(name) && pb.Match(name) && oneSegment && !MayOverlap(a, b) {
			t.Fatalf("%q and %q both match %q", a, b, name)
		}
	})
}
