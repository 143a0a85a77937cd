package syscalls

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/syscalls.md")

// markdown joins neighbouring rules that differ only in their last value.
func markdown(table []Rule) string {
	out := "| Calls | When | Result | Why |\n|---|---|---|---|"
	var head, tail string
	for _, rule := range table {
		var when []string
		if rule.Only != nil && !rule.Only(Variant{Scoped: true}) {
			when = append(when, "Landlock ABI is below 6")
		}
		value := ""
		for i, c := range rule.When {
			verb := "is"
			if c.Mask == c.Value {
				verb = "has"
			}
			text := fmt.Sprintf("arg%d %s ", c.Arg, verb)
			if value = fmt.Sprintf("%#x", c.Value); i < len(rule.When)-1 {
				text += value
			}
			when = append(when, text)
		}
		if when == nil {
			when = []string{"always"}
		}
		result := "success"
		if rule.Errno != 0 {
			result = "`" + unix.ErrnoName(rule.Errno) + "`"
		}
		if rule.Liftable {
			result += ", liftable"
		}
		nextHead := "\n| `" + strings.Join(rule.Names, "`, `") + "` | " + strings.Join(when, " and ")
		if nextTail := " | " + result + " | " + rule.Why + " |"; nextHead == head && nextTail == tail {
			out += ", " + value
		} else {
			out += tail + nextHead + value
			head, tail = nextHead, nextTail
		}
	}
	return out + tail + "\n"
}

func TestPageListsTheTable(t *testing.T) {
	const name = "../../../docs/syscalls.md"
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	for section, table := range map[string][]Rule{"refused": refused(), "answered": answered()} {
		begin, end := "<!-- begin "+section+" -->\n", "<!-- end "+section+" -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, ok := strings.Cut(rest, end)
		if !ok {
			t.Fatalf("the page lacks the markers of %q", section)
		}
		page = before + begin + "\n" + markdown(table) + "\n" + end + after
	}
	if *update {
		if err := os.WriteFile(name, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if page != string(data) {
		t.Error("docs/syscalls.md is stale; run: go test ./internal/sandbox/syscalls -update")
	}
}
