package integration

import (
	"os"
	"testing"
)

func TestGuardrailsApplyInASubdirectory(t *testing.T) {
	eachGated(t, func(g *gated) {
		file := g.write(g.work+"/.sandboxd/guardrails/a.cedar", noForce)
		g.write(g.work+"/a/b/file", "")
		g.must(os.Symlink(g.work+"/a/b", g.outside+"/link"))
		for _, workdir := range []string{g.work + "/a/b", g.outside + "/link"} {
			g.run("--workdir", workdir, "--", "echo", "--force").prints("").turnedAway("exec", "", "Never force.")
			g.run("--workdir", workdir, "--", "echo", "gently").clean().prints("gently\n")
		}

		g.staysAsItIs(g.work + "/.sandboxd/guardrails")
		wholeWorkspace := g.policy("presets: [strict]\nfilesystem_policy: {read_write: [%s]}", g.work)
		inside := []string{"--policy", wholeWorkspace, "--workdir", g.work + "/a/b", "--"}
		g.run(append(inside, "rm", file)...).blocked("file", "", "")
		g.run(append(inside, "touch", g.work+"/new")...).clean()
	})
}

func TestGuardrailsThatAStrangerPlantsAreNotRead(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("missing: root, to make another user's file")
	}
	eachGated(t, func(g *gated) {
		const stranger = 54321
		shared := g.work + "/shared"
		g.write(shared+"/.sandboxd/guardrails/a.cedar", noForce)
		g.write(shared+"/mine/file", "")
		g.must(os.Chmod(shared, 0o777|os.ModeSticky))
		command := []string{"--workdir", shared + "/mine", "--", "echo", "--force"}
		g.run(command...).prints("").turnedAway("exec", "", "Never force.")
		g.must(os.Chown(shared+"/.sandboxd", stranger, stranger))
		g.run(command...).prints("--force\n")
	})
}
