package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

func (s *mcpSession) lacks(name string) {
	s.Helper()
	if _, err := os.Lstat(s.work + "/" + name); err == nil {
		s.Fatalf("%s is there", name)
	}
}

// change runs a command, and returns its run id.
func (s *mcpSession) change(command string) string {
	s.Helper()
	s.shellOutput(command)
	return s.runIn(s.call("list_changes", `{}`))
}

func TestMCPUndoesEachKindOfCall(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\ntools: {mark: {argv: [/usr/bin/touch, marked], capabilities: [filesystem_write]}}")
		b.write(b.work+"/src/main.c", "old\n")
		s := b.mcpConnect("")
		s.fails("undo", `{}`, "None of your calls")
		s.works("read_file", `{"path": "src/main.c"}`, "old")
		if log := b.capture(b.sandboxd("log")); strings.Contains(log.stdout, "main.c") {
			b.Fatalf("a read is in the history: %s", log.stdout)
		}
		s.works("edit_file", `{"path": "src/main.c", "old_string": "old", "new_string": "new"}`, "Wrote")
		first := s.runIn(s.call("list_changes", `{}`))
		s.works("show_diff", `{}`, "-old\n+new\n")
		s.works("undo", `{}`, "modified "+b.work+"/src/main.c")
		s.holds("src/main.c", "old\n")
		s.await(`"run_start"`, `"argv":["undo","`+first+`"]`, `"session":"mcp-`)
		s.works("undo", `{}`, "Undid")
		s.holds("src/main.c", "new\n")

		s.works("write_file", `{"path": "a/b", "content": "x"}`, "Wrote")
		s.works("mark", `{}`, "")
		s.works("shell", `{"command": "rm -r src; echo x >kept"}`, "")
		s.says(s.call("list_changes", `{}`), "write_file\n  created "+b.work+"/a\n", "mark\n  created", `shell "rm -r src`, "deleted "+b.work+"/src/main.c")
		s.fails("undo", `{"paths": ["marked"]}`, "was not changed")
		s.works("undo", `{"paths": ["src"]}`, "Undid")
		s.holds("kept", "x\n")
		s.holds("src/main.c", "new\n")

		s.works("undo", `{"run_id": "`+first+`", "since": true}`, "Undid")
		s.holds("src/main.c", "old\n")
		for _, name := range []string{"a", "marked", "kept"} {
			s.lacks(name)
		}
		s.works("write_file", `{"path": "a/b", "content": "again"}`, "Wrote")
		b.write(b.work+"/a/b", "mine")
		s.fails("undo", `{}`, b.work+"/a/b has changed since")
		s.fails("undo", `{"force": true}`, "no argument")
		s.holds("a/b", "mine")
	})
}

func TestMCPReachesOnlyItsOwnRuns(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		ours, theirs := b.mcpConnect(""), b.mcpConnect("")
		first := ours.change("echo x >ours")
		other := theirs.change("echo x >theirs")
		b.capture(b.runCommand("--run-id", "users", "-c", "echo x >users"))
		for _, tool := range []string{"list_changes", "show_diff", "undo"} {
			ours.fails(tool, `{"run_id": "`+other+`"}`, "no such run")
			ours.fails(tool, `{"run_id": "users"}`, "no such run")
		}
		ours.works("undo", `{"run_id": "`+first+`", "since": true}`, "Undid")
		ours.lacks("ours")
		ours.holds("theirs", "x\n")
		ours.holds("users", "x\n")
	})
}

func TestMCPUndoPassesTheToolPolicy(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		b.mcpRules(`@reason("One at a time.") forbid (principal, action, resource == Tool::"undo") when { context has args && context.args has since && context.args.since };`)
		s := b.mcpConnect("")
		s.change("echo x >made")
		s.fails("undo", `{"since": true}`, "One at a time.")
		s.await(`"violation"`, "One at a time.")
		s.holds("made", "x\n")
		s.works("undo", `{}`, "Undid")
		s.lacks("made")

		b.use("approvals: {mode: ask_writes}")
		s = b.mcpConnect("")
		answer := s.start(b.Context(), "write_file", `{"path": "asked", "content": "x"}`)
		s.approve(s.await(`"approval"`, "write_file"))
		s.says(<-answer, "ok: ")
		s.works("show_diff", `{}`, "+x")
		answer = s.start(b.Context(), "undo", `{}`)
		question := s.await(`"approval"`, "This takes back", "created "+b.work+"/asked")
		s.holds("asked", "x")
		s.approve(question)
		s.says(<-answer, "ok: Undid")
		s.lacks("asked")
	})
}

func TestAgentsUndoRestoresGitAndPlantsNothing(t *testing.T) {
	eachUser(t, func(b *box) {
		b.need("git")
		b.use("mcp: {shell: true}")
		s := b.mcpConnect("")
		s.change("git init -q p && cd p && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first")
		s.change("git config user.name someone")
		s.works("undo", `{}`, "/p/.git/config")
		s.change("rm -rf .git")
		s.works("undo", `{}`, "Undid")
		s.works("shell", `{"command": "git log --oneline; cd .."}`, "first")

		// Each of these is an ordinary file until its directory becomes a repository.
		const pager, repository = `printf '[core]\npager=false\n' >%[1]s/config`, "mkdir %[1]s/objects %[1]s/refs; echo x >%[1]s/HEAD"
		s.change(fmt.Sprintf("mkdir %[1]s; "+pager, "x"))
		removal := s.change("rm x/config")
		s.change(fmt.Sprintf(repository, "x"))
		s.fails("undo", `{"run_id": "`+removal+`"}`, "x/config may not be restored")
		s.lacks("x/config")

		unmaking := s.change("rm -r x/*")
		s.works("undo", `{"run_id": "`+removal+`"}`, "Undid")
		s.fails("undo", `{"run_id": "`+unmaking+`"}`, "would make a repository")
		s.lacks("x/HEAD")
		s.change("rm x/config")
		s.works("undo", `{"run_id": "`+unmaking+`"}`, "Undid")
	})
}

func TestServeUndoesASessionsRuns(t *testing.T) {
	eachUser(t, func(b *box) {
		b.write(b.work+"/f", "old\n")
		s := b.serve()
		ours, theirs := s.openSession("agent"), s.openSession("agent")
		ours.do("echo new >f; echo x >made", `"run_id": "step"`)
		theirs.do("echo x >theirs", `"run_id": "step"`)
		run := ours.path + "/runs/step"
		s.expect("GET "+run+"/changes", "", http.StatusOK, `"change_count":2`, b.work+`/f","change":"modified"`)
		s.expect("GET "+run+"/diff", "", http.StatusOK, "-old\n+new\n")
		s.expect("POST /v1/runs/step/undo?policy=agent", "", http.StatusNotFound, "outside a session")
		s.expect("POST "+run+"/undo", `{"paths": []}`, http.StatusBadRequest)
		s.expect("POST "+run+"/undo", `{"paths": ["theirs"]}`, http.StatusBadRequest, "was not changed")

		b.write(b.work+"/made", "mine")
		s.expect("POST "+run+"/undo", "", http.StatusConflict, `"conflicts":[{"path":"`+b.work+`/made"`)
		b.mentions(b.read(b.work+"/f"), "new")
		s.expect("POST "+run+"/undo", `{"paths": ["f"]}`, http.StatusOK, `"undoes":["step"]`)
		b.mentions(b.read(b.work+"/f"), "old")

		var upload struct {
			RunID string `json:"run_id"`
		}
		b.must(json.Unmarshal([]byte(s.expect("PUT "+ours.path+"/files?path=f", "uploaded", http.StatusOK)), &upload))
		s.expect("POST "+theirs.path+"/runs/"+upload.RunID+"/undo", "", http.StatusNotFound)
		s.expect("POST "+ours.path+"/runs/"+upload.RunID+"/undo", "", http.StatusOK)
		b.mentions(b.read(b.work+"/f"), "old")
		b.mentions(b.read(b.work+"/theirs"), "x")
	})
}

func TestServeUndoesAPlainRunWithinAPolicy(t *testing.T) {
	eachUser(t, func(b *box) {
		b.write(b.work+"/notes", "private\n")
		s := b.serve()
		s.define("narrow", "protect: {hidden: [notes]}")
		s.sh("agent", "rm notes; echo shown >other", `"run_id": "step"`)
		s.expect("GET /v1/runs/step/changes?policy=agent", "", http.StatusOK, `"change":"deleted"`)
		s.expect("GET /v1/runs/step/changes", "", http.StatusBadRequest, "policy")
		s.expect("GET /v1/runs/step/changes?policy=agent&workdir="+b.outside, "", http.StatusForbidden)
		s.expect("GET /v1/runs/none/diff?policy=agent", "", http.StatusNotFound)
		s.expect("GET /v1/runs/step/diff?policy=agent", "", http.StatusOK, "-private")
		if patch := s.expect("GET /v1/runs/step/diff?policy=narrow", "", http.StatusOK, "+shown"); strings.Contains(patch, "private") {
			b.Fatalf("the patch shows a hidden file: %s", patch)
		}
		s.expect("POST /v1/runs/step/undo?policy=narrow", "", http.StatusConflict, "may not be restored")
		b.mentions(b.read(b.work+"/other"), "shown")
		s.expect("POST /v1/runs/step/undo?policy=agent", "", http.StatusOK)
		b.mentions(b.read(b.work+"/notes"), "private")
	})
}

func TestHookedEditsCanBeUndone(t *testing.T) {
	eachUser(t, func(b *box) {
		patch := toolInput{"command": "*** Begin Patch\n*** Delete File: src/a.go\n*** Add File: new/dir/b.go\n+x\n*** End Patch"}
		rewrite := func() { b.write(b.work+"/src/a.go", "edited") }
		for _, c := range []struct {
			harness, tool string
			input         toolInput
			edit          func()
		}{
			{"claude", "Edit", atFile("src/a.go"), rewrite},
			{"gemini", "write_file", atFile("src/a.go"), rewrite},
			{"codex", "apply_patch", patch, func() {
				b.must(os.Remove(b.work + "/src/a.go"))
				b.write(b.work+"/new/dir/b.go", "x\n")
			}},
		} {
			j := newToolJudge(b, c.harness)
			j.allows(c.tool, c.input)
			b.capture(b.sandboxd("log")) // which must not end the run
			c.edit()
			b.gives(j.send(true, c.tool, c.input), output{stdout: "{}\n"})
			b.mentions(b.capture(b.sandboxd("log")).stdout, c.harness+" "+c.tool, "src/a.go")
			b.succeed(b.sandboxd("undo"))
			b.mentions(b.read(b.work+"/src/a.go"), "needle")
			b.wantAbsent(b.work + "/new")
		}

		// The user declines a call, and then writes the file.
		newToolJudge(b, "claude").allows("Write", atFile("declined"))
		b.write(b.work+"/declined", "mine")
		if log := b.capture(b.sandboxd("log")); strings.Contains(log.stdout, "declined") {
			b.Fatalf("the user's own work is in the history: %s", log.stdout)
		}
	})
}
