package integration

import (
	"strings"
	"testing"
)

const reviewSed = `permit (principal, action, resource);
@id("review") @approval @approval_of("changes")
permit (principal, action == Action::"exec", resource) when { resource.name == "sed" };`

func TestReviewAppliesWhatWasApproved(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.rules(reviewSed)
		file := g.write(g.work+"/file", "draft\n")
		before := g.describeWorkdir()
		edit := []string{"--run-id", "edit", "--", "sed", "-i", "s/draft/final/", "file"}

		g.holdRun(edit...).answer("deny").result().ends(126, "policy_violation")
		g.says(g.capture(g.sandboxd("apply", "edit")), 1, "approval")
		g.workdirIs(before)

		h := g.holdRun(edit...)
		asked := h.asks()
		g.mentions(asked.Detail, "-draft\n+final\n", "SHA-256")
		g.says(g.approvals("show", asked.ID), 0, "sandboxd undo edit")
		g.workdirIs(before)
		g.says(g.approvals("approve", asked.ID, "--remember", "1h"), 0)
		h.result().clean()
		g.mentions(g.read(file), "final")
		g.succeed(g.sandboxd("undo", "edit"))
		g.workdirIs(before)

		// What is remembered covers the same changes, and no others by the same command.
		g.run(edit...).clean()
		g.mentions(g.read(file), "final")
		g.write(file, "draft two\n")
		h = g.holdRun(edit...)
		asked = h.asks()
		g.write(file, "mine\n")
		g.says(g.approvals("approve", asked.ID), 0)
		g.mentions(h.result().ends(125, "error").Error, "nothing was changed", file)
		g.mentions(g.read(file), "mine")

		g.run("--", "sed", "-n", "p", "file").clean().prints("mine\n") // no change, so no question
	})
}

func TestReviewOfANamedTool(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.use(`tools: {stamp: {description: Makes a file, argv: [/usr/bin/touch, stamped], capabilities: [filesystem_write]}}`)
		g.rules(`@approval @approval_of("changes") permit (principal, action == Action::"call", resource);`)
		h := g.hold(g.callCommand("stamp", "{}"))
		asked := h.asks()
		g.mentions(asked.Detail, "stamped")
		g.absent(g.work + "/stamped")
		g.says(g.approvals("approve", asked.ID), 0)
		h.result().clean()
		g.made("stamped")
	})
}

func TestReviewCannotBePassedBy(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.rules(reviewSed)
		g.write(g.work+"/file", "draft\n")
		before := g.describeWorkdir()
		const script = "sed -i s/draft/final/ file"
		g.mentions(g.sh(script).blocked("exec", "", "").Reason, "dry run")
		inSession := append([]string{"--session", g.throwawaySession(), "--"}, strings.Fields(script)...)
		g.mentions(g.run(inSession...).blocked("exec", "", "").Reason, "dry run")
		g.mentions(strings.Join(g.dryRun(script).clean().Warnings, ""), "apply will refuse")
		g.says(g.capture(g.sandboxd("apply")), 1, "approval")
		g.workdirIs(before)

		for _, rule := range []string{
			`@approval_of("changes") permit (principal, action, resource);`,
			`@approval @approval_of("diff") permit (principal, action, resource);`,
			`@approval @approval_of("changes") permit (principal, action == Action::"http", resource);`,
		} {
			policy := g.policy("tool_policy: {rules: {name: bad, text: %q}}", rule)
			g.mentions(g.run("--policy", policy, "--", "true").ends(125, "error").Error, "@approval_of")
		}
	})
}
