package integration

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestServeGivesTheResultOfRun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, secret := b.serve("--records", b.work+"/log"), b.write(b.outside+"/secret", "x")
		script := "cat; echo e >&2; cat " + secret + "; exit 3"
		body := s.expect("POST /v1/runs", shellRequest("agent", script, `"stdin": "in"`), http.StatusOK)
		cli := b.capture(b.sandboxd("run", "--json", "--policy", s.policies+"/agent.yaml", "--", "sh", "-c", script))
		got, want := s.result(body).ends(3, "exited").prints("in"), b.parse(cli)
		got.blocked("file", "read", secret)
		var ours, theirs record
		b.must(json.Unmarshal([]byte(body), &ours))
		b.must(json.Unmarshal([]byte(cli.stdout), &theirs))
		if !slices.Equal(slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(theirs))) || got.Stderr != want.Stderr || got.PolicySHA256 != want.PolicySHA256 {
			b.Errorf("serve: %srun: %s", body, cli.stdout)
		}
		s.sh("agent.yaml", ": >log").blocked("file", "write", b.work+"/log")
		b.mentions(b.read(b.work+"/log"), got.RunID, secret)
		s.result(s.expect("POST /v1/runs", `{"policy": "agent", "argv": ["no-such-program"]}`, http.StatusOK)).ends(127, "error")
		s.expect("GET /v1/openapi.json", "", http.StatusOK, `"openapi"`)
	})
}

func TestServeStreamsAsThingsHappen(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, secret := b.serve(), b.write(b.outside+"/secret", "x")
		next, _ := s.stream("agent", "cat 2>/dev/null "+secret+"; "+untilReleased+" >&2; echo bye >&2")
		next("run_start")
		if line := next("violation"); line.Target != secret {
			b.Errorf("got %+v", line)
		}
		s.release()
		b.mentions(next("stderr").Data, "bye")
		next("run_end")
		s.result(string(next("result").Result)).ends(0, "exited").blocked("file", "read", secret)
	})
}

func TestServeEndsARunThatIsCancelledOrDropped(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.serve()
		next, drop := s.stream("agent", untilReleased)
		pid := strings.TrimSpace(next("stdout").Data)
		spared, _ := s.stream("agent", untilReleased)
		cancelled := s.later("POST /v1/runs", shellRequest("agent", ": >begun; "+untilReleased, `"run_id": "mine"`))
		b.baitAwait("the run", func() bool { _, err := os.Stat(b.work + "/begun"); return err == nil })
		s.expect("POST /v1/runs", shellRequest("agent", "true", `"run_id": "mine"`), http.StatusConflict)
		s.expect("DELETE /v1/runs/mine", "", http.StatusAccepted)
		s.result(cancelled(http.StatusOK, "cancelled")).ends(137, "signaled")
		s.expect("DELETE /v1/runs/mine", "", http.StatusNotFound)
		b.must(drop())
		s.awaitHealth(`"running":1,`)
		if !baitGone(pid) {
			b.Error("the run outlived its connection")
		}
		s.release()
		s.result(string(spared("result").Result)).clean()
	})
}

func TestServeBoundsItsQueue(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.serve("--max-runs", "1", "--max-queue", "2")
		s.stream("agent", untilReleased)
		queued := s.later("POST /v1/runs", shellRequest("agent", "echo $V"))
		withdrawn := s.later("POST /v1/runs", shellRequest("agent", ": >ran", `"run_id": "w"`))
		s.awaitHealth(`"running":1,"queued":2`)
		s.expect("GET /v1/health", "", http.StatusServiceUnavailable, `"busy"`)
		s.expect("POST /v1/runs", shellRequest("agent", ": >ran", `"stdin": "`+strings.Repeat("x", 4<<20)+`"`), http.StatusTooManyRequests, "busy")
		s.expect("DELETE /v1/runs/w", "", http.StatusAccepted)
		s.result(withdrawn(http.StatusOK, "cancelled")).ends(125, "error")
		s.define("agent", "environment: {set: {V: changed}}")
		s.release()
		s.result(queued(http.StatusOK)).clean().prints("changed\n")
		b.absent(b.work + "/ran")
	})
}

func TestServeDrains(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		exits := func(s *served) {
			_, err := s.wait()
			b.must(err)
			b.absent(s.socket)
		}
		s := b.serve("--drain", "0s")
		next, _ := s.stream("agent", untilReleased)
		next("stdout")
		b.must(s.cmd.Process.Signal(syscall.SIGTERM))
		s.result(string(next("result").Result)).ends(137, "signaled")
		exits(s)

		s = b.serve("--max-runs", "1", "--drain", "1h")
		next, _ = s.stream("agent", untilReleased)
		queued := s.later("POST /v1/runs", shellRequest("agent", "true"))
		s.awaitHealth(`"queued":1`)
		b.must(s.cmd.Process.Signal(syscall.SIGTERM))
		queued(http.StatusServiceUnavailable, "draining")
		s.expect("GET /v1/health", "", http.StatusServiceUnavailable, "draining")
		s.expect("POST /v1/runs", shellRequest("agent", "true"), http.StatusServiceUnavailable)
		s.release()
		s.result(string(next("result").Result)).clean()
		exits(s)
	})
}

func TestServeCallsAndChecks(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.serve()
		s.define("tools", `tools: {greet: {argv: [/bin/echo, "{who}"], args: {who: {type: string, enum: [you]}}, capabilities: [filesystem_read]}}`)
		s.result(s.expect("POST /v1/calls", `{"policy": "tools", "tool": "greet", "args": {"who": "you"}}`, http.StatusOK)).clean().prints("you\n")
		s.result(s.expect("POST /v1/calls", `{"policy": "tools", "tool": "greet", "args": {"who": "me"}}`, http.StatusOK)).prints("").blocked("tool", "call", "greet")
		s.expect("POST /v1/calls", `{"policy": "tools", "tool": "greet", "env": {}}`, http.StatusBadRequest)
		for question, decision := range map[string]string{
			`"write": "new"`: "allow", `"write": "conf/policies/new"`: "deny", `"read": "../outside"`: "deny",
			`"tool": "greet", "args": {"who": "you"}`: "allow", `"tool": "other"`: "deny", `"binary": "/bin/sh", "host": "a.test", "port": 443`: "deny",
		} {
			s.expect("POST /v1/checks", `{"policy": "tools", `+question+`}`, http.StatusOK, `"decision":"`+decision)
		}
		s.expect("POST /v1/checks", `{"policy": "tools"}`, http.StatusBadRequest)
	})
}

func TestServeDecidesApprovals(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.serve()
		s.define("asks", "approvals: {mode: ask_all}")
		s.define("role", `tool_policy: {rules: {name: r, text: '@approval("role:root") permit (principal, action == Action::"exec", resource);'}}`)
		ask := func(policy string) (route string, outcome func() *result) {
			next, _ := s.stream(policy, ": >ran")
			id := next("approval").ID
			s.expect("GET /v1/approvals", "", http.StatusOK, id)
			return "POST /v1/approvals/" + id, func() *result { return s.result(string(next("result").Result)) }
		}
		route, outcome := ask("role")
		s.expect(route, `{"decision": "approve"}`, http.StatusForbidden)
		s.expect(route, `{}`, http.StatusBadRequest)
		s.expect(route, `{"decision": "deny"}`, http.StatusOK, "denied")
		outcome().ends(126, "policy_violation")
		b.absent(b.work + "/ran")

		route, outcome = ask("asks")
		s.expect(route, `{"decision": "approve", "remember": "1h"}`, http.StatusOK, "remembered")
		outcome().clean()
		b.read(b.work + "/ran")
		s.sh("asks", ": >ran").clean()
		s.expect("POST /v1/approvals/none", `{"decision": "deny"}`, http.StatusNotFound)
	})
}

func TestServeReloadsPolicies(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, rules := b.serve(), b.write(b.outside+"/rules.cedar", "")
		s.expect("POST /v1/runs", shellRequest("new", "true"), http.StatusNotFound)
		file := s.define("new", "tool_policy: {rules: "+rules+"}")
		s.sh("new", "true").clean()
		b.write(rules, "forbid (")
		s.expect("POST /v1/runs", shellRequest("new", "true"), http.StatusUnprocessableEntity, "rules.cedar")
		b.write(rules, "forbid (principal, action, resource);")
		s.sh("new", "true").ends(126, "policy_violation")
		s.define("new", "limts: {}")
		s.expect("POST /v1/runs", shellRequest("new", "true"), http.StatusUnprocessableEntity, "new.yaml:2:1", "limits")
		s.sh("agent", "true").clean()
		b.must(os.Remove(file))
		s.expect("POST /v1/runs", shellRequest("new", "true"), http.StatusNotFound)
	})
}

func TestServeExamples(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, secret := b.serve(), b.write(b.outside+"/secret", "x")
		for program, name := range map[string]string{"python3": "client.py", "node": "client.mjs"} {
			client := []string{b.need(program), b.write(b.home+"/"+name, b.read("../examples/serve/"+name)), s.socket}
			b.gives(b.capture(b.command(append(client, "agent", "echo", "hé")...)), output{stdout: "hé\n"})
			for policy, says := range map[string]string{"agent": "blocked: ", "none": "not_found: "} {
				out := b.capture(b.command(append(client, policy, "cat", secret)...))
				if b.mentions(out.stderr, says); out.status != 1 {
					b.Errorf("%s: %+v", name, out)
				}
			}
		}
	})
}

func TestServeUnitIsValid(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	unit, err := filepath.Abs("../examples/serve/sandboxd.service")
	b.must(err)
	if out := b.capture(b.command(b.need("systemd-analyze"), "verify", unit)); out.status != 0 || strings.Contains(out.stderr, "sandboxd") {
		b.Errorf("%+v", out)
	}
}

func TestServeManual(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		// The page stops its own server, unless a step fails.
		b.Cleanup(func() {
			if _, err := os.Stat(b.work + "/api.sock"); err == nil && b.Failed() {
				b.capture(b.command("sh", "-c", "kill $(cat serve.pid)"))
			}
		})
		b.followManual("docs/serve.md")
	})
}
