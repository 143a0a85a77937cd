package integration

import (
	"strings"
	"testing"
)

// hushTail makes a prefix a token.
const hushTail = "hushA1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6"

func (b *box) holdsNoHush(text string) {
	b.Helper()
	if strings.Contains(text, "hush") {
		b.Errorf("a secret is in %s", text)
	}
}

func TestRecordsMaskSecretsInArguments(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.env = []string{"HELD=hush-of-the-policy"}
		g.use("credentials: {KEY: {from_env: HELD, endpoints: ['a.test:443']}}")
		g.use("filesystem_policy: {read_only: [%q]}", g.mkdir(g.home+"/glpat-"+hushTail))
		file := g.write(g.outside+"/ghp_"+hushTail, "")
		r := g.run("sh", "-c", `cat "$0" 2>/dev/null; echo "$@"`, file, "Authorization: Bearer hush1", "https://me:hush2@a.test/x", "--token", "hush3", "hush-of-the-policy")
		r.prints("Authorization: Bearer hush1 https://me:hush2@a.test/x --token hush3 hush-of-the-policy\n")
		if v := r.blocked("file", "read", g.outside+"/ghp_[redacted]"); v.Fix != "" {
			g.Errorf("a fix for a masked path: %s", v.Fix)
		}
		g.holdsNoHush(g.run("./ghp_"+hushTail).ends(127, "error").Error)
		written := g.newRecords()
		g.holdsNoHush(written)
		g.mentions(written, `"Authorization: Bearer [redacted]","https://me:[redacted]@a.test/x","--token","[redacted]","openshell:resolve:env:KEY"`)
	})
}

func TestApproverSeesWhatRecordsMask(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.asksAboutMkdir("@approval")
		first, second := "ghp_"+hushTail+"1", "ghp_"+hushTail+"2"
		h := g.holdRun("--", "mkdir", first)
		id := h.asks().ID
		g.mentions(g.approvals("show", id).stdout, first)
		g.says(g.approvals("approve", id, "--remember", "1h"), 0)
		h.result().clean()
		g.holdsNoHush(h.stdout.String())
		g.made(first)
		g.run("--", "mkdir", first).clean()
		g.made(first)

		// The two look alike in records, and are not the same action.
		g.holdRun("--", "mkdir", second).answer("deny").result().turnedAway("exec", "", "denied it")
		g.absent(g.work + "/" + second)
		written := g.newRecords()
		g.holdsNoHush(written)
		g.mentions(written, "mkdir ghp_[redacted]", "sandboxd approvals show "+id)
	})
}
