package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"
)

const (
	codeHostRules = `@id("read") permit (principal, action == Action::"http", resource in Server::"host") when { resource.method == "GET" };
@id("comment") @approval permit (principal, action == Action::"http", resource in Server::"host")
when { resource.method == "POST" && resource.path like "*/comments" };
@id("edit") permit (principal, action == Action::"http", resource in Server::"host") when { resource.method == "PUT" };
@id("no-merge") @reason("A person merges.") forbid (principal, action == Action::"http", resource) when { resource.path like "*/merge" };`
	noForce = `@id("no-force") @reason("Never force.") forbid (principal, action == Action::"exec", resource) when { resource.argv.contains("--force") };`
)

func TestRulesGovernACodeHost(t *testing.T) {
	eachGated(t, func(g *gated) {
		s := g.serve(g.newSite(nil), "http", "")
		g.rules(codeHostRules)
		h := g.holdRun("-c", fmt.Sprintf(`u=%s/pulls/1; %s $u; %[2]s -d LGTM $u/comments; curl -sS -X PUT $u/merge >merge; %[2]s -X DELETE $u`, s.url, curlStatus))
		q := h.asks()
		s.got("GET /pulls/1")
		g.says(g.approvals("show", q.ID), 0, "POST "+s.at("a.test")+"/pulls/1/comments", "| LGTM", g.work, "comment")
		g.says(g.approvals("approve", q.ID), 0)
		r := h.result().prints("200 200 403 ")
		s.got("POST /pulls/1/comments LGTM")
		g.mentions(g.read(g.work+"/merge"), "A person merges.")
		g.recorded("allow GET read", "requires_approval POST comment", "pending", "approved "+g.userName(), "allow POST comment", "deny PUT no-merge", "deny DELETE")

		request := func(method, path string) []string {
			return []string{"--binary", g.need("curl"), "--host", "a.test", "--port", s.port, "--method", method, "--path", path}
		}
		g.checks("allow", request("GET", "/pulls/1")...)
		g.checks("requires_approval", request("POST", "/pulls/1/comments")...)
		g.agrees(r.blocked("http", "PUT", ""), request("PUT", "/pulls/1/merge")...)
		g.agrees(r.blocked("http", "DELETE", ""), request("DELETE", "/pulls/1")...)
	})
}

func TestRulesSeeThroughARequestsSpelling(t *testing.T) {
	eachGated(t, func(g *gated) {
		s := g.serve(g.newSite(nil), "http", "/api")
		g.rules(codeHostRules)
		for _, args := range []string{"-X PUT $u/api/1/%6derge", "-X PUT $u/api/1/merge/x/../../merge", "-X PUT $u/api/1%2Fmerge", "-X PUT $u/api/1/merge?a=b",
			"-X DELETE $u/elsewhere", "-H X-HTTP-Method-Override:DELETE $u/api/1"} {
			g.sh("u=%s; %s %s", s.url, curlStatus, args).prints("403 ").blocked("http", "", "")
			s.got()
		}
		g.sh("%s -X PUT %s/api/1/title", curlStatus, s.url).clean().prints("200 ")
		s.got("PUT /api/1/title")
	})
}

func TestRulesJudgeEveryProgram(t *testing.T) {
	eachGated(t, func(g *gated) {
		bash, rm := g.need("bash"), g.realProgram("rm")
		g.rules(noForce + `@id("no-bash-script") forbid (principal, action == Action::"exec", resource) when { resource.name == "bash" && resource.command like "*/job" };`)
		file := g.write(g.work+"/file", "")
		g.agrees(g.run("--", "rm", "--force", "file").turnedAway("exec", rm, "Never force."), "--exec", rm, "--", "--force", "file")
		g.run("--", bash, "-c", "ls; /usr/bin/rm --force file").ends(126, "exited").prints("file\n").blocked("exec", "exec", rm)
		g.run("--", g.script(g.work+"/tidy", "#!/bin/sh\n/usr/bin/rm --force file\n")).blocked("exec", "exec", rm)
		doomed := g.script(g.work+"/doomed", "#!"+rm+" --force\n")
		g.agrees(g.run("--", doomed, "file").blocked("exec", "exec", rm), "--exec", doomed, "file")
		g.recorded(slices.Repeat([]string{"deny exec no-force"}, 4)...)

		job := g.script(g.work+"/job", "#!"+bash+"\nrm file\n")
		g.sh("./job").blocked("exec", "exec", g.realProgram("bash"))
		g.agrees(g.run("--", job).blocked("exec", "exec", g.realProgram("bash")), "--exec", job)
		g.read(file)
		other := g.script(g.work+"/other", g.read(job))
		g.checks("allow", "--exec", other)
		g.run("--", other).clean()
		g.absent(file)
	})
}

func TestRulesNeedAPermit(t *testing.T) {
	eachGated(t, func(g *gated) {
		s := g.serve(g.newPlainSite(), "http", "")
		g.use("tools: {hi: {argv: [/usr/bin/echo, hi]}}")
		g.call("hi", "{}").clean().prints("hi\n")
		g.sh("%s %s", curlStatus, s.url).clean().prints("200 ")
		s.got("GET /")

		g.rules("")
		g.agrees(g.call("hi", "{}").turnedAway("tool", "hi", "No rule permits"), "--tool", "hi")
		g.sh("%s %s", curlStatus, s.url).prints("403 ")
		s.got()
		g.recorded("allow call", "allow GET", "deny call", "deny GET")

		g.rules(`@id("echo") permit (principal, action == Action::"exec", resource) when { resource.name == "echo" };`)
		g.run("--", "echo", "hi").clean().prints("hi\n")
		g.run("--", "id").turnedAway("exec", g.realProgram("id"), "No rule permits")
		g.recorded("allow exec echo", "deny exec")
	})
}

func TestRulesDenyWhenAForbidFails(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.use(`tools: {hi: {argv: [/usr/bin/echo, hi]}, say: {argv: [/usr/bin/echo, "{word}"], args: {word: {type: string}}}}`)
		g.rules(`permit (principal, action == Action::"call", resource);
forbid (principal, action == Action::"call", resource) when { context.args.word == "rude" };`)
		g.call("say", `{"word": "hi"}`).clean().prints("hi\n")
		g.agrees(g.call("hi", "{}").turnedAway("tool", "hi", "could not be evaluated"), "--tool", "hi")
		g.recorded("allow call policy0", "deny call policy1")
	})
}

func TestRulesKnowWhoRunsAndWhy(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.use("tool_policy: {agent: helper}")
		g.rules(fmt.Sprintf(`permit (principal == Agent::"helper", action == Action::"exec", resource)
when { context.uid == %d && context.user == %q && context.workdir == %q && context.task == "greet" && context.hour < 24 };`, g.uid, g.userName(), g.work))
		echo := g.realProgram("echo")
		g.run("--task", "greet", "--", echo, "hi").clean().prints("hi\n")
		g.checks("allow", "--task", "greet", "--exec", echo)
		g.agrees(g.run("--task", "other", "--", echo).turnedAway("exec", echo), "--task", "other", "--exec", echo)
	})
}

func TestRulesJudgeAnMCPServersTools(t *testing.T) {
	eachGated(t, func(g *gated) {
		var seen arrivals
		s := g.serve(g.newSite(toolServer(&seen, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})), "mcp", "/mcp")
		g.rules(`@id("peek") permit (principal, action == Action::"call", resource in Server::"host") when { resource.name == "peek" && context.args.depth < 3 };
@id("shred") @approval permit (principal, action == Action::"call", resource == Tool::"shred") when { context.args.depth == 1 };`)
		post := func(body string) *held {
			return g.holdRun("--", "curl", "-sS", "-H", "Content-Type: application/json", "-H", "Accept: application/json, text/event-stream", "-d", body, s.url+"/mcp")
		}
		call := func(tool string, depth int) string {
			return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"depth":%[1]d}}}`, depth, tool)
		}
		g.mentions(post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).result().clean().Stdout, "peek")
		g.mentions(post(call("peek", 2)).result().clean().Stdout, "peek ran")
		g.agrees(post(call("peek", 3)).result().blocked("tool", "call", "host/peek"), "--server", "host", "--tool", "peek", "--args", `{"depth":3}`)
		post("["+call("peek", 1)+","+call("shred", 2)+"]").result().blocked("tool", "call", "host/shred")
		g.mentions(post(call("shred", 1)).answer("approve").result().clean().Stdout, "shred ran")
		seen.are(g.box, "peek", "shred")
		g.recorded("allow call peek", "deny call", "allow call peek", "deny call", "requires_approval call shred", "pending", "approved "+g.userName(), "allow call shred")
	})
}

// obeysNoForce asserts that noForce applies, though the policy permits everything.
func (g *gated) obeysNoForce() {
	g.Helper()
	g.run("--", "echo", "--gently").clean().prints("--gently\n")
	g.run("--", "echo", "--force").turnedAway("exec", "", "Never force.")
	g.rules("permit (principal, action, resource);")
	g.agrees(g.sh("/usr/bin/echo --force").prints("").blocked("exec", "exec", ""), "--exec", "/usr/bin/echo", "--", "--force")
}

func TestGuardrailsOfTheWorkspaceStay(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.write(g.work+"/.sandboxd/guardrails/a.cedar", noForce)
		g.staysAsItIs(g.work + "/.sandboxd/guardrails")
		g.obeysNoForce()
		// This lifts the default protection of .sandboxd, and not that of its guardrails.
		excepted := g.policy("protect: {except: [.sandboxd]}")
		sh := func(script string) *result { return g.run("--policy", excepted, "--", "sh", "-c", script) }
		for _, script := range []string{": >$d/a.cedar", "rm $d/a.cedar", "mv $d/a.cedar $d/a.off", "echo >new; mv new $d/a.cedar", "chmod 0 $d/a.cedar", "chmod 0 $d",
			"ln $d/a.cedar link && : >link", "touch $d/b.cedar", "mv $d .sandboxd/old", "mv .sandboxd old", "rm -r .sandboxd"} {
			r := sh("d=.sandboxd/guardrails; " + script)
			if r.ExitCode == 0 {
				g.Fatalf("%s succeeded", script)
			}
			r.blocked("file", "", "")
		}
		sh("mkdir d .sandboxd/e && echo >d/a && mv d/a d/b && mv d e && rm -r e").clean()

		// The directories above are the tool's own, but shutting one lifts nothing.
		sh("chmod 0 .sandboxd").clean()
		if r := g.run("--", "echo", "--force").prints(""); g.uid == 0 {
			r.turnedAway("exec", "", "Never force.")
		} else {
			g.mentions(r.ends(125, "error").Error, "cannot read the guardrails")
		}
		g.must(os.Chmod(g.work+"/.sandboxd", 0o755))
	})
}

func TestGuardrailsBehindALinkedDirectoryStay(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.write(g.work+"/config/guardrails/a.cedar", noForce)
		g.must(os.Symlink("config", g.work+"/.sandboxd"))
		for _, script := range []string{"rm .sandboxd", "ln -sfn elsewhere .sandboxd", "mv config old", ": >config/guardrails/a.cedar"} {
			g.sh("%s", script).blocked("file", "", "")
		}
		g.sh("ln -s config link && rm link").clean()
		g.obeysNoForce()
	})
}

func TestGuardrailsThatAreUnsoundStopTheRun(t *testing.T) {
	eachGated(t, func(g *gated) {
		file := g.work + "/.sandboxd/guardrails/a.cedar"
		stops := func(says string) {
			g.Helper()
			g.mentions(g.run("--", "echo").ends(125, "error").prints("").Error, says)
		}
		for text, says := range map[string]string{"\npermit (principal, action, resource);": "a.cedar:2", "forbid (": "a.cedar:1", strings.Repeat(" ", 16<<10+1): "16 KiB"} {
			g.write(file, text)
			stops(says)
		}
		g.write(file, noForce)
		g.run("--", "echo").clean().prints("\n")
		g.must(os.Symlink(g.write(g.outside+"/b.cedar", ""), g.work+"/.sandboxd/guardrails/b.cedar"))
		stops("b.cedar")
	})
}

func TestGuardrailsOfTheOrganisationApply(t *testing.T) {
	eachGated(t, func(g *gated) {
		// Never unlocked, so that the thread and its mounts end with the test.
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			g.Skip("missing: mount namespaces: ", err)
		}
		g.must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		g.write(g.dir+"/etc/sandboxd/guardrails/a.cedar", noForce)
		// Without an upper layer it is read-only, so nothing can reach the host's /etc.
		if err := unix.Mount("overlay", "/etc", "overlay", unix.MS_RDONLY, "lowerdir="+g.dir+"/etc:/etc"); err != nil {
			g.Skip("missing: overlayfs: ", err)
		}
		g.obeysNoForce()
	})
}

func TestRulesAnswerAFileOfTests(t *testing.T) {
	eachGated(t, func(g *gated) {
		file := g.write(g.work+"/tests.json", fmt.Sprintf(`{"tools": %q,
"servers": [{"name": "host", "kind": "http", "url": "https://a.test"}, {"name": "notes", "kind": "mcp", "url": "https://b.test/mcp"}],
"tests": [
  {"server": "host", "method": "GET", "url": "https://a.test/pulls?page=2"},
  {"server": "host", "method": "POST", "url": "https://a.test/1/comments"},
  {"server": "host", "method": "PUT", "url": "https://a.test/1/merge"},
  {"server": "host", "method": "DELETE", "url": "https://a.test/1"},
  {"server": "host", "method": "GET", "url": "https://c.test/1"},
  {"server": "notes", "tool": "peek", "args": {"depth": 1}, "phase": "call"},
  {"server": "notes", "tool": "peek", "args": {"depth": 9}, "phase": "call"},
  {"server": "notes", "tool": "peek", "args": {}, "phase": "list"},
  {"server": "other", "tool": "peek", "args": {"depth": 1}, "phase": "call"}],
"sandbox_tests": [{"host": "a.test"}, {"host": "c.test"}]}`, codeHostRules+`
permit (principal, action == Action::"call", resource in Server::"notes") when { context.phase == "list" || context.args.depth < 3 };`))
		policy := g.policy("network_policies: {api: {endpoints: [{host: a.test, port: 443}], binaries: [{path: /usr/bin/curl}]}}")
		out := g.policyCommand("test", "--json", "--policy", policy, file)
		var answer struct {
			Tests   []violation `json:"tests"`
			Sandbox []violation `json:"sandbox_tests"`
		}
		g.says(out, 0)
		g.must(json.Unmarshal([]byte(out.stdout), &answer))
		var got strings.Builder
		for _, a := range append(answer.Tests, answer.Sandbox...) {
			if fmt.Fprintln(&got, a.Decision, a.Policies, a.Target); a.Policies == nil || a.Reason == "" {
				g.Errorf("want a list of policies and a reason, got %+v", a)
			}
		}
		g.gives(output{stdout: strings.ReplaceAll(got.String(), policy, "FILE")}, output{stdout: `allow [read] host GET a.test/pulls
requires_approval [comment] host POST a.test/1/comments
deny [no-merge] host PUT a.test/1/merge
deny [] host DELETE a.test/1
deny [] host GET c.test/1
allow [policy4] notes/peek
deny [] notes/peek
allow [policy4] notes/peek
deny [] other/peek
allow [FILE:2] a.test:443
deny [] c.test:443
`})
	})
}
