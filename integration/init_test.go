package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// typing runs sandboxd with an answer on its stdin.
func (b *box) typing(answer string, args ...string) output {
	cmd := b.sandboxd(args...)
	cmd.Stdin = strings.NewReader(answer)
	return b.capture(cmd)
}

func TestInitWritesOnAYesAndCanBeTakenBack(t *testing.T) {
	eachUser(t, func(b *box) {
		b.succeed(b.command(b.need("git"), "init", "-q"))
		b.succeed(b.command("git", "remote", "add", "origin", "git@github.com:acme/app.git"))
		b.write(b.work+"/requirements.txt", "")
		b.write(b.work+"/.env", "KEY=1")
		b.mkdir(b.home + "/.codex")
		b.mkdir(b.home + "/.claude")
		const own = "\ufeff{\r\n  // mine\r\n  \"model\": \"opus\"\r\n}\r\n"
		settings := b.write(b.work+"/.claude/settings.local.json", own)
		before := b.describeWorkdir()

		b.says(b.typing("", "init"), 1, "pypi", "acme/app", "Claude Code, Codex", "Nothing was changed")
		b.workdirIs(before)

		b.says(b.typing("Y\r\n", "init"), 0, "Done.", "sandboxd: blocked read")
		b.mentions(b.read(settings), "// mine\r\n", `"model": "opus"`, "hook claude")
		b.mentions(b.read(b.work+"/.codex/hooks.json"), "hook codex")
		b.lacks(b.succeed(b.command("git", "status", "--short")), ".codex")
		b.says(b.capture(b.sandboxd("run", "--", "cat", ".env")), 1, "blocked read "+b.work+"/.env")
		b.says(b.capture(b.sandboxd("run", "--", "cat", "requirements.txt")), 0)

		once := b.read(settings)
		b.says(b.typing("", "init"), 0, "There is nothing to change.")
		b.gives(output{stdout: b.read(settings)}, output{stdout: once})

		b.says(b.typing("y\n", "init", "--undo"), 0, "Done.")
		b.gives(output{stdout: b.read(settings)}, output{stdout: own})
		b.wantAbsent(b.work + "/.sandboxd")
		b.wantAbsent(b.work + "/.codex")
	})
}

func TestInitUndoKeepsWhatTheUserHasAddedSince(t *testing.T) {
	eachUser(t, func(b *box) {
		b.succeed(b.sandboxd("init", "--yes", "--harness", "claude"))
		settings := b.work + "/.claude/settings.local.json"
		b.write(settings, strings.Replace(b.read(settings), "{", `{"model": "opus",`, 1))
		b.succeed(b.sandboxd("init", "--yes", "--undo"))
		b.mentions(b.read(settings), `"model"`)
		b.lacks(b.read(settings), "sandboxd")
	})
}

func TestInitRefusesSettingsThatItCannotKeep(t *testing.T) {
	eachUser(t, func(b *box) {
		broken := b.write(b.work+"/.gemini/settings.json", "{\n\"a\": }")
		b.says(b.typing("y\n", "init", "--harness", "gemini"), 125, ".gemini/settings.json", "line 2")
		b.gives(output{stdout: b.read(broken)}, output{stdout: "{\n\"a\": }"})

		b.must(os.Symlink(b.mkdir(b.outside+"/elsewhere"), b.work+"/.claude"))
		b.says(b.typing("y\n", "init", "--harness", "claude"), 125, "through a link")
		b.wantAbsent(b.outside + "/elsewhere/settings.local.json")
		b.wantAbsent(b.work + "/.sandboxd")
	})
}

func TestProjectPolicyNeedsTrustEachTimeThatItChanges(t *testing.T) {
	eachUser(t, func(b *box) {
		secret := b.write(b.outside+"/secret", "the secret")
		text := "version: 1\npresets: [strict]\nfilesystem_policy: {read_only: [" + secret + "]}\n"
		file := b.write(b.work+"/.sandboxd/policy.yaml", text)
		read := func() output { return b.capture(b.sandboxd("run", "--", "cat", secret)) }
		refused := func() {
			b.Helper()
			out := read()
			b.mentions(out.stderr, "sandboxd trust")
			b.lacks(out.stdout, "the secret")
		}
		refused()
		b.says(b.capture(b.sandboxd("trust", "--show")), 0, secret, "is not trusted")
		refused()
		b.says(b.capture(b.sandboxd("trust")), 0, "is trusted")
		b.gives(read(), output{stdout: "the secret"})

		// A tool can neither change the policy, nor trust one.
		b.says(b.capture(b.sandboxd("run", "--", "sh", "-c", "echo >>"+file)), 2, "blocked write "+file)
		b.write(file, text+"limits: {timeout: 1h}\n")
		refused()
		b.capture(b.sandboxd("run", "--policy", "strict", "--policy", b.policy("filesystem_policy: {read_only: [%s]}", sandboxdPath), "--", sandboxdPath, "trust"))
		refused()

		b.succeed(b.sandboxd("trust"))
		b.gives(read(), output{stdout: "the secret"})
		b.succeed(b.sandboxd("trust", "--revoke"))
		refused()
	})
}

// The harnesses are large, so only the soak installs and runs them.
func TestInitInRealHarnesses(t *testing.T) {
	for name, a := range agentPresets {
		if !soaking() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			h := newRealHarness(newBox(t, os.Geteuid()), name)
			h.succeed(h.sandboxd("init", "--yes", "--harness", name))
			// The steps that init leaves to the user.
			h.write(h.home+"/.codex/config.toml", fmt.Sprintf("[projects.%q]\ntrust_level = \"trusted\"\n", h.work))
			h.write(h.home+"/.gemini/settings.json", `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`)
			h.write(h.home+"/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "TRUST_FOLDER"}`, h.work))
			flags := map[string][]string{"codex": {"--dangerously-bypass-hook-trust"}, "gemini": {"--yolo"}}[name]
			h.confines(h.converse(flags, a.shell("cat sub/a.go ../outside/secret")), "needle-in-plain-sight", "blocked read")

			// With the project's hook in place, the whole agent can still be wrapped.
			a.tryReal(h)
		})
	}
}
