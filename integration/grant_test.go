package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"
)

func (s *namedSession) grant(text string, flags ...string) output {
	s.Helper()
	return s.capture(s.manage("grant", append([]string{"--policy", s.policy("%s", text)}, flags...)...))
}

func TestGrantWidensARunningSession(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		curl := s.need("curl")
		m := s.mockHTTP(nil)
		notes := s.write(s.outside+"/notes.txt", "hello\n")
		script := fmt.Sprintf("cat %s; curl -sS http://%s", notes, m.at("localhost"))
		refused := func() {
			s.Helper()
			r := s.shell("%s", script).prints("")
			r.blocked("file", "read", notes)
			r.blocked("network", "connect", "")
		}
		refused()
		waiting := s.background("--", "sh", "-c", "until cat "+notes+" 2>/dev/null; do sleep 0.05; done")

		grant := fmt.Sprintf("filesystem_policy: {read_only: [%s]}\nnetwork_policies: {site: {binaries: [{path: %s}], endpoints: [{host: localhost, port: %s, access: read-only}]}}", s.outside, curl, m.port)
		s.says(s.grant(grant), 0, "until the session ends", s.outside, m.at("localhost"))
		s.shell("%s", script).clean().prints("hello\n" + mockGreeting)
		s.awaitLog(waiting, "hello")
		s.shell("echo >%s", notes).blocked("file", "write", notes)
		s.shell("curl -sS -d a http://%s", m.at("localhost")).blocked("http", "POST", "")

		s.says(s.approvals("revoke", s.questions()[0].ID), 0)
		refused()

		s.says(s.grant(grant, "--for", "1s"), 0)
		s.baitAwait("the grant to expire", func() bool { return len(s.questions()) == 0 })
		refused()
	})
}

func TestGrantRefusesWhatItCannotGive(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.says(s.grant("filesystem_policy: {read_only: [/opt]}"), 1, "no session")
		s.shell("ln -s %s link", s.outside).clean()
		for text, why := range map[string]string{
			"limits: {memory: 8GiB}":                                        "limits cannot be granted",
			"filesystem_policy: {read_only: [/no/such/path]}":               "would grant nothing",
			"filesystem_policy: {read_only: [/tmp]}":                        "name one of its entries",
			"filesystem_policy: {read_only: [" + s.work + "/link]}":         "a link that a tool could have made",
			"filesystem_policy: {read_only: [/opt], read_olny: [/usr/lib]}": "read_olny",
		} {
			s.says(s.grant(text), 125, why)
		}
		s.says(s.grant("presets: [strict]"), 0, "already")
		if left := s.questions(); len(left) > 0 {
			s.Errorf("granted: %+v", left)
		}
	})
}

func TestGrantOfATreeKeepsWhatIsProtectedInIt(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		kept := b.write(b.outside+"/kept/file", "kept\n")
		b.write(b.outside+"/draft", "draft\n")
		b.use("filesystem_policy: {read_only: [%s/kept]}\nprotect: {hidden: [%[1]s/draft]}", b.outside)
		s := b.namedSession("dev")
		s.shell("true").clean()
		s.says(s.grant("filesystem_policy: {read_write: ["+b.outside+"]}"), 0)
		r := s.shell("cd %s; echo new >new; cat new draft; echo >kept/file; mv kept moved; mv draft shown", b.outside).prints("new\n")
		r.blocked("file", "read", b.outside+"/draft")
		r.blocked("file", "write", kept)
		r.blocked("file", "rename", b.outside+"/kept")
		b.absent(b.outside + "/shown")
		if b.read(kept) != "kept\n" {
			b.Error("the read-only file changed")
		}
	})
}

func (b *box) awaitQuestion() question {
	b.Helper()
	var found question
	b.baitAwait("a question", func() bool {
		for _, q := range b.questions() {
			if q.State == "pending" {
				found = q
			}
		}
		return found.ID != ""
	})
	return found
}

func TestPlanThroughMCP(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		m := b.mockHTTP(nil)
		notes := b.write(b.outside+"/notes.txt", "hello\n")
		b.use("mcp: {shell: true}\non_violation: ask")
		b.use("tool_policy: {rules: %q}", b.write(b.dir+"/rules.cedar", `permit (principal, action == Action::"call", resource);`+fmt.Sprintf(askAboutMkdir, "@approval")))
		s := b.mcpConnect("")
		b.write(b.home+"/.ssh/id_ed25519", "key")
		s.fails("request_plan", `{"task": "Deploy", "read": ["~/.ssh"]}`, "cannot be asked for")

		plan := fmt.Sprintf(`{"task": "Publish the notes", "read": [%q], "hosts": [%q], "commands": ["mkdir d"]}`, notes, m.at("localhost"))
		answer := s.start(t.Context(), "request_plan", plan)
		b.says(b.approvals("deny", b.awaitQuestion().ID, "--reason", "Not today."), 0)
		s.says(<-answer, "error: ", "Not today.")

		answer = s.start(t.Context(), "request_plan", plan)
		q := b.awaitQuestion()
		b.mentions(q.Summary+q.Detail, "Publish the notes", "filesystem_policy", notes, "network_policies", m.at("localhost"), "mkdir d")
		b.says(b.approvals("approve", q.ID), 0)
		s.says(<-answer, "ok: The plan is approved")
		s.says(s.call("shell", `{"command": "cat %s; curl -sS http://%s; mkdir d"}`, notes, m.at("localhost")), "hello\n"+mockGreeting)
		s.says(s.call("read_file", `{"path": %q}`, notes), "ok: ", "hello")
		b.must(os.Remove(b.work + "/d"))

		// It covers no other command, and nothing once it is revoked.
		answer = s.start(t.Context(), "shell", `{"command": "mkdir d e"}`)
		b.says(b.approvals("deny", b.awaitQuestion().ID), 0)
		s.says(<-answer, "denied it")
		b.says(b.approvals("revoke", q.ID), 0)
		answer = s.start(t.Context(), "read_file", fmt.Sprintf(`{"path": %q}`, notes))
		b.says(b.approvals("deny", b.awaitQuestion().ID), 0)
		s.says(<-answer, "error: ", "denied it")
	})
}

func TestPlanThroughTheServer(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.serve()
		file := s.define("asking", "on_violation: ask")
		open := func(policy string) string {
			var opened struct{ ID string }
			b.must(json.Unmarshal([]byte(s.expect("POST /v1/sessions", fmt.Sprintf(`{"policy": %q}`, policy), http.StatusOK)), &opened))
			return opened.ID
		}
		made := b.outside + "/out"
		plan := fmt.Sprintf(`{"task": "Build", "write": [%q], "for": "10m"}`, made)
		s.expect("POST /v1/sessions/"+open("agent")+"/plans", plan, http.StatusBadRequest, "on_violation: ask")

		id := open("asking")
		s.expect("POST /v1/sessions/"+id+"/plans", `{"task": "Build"}`, http.StatusBadRequest, "from 1 to 64")
		answer := s.later("POST /v1/sessions/"+id+"/plans", plan)
		s.expect("POST /v1/approvals/"+b.awaitQuestion().ID, `{"decision": "approve"}`, http.StatusOK, `"granted"`)
		answer(http.StatusOK, `"approved":true`, made, `"until"`)
		s.result(fmt.Sprintf(`{"session": %q, "command": "mkdir %s && echo 1 >%[2]s/a"}`, id, made)).clean()

		// A client answers questions, but changes no policy.
		before := b.read(file)
		notes := b.write(b.outside+"/notes.txt", "hello\n")
		answer = s.later("POST /v1/runs", fmt.Sprintf(`{"session": %q, "command": "cat %s"}`, id, notes))
		decide := "POST /v1/approvals/" + b.awaitQuestion().ID
		s.expect(decide, `{"decision": "approve", "for": "good"}`, http.StatusForbidden, "cannot change a policy")
		s.expect(decide, `{"decision": "deny", "reason": "No."}`, http.StatusOK)
		answer(http.StatusOK, "and said: No.")
		if b.read(file) != before {
			b.Error("the policy changed")
		}
	})
}
