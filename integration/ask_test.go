package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

// eachAsking runs a test under a policy file of its own that says on_violation: ask.
func eachAsking(t *testing.T, test func(g *gated, policy string)) {
	eachGated(t, func(g *gated) {
		policy := g.write(g.dir+"/policies/agent.yaml", "# The team's policy.\nversion: 1\n\non_violation: ask # for now\n")
		g.own(g.dir + "/policies")
		g.flags = append(g.flags, "--policy", policy)
		test(g, policy)
	})
}

func (g *gated) holdScript(format string, args ...any) *held {
	return g.holdRun("--", "sh", "-c", fmt.Sprintf(format, args...))
}

func (g *gated) noQuestions() {
	g.Helper()
	if left := g.questions(); len(left) > 0 {
		g.Errorf("still listed: %+v", left)
	}
}

func TestAskAboutAFileOnce(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		notes := g.write(g.outside+"/notes.txt", "hello\n")
		h := g.holdScript("cat %[1]s; cat %[1]s; cat %[1]s", notes)
		q := h.asks()
		g.mentions(q.Summary+q.Detail, "read "+notes, "filesystem_policy", "/cat")
		g.says(g.approvals("approve", q.ID), 0)

		// The second is asked about afresh, and the third has had its answer.
		v := h.answer("deny", "--reason", "Use the copy in docs/.").result().prints("hello\n").blocked("file", "read", notes)
		g.mentions(v.Reason, g.userName()+" denied it, and said: Use the copy in docs/.")
		g.recorded("pending", "approved "+g.userName(), "pending", "denied "+g.userName(), "deny read filesystem_policy")
		g.noQuestions()
	})
}

func TestAskAboutWriting(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		made := g.outside + "/made"
		g.holdRun("--", "touch", made).answer("approve").result().clean()
		g.read(made)
		g.says(g.capture(g.sandboxd("undo")), 0)
		g.absent(made)

		g.holdRun("--", "touch", made).answer("deny").result().blocked("file", "create", made)
		g.absent(made)

		g.holdScript("mkdir %[1]s && cd %[1]s && mkdir d && echo 1 >d/a && mv d/a b && cat b", made).answer("approve", "--for", "session").result().clean().prints("1\n")
		g.noQuestions()
	})
}

func TestAskedGrantsKeepEveryRestriction(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		data := g.mkdir(g.outside + "/data")
		g.write(data+"/plain", "plain\n")
		g.write(data+"/draft", "draft\n")
		g.write(data+"/tool", "#!/bin/sh\necho ran\n")
		g.must(os.Chmod(data+"/tool", 0o755))
		g.use("protect: {hidden: [%q]}", data+"/draft")
		h := g.holdScript("cd %s; ls >/dev/null; cat plain draft; ./tool", data)
		r := h.answer("approve", "--for", "session").result().prints("plain\n")
		g.mentions(r.blocked("file", "read", data+"/draft").Reason, "protect.hidden")
		g.mentions(r.blocked("exec", "exec", data+"/tool").Reason, "granted after the sandbox began")
	})
}

func TestAskIsNotAboutWhatNoFixWouldOffer(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		g.need("curl")
		g.use("denied_hosts: [bad.test]\nprotect: {read_only: [kept]}\napprovals: {wait: 1h}")
		key := g.write(g.home+"/.ssh/id_ed25519", "key")
		g.write(g.work+"/kept", "")
		r := g.sh("cat %s; echo >kept; curl -sS http://bad.test; mkdir -p .git/hooks; echo >.git/hooks/pre-commit", key)
		r.blocked("file", "read", key)
		r.blocked("file", "write", g.work+"/kept")
		r.blocked("network", "connect", "bad.test:80")
		r.blocked("file", "create", g.work+"/.git/hooks/pre-commit")
		if records := g.newRecords(); strings.Contains(records, `"type":"approval"`) {
			g.Errorf("someone was asked: %s", records)
		}
	})
}

func TestAskEndsInARefusalWithoutAnAnswer(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		notes := g.write(g.outside+"/notes.txt", "hello\n")
		h := g.holdRun("--", "cat", notes)
		h.asks()
		g.must(h.cmd.Process.Signal(syscall.SIGTERM))
		g.mentions(h.result().prints("").blocked("file", "read", notes).Reason, "given up")
		g.recorded("pending", "withdrawn", "deny read filesystem_policy")
		g.noQuestions()

		g.use("approvals: {wait: 200ms}")
		g.mentions(g.run("--", "cat", notes).ends(1, "exited").prints("").blocked("file", "read", notes).Reason, "in time")
		g.noQuestions()
	})
}

func TestAskFoldsABurstAndHoldsUpNothingElse(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		python := g.need("python3")
		for i := range 12 {
			g.write(fmt.Sprintf("%s/part%d", g.outside, i), "x")
		}
		h := g.holdRun("--", python, "-c", `
import sys, threading
start, read = threading.Barrier(24), []
def work(i):
    start.wait()
    read.append(open(f"{sys.argv[1]}/part{i % 12}").read())
threads = [threading.Thread(target=work, args=(i,)) for i in range(24)]
for t in threads: t.start()
open("meanwhile", "w").close()
for t in threads: t.join()
print(len(read))`, g.outside)
		q := h.asks()
		g.read(g.work + "/meanwhile")
		// On a stalled machine some come after the question, and share its refusal.
		g.says(g.approvals("deny", q.ID), 0)
		if r := h.result().prints("0\n"); len(r.Violations) != 12 || !strings.Contains(q.Summary, "more like it") {
			g.Errorf("%q, and %s", q.Summary, r)
		}
		if asked := strings.Count(g.newRecords(), `"outcome":"pending"`); asked != 1 {
			g.Errorf("%d prompts", asked)
		}
	})
}

func TestAskAboutAConnection(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		g.need("curl")
		m := g.mockHTTP(nil)
		g.flags = append(g.flags, "--add-host", "a.test:127.0.0.1")
		fetch := "curl -4 -sS http://" + m.at("a.test")

		h := g.holdScript("%[1]s; %[1]s", fetch)
		q := h.asks()
		g.mentions(q.Summary, "connect to "+m.at("a.test"))
		if m.accepted.Load() != 0 {
			g.Error("it was dialled before the answer")
		}
		g.says(g.approvals("approve", q.ID), 0)
		v := h.answer("deny", "--reason", "Once is enough.").result().prints(mockGreeting).blocked("network", "connect", m.at("a.test"))
		g.mentions(v.Reason, "Once is enough.")
		if m.accepted.Load() != 1 {
			g.Errorf("%d connections", m.accepted.Load())
		}

		g.holdScript("%[1]s & %[1]s & %[1]s & wait; %[1]s", fetch).answer("approve", "--for", "session").result().clean().prints(strings.Repeat(mockGreeting, 4))
		g.noQuestions()
	})
}

func TestAskLeavesAnEventLoopRunning(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		m := g.mockTCP(mockGreet)
		h := g.holdRun("--", g.need("python3"), "-c", `
import asyncio, sys
async def main():
    connecting = asyncio.create_task(asyncio.open_connection("127.0.0.1", int(sys.argv[1])))
    await asyncio.sleep(0.01)
    open("meanwhile", "w").close()
    reader, _ = await connecting
    print((await reader.read()).decode(), end="")
asyncio.run(main())`, m.port)
		q := h.asks()
		g.baitAwait("the loop to go on", func() bool { _, err := os.Stat(g.work + "/meanwhile"); return err == nil })
		g.says(g.approvals("approve", q.ID), 0)
		h.result().clean().prints(mockGreeting)
	})
}

func TestAskAboutARequest(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		curl := g.need("curl")
		m := g.mockHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Method, r.FormValue("a")) }))
		g.use(`network_policies: {site: {binaries: [{path: %q}], endpoints: [{host: localhost, port: %s, access: read-only, deny_rules: [{method: "*", path: /admin}]}]}}`, curl, m.port)
		post := "curl -sS -d a=b http://" + m.at("localhost")

		h := g.holdScript("%[1]s/notes; %[1]s/admin >/dev/null; %[1]s/notes", post)
		q := h.asks()
		g.mentions(q.Summary, "send POST to "+m.at("localhost")+"/notes")
		g.says(g.approvals("approve", q.ID), 0)
		r := h.answer("deny", "--reason", "One note will do.").result()
		g.mentions(r.Stdout, "POST b\n", "policy_denied", "One note will do.")
		r.blocked("http", "POST", m.at("localhost")+"/notes")
		r.blocked("http", "POST", m.at("localhost")+"/admin")
		if m.requests.Load() != 1 {
			g.Errorf("%d requests", m.requests.Load())
		}

		g.holdScript("%[1]s/notes; %[1]s/notes", post).answer("approve", "--for", "session").result().clean().prints("POST b\nPOST b\n")
	})
}

func TestAskForGoodWritesThePolicy(t *testing.T) {
	eachAsking(t, func(g *gated, policy string) {
		notes := g.write(g.outside+"/notes.txt", "hello\n")
		s := g.namedSession("dev")
		g.hold(s.callCommand("--json", "--", "cat", notes)).answer("approve", "--for", "good").result().clean().prints("hello\n")
		g.mentions(g.read(policy), "# The team's policy.\nversion: 1\n\non_violation: ask # for now\n", "read_only: ["+notes+"]")

		// The session is still one that its own policy can join.
		if r := s.call("--", "cat", notes).clean().prints("hello\n"); len(r.Warnings) > 0 {
			g.Errorf("warnings: %q", r.Warnings)
		}
		g.run("--", "cat", notes).clean().prints("hello\n")

		g.write(policy, g.read(policy)+"limits: {pids: 50}\n")
		g.says(g.capture(s.callCommand("--", "true")), 125, "differs")
	})
}

func TestAskForTheSessionLastsUntilItIsRevoked(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		notes := g.write(g.outside+"/notes.txt", "hello\n")
		s := g.namedSession("dev")
		h := g.hold(s.callCommand("--json", "--", "cat", notes))
		id := h.asks().ID
		g.says(g.approvals("approve", id, "--for", "always"), 125, "once, session, good")
		g.says(g.approvals("approve", id, "--for", "session"), 0, "granted")
		h.result().clean()
		s.call("--", "cat", notes).clean().prints("hello\n")
		g.holdRun("--", "cat", notes).answer("deny").result().blocked("file", "read", notes) // another sandbox has none of it

		g.says(g.approvals("revoke", id), 0)
		g.hold(s.callCommand("--json", "--", "cat", notes)).answer("deny").result().prints("").blocked("file", "read", notes)
		g.noQuestions()
	})
}

func TestAskCanBeRememberedAcrossRuns(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		notes := g.write(g.outside+"/notes.txt", "hello\n")
		g.holdRun("--", "cat", notes).answer("approve", "--remember", "1h").result().clean()
		g.run("--", "cat", notes).clean().prints("hello\n")
		g.says(g.approvals("revoke", g.questions()[0].ID), 0)
		g.holdRun("--", "cat", notes).answer("deny").result().blocked("file", "read", notes)
	})
}

func TestNotifyHearsOfEachNewQuestion(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		heard := g.outside + "/heard"
		script := g.write(g.work+"/notify.sh", `{ echo "$SANDBOXD_APPROVAL_ID $SANDBOXD_APPROVAL_SUMMARY"; cat; } >`+heard+".new; mv "+heard+".new "+heard)
		g.use("approvals: {notify: [/bin/sh, %q]}", script)
		notes := g.write(g.outside+"/$(reboot).txt", "hello\n")
		h := g.holdRun("--task", "Tidy the notes", "--", "sh", "-c", `echo >notify.sh; cat "$0"`, notes)
		id := h.asks().ID
		g.baitAwait("the notice", func() bool { _, err := os.Stat(heard); return err == nil })
		g.mentions(g.read(heard), id+" read "+notes+"\n", `"id":"`+id+`"`, `"task":"Tidy the notes"`)
		g.says(g.approvals("approve", id), 0)
		h.result().prints("hello\n").blocked("file", "write", script)
	})
}

func TestARuleCanNeedAnotherApprover(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.asksAboutMkdir(`@approval @approval_by("other")`)
		if g.uid == 0 {
			g.run("--", "mkdir", "d").turnedAway("exec", "", "other than root")
			return
		}
		h := g.holdRun("--", "mkdir", "d")
		id := h.asks().ID
		g.says(g.approvals("approve", id), 1, "other than "+g.userName())
		g.absent(g.work + "/d")
		if os.Getuid() != 0 {
			return
		}
		asRoot := g.sandboxd("approvals", "approve", id)
		asRoot.SysProcAttr.Credential = nil
		g.says(g.capture(asRoot), 0)
		h.result().clean()
		g.made("d")
	})
}

func TestARulesApprovalCanLastTheSession(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.asksAboutMkdir("@approval")
		s := g.namedSession("dev")
		h := g.hold(s.callCommand("--json", "--", "mkdir", "d"))
		id := h.asks().ID
		g.says(g.approvals("approve", id, "--for", "good"), 1, "only a refused host or path")
		g.says(g.approvals("approve", id, "--for", "session"), 0)
		h.result().clean()
		g.made("d")
		s.call("--", "mkdir", "d").clean()
		g.made("d")
		g.holdRun("--", "mkdir", "d").answer("deny").result().turnedAway("exec", "", "denied it")
		s.do("stop")
		g.noQuestions()
	})
}
