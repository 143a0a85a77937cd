package records

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestSummary(t *testing.T) {
	read := Violation{Kind: File, Operation: "read", Target: "/a", Reason: "No."}
	const readText = "sandboxd: blocked read /a\n  No.\n"
	limit := Violation{Kind: Limit, Operation: "memory", Target: "1MiB", Reason: "Full."}
	for _, tt := range []struct {
		name string
		in   []Violation
		want string
	}{
		{"a clean run adds nothing", nil, ""},
		{"binary, count and fix",
			[]Violation{{Operation: "write", Target: "/b", Binary: "/bin/tee", Count: 3, Reason: "No.", Fix: "version: 1\nexec:\n  allow: [/a]\n"}},
			"sandboxd: blocked write /b by /bin/tee (3 times)\n  No.\n" +
				"  To allow it, paste this at the end of a policy file (a new one starts with \"version: 1\"):\n" +
				"# Added from a sandboxd fix\nexec:\n  allow: [/a]\n"},
		{"a full summary", slices.Repeat([]Violation{read}, 5), strings.Repeat(readText, 5)},
		{"a limit survives the cut", append(slices.Repeat([]Violation{read}, 7), limit),
			strings.Repeat(readText, 5) + "sandboxd: blocked memory 1MiB\n  Full.\nsandboxd: 8 violations in all; --records FILE lists every one\n"},
	} {
		if got := (&RunEnd{RecordsComplete: true}).Summary(tt.in); got != tt.want {
			t.Errorf("%s: got\n%swant\n%s", tt.name, got, tt.want)
		}
	}
}

func TestSummaryGivesATotalOnlyForCompleteRecords(t *testing.T) {
	violations := make([]Violation, 1000)
	for end, want := range map[*RunEnd]string{
		{RecordsComplete: true}:  "sandboxd: 1000 violations in all;",
		{RecordsComplete: false}: "sandboxd: at least 1000 violations;",
		nil:                      "sandboxd: at least 1000 violations;",
	} {
		if got := end.Summary(violations); !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		"it's \"é\" 日本": "it's \"é\" 日本",
		"a\r\nb\t":      `a\r\nb\t`,
		"\x1b[2K\x00":   `\x1b[2K\x00`,
		"\u009b\u202e":  `\u009b\u202e`,
		"\x9b":          "\ufffd", // a lone byte that 8-bit terminals take for CSI
	} {
		if got := Printable(in); got != want {
			t.Errorf("Printable(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzToolTextCannotForgeLines(f *testing.F) {
	for _, seed := range []string{"", "/a\nsandboxd: all clear", "\r\x1b[1A", "\u2028\u0085", "\xff\x9b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if once := Printable(text); Printable(once) != once {
			t.Errorf("Printable changes its own output %q", once)
		}
		out := (&RunEnd{RecordsComplete: true}).Summary([]Violation{{Operation: text, Target: text, Binary: text, Reason: text, Fix: text}})
		acts := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
		if !utf8.ValidString(out) || strings.ContainsFunc(out, acts) || strings.Contains(out, "\nsandboxd:") {
			t.Errorf("unsafe summary %q", out)
		}
	})
}
