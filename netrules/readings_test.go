package netrules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
)

func TestARequestPassesOnlyIfEveryReadingDoes(t *testing.T) {
	const (
		public = `rules: [{allow: {method: get, path: "/pub/**"}}, {allow: {method: GET, path: "/*.txt"}}, {allow: {method: GET, path: /one}}]`
		denies = `access: full, allow_encoded_slash: true, deny_rules: [{method: get, path: /admin/}, {method: GET, path: '/dir\/'}, {method: GET, path: /a, query: {force: "*"}}]`
	)
	// forwarded is empty for a refusal.
	for _, c := range []struct{ keys, sent, forwarded string }{
		{public, "/pub/a%3bb%2B%40", "/pub/a%3bb%2B%40"},
		{public, "/a%3Bb.txt", "/a%3Bb.txt"},
		{public, "/secret;.txt", ""},
		{public, "/one%3Bb", ""},
		{public, "/one;b", ""},
		{public, "/pub/a;v=1//b", "/pub/a;v=1//b"},
		{public, "//pub/a", ""},
		{public, "/pub/a/../b", "/pub/a/../b"},
		{public, "/closed/../pub/a", "/pub/a"},
		{public, "/pub/../closed", ""},
		{denies, "/admin/users", ""},
		{denies, "/administer", "/administer"},
		{denies, "/dir/", ""},
		{denies, "/dir/a", "/dir/a"},
		{denies, "//admin/a", ""},
		{denies, "/admin;x/a", ""},
		{denies, "/admin%3Bx/a", ""},
		{denies, "/admin%2Fa", ""},
		{denies, "/other%2fa", "/other%2fa"},
		{denies, "/admin/../b", "/b"},
		{denies, "/a?force=1.0", ""},
		{denies, "/a/?force=1", ""},
		{denies, "/a/", "/a/"},
		{denies, "/a?b=1;force=1", ""},
		{denies, "/a?b=1;c=1", "/a"},
	} {
		text := fmt.Sprintf(`{version: 1, network_policies: {a: {binaries: [{path: "/**"}], endpoints: [{host: a.test, port: 443, %s}]}}}`, c.keys)
		rules := must(Compile(must(policies.Parse("p.yaml", []byte(text))), "/w", "/h"))
		v := rules.Decide(dial("/bin/tool", "a.test", 443)).DecideRequest(Request{Method: "GET", Target: c.sent})
		if v.Passes() != (c.forwarded != "") || v.Passes() && v.Path != c.forwarded || !v.Passes() && !strings.Contains(v.Reason, "a.test") {
			t.Errorf("%s: got %s of %s (%s), want %q", c.sent, v.Decision, v.Path, v.Reason, c.forwarded)
		}
	}
}
