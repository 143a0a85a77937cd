package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (s *mcpSession) call(tool, format string, args ...any) string {
	return <-s.start(s.Context(), tool, fmt.Sprintf(format, args...))
}

// shellOutput returns the one line that a command prints.
func (s *mcpSession) shellOutput(command string) string {
	s.Helper()
	got := s.call("shell", `{"command": %q}`, command)
	s.says(got, "ok: ")
	return strings.TrimSpace(strings.TrimPrefix(got, "ok: "))
}

// runIn returns the run id that a result gives.
func (s *mcpSession) runIn(result string) string {
	s.Helper()
	match := regexp.MustCompile(`[Rr]un ([a-z0-9]{16})`).FindStringSubmatch(result)
	if match == nil {
		s.Fatalf("no run id in %.2000s", result)
	}
	return match[1]
}

// awaitOutput reads a run's output until that and the results before it hold want.
func (s *mcpSession) awaitOutput(run, soFar, want string) {
	s.Helper()
	s.baitAwait(want, func() bool {
		soFar += s.call("shell_output", `{"run_id": %q, "wait": 0.3}`, run)
		return strings.Contains(soFar, want)
	})
}

func (s *mcpSession) awaitProcessEnd(pid string) {
	s.Helper()
	s.baitAwait("the end of process "+pid, func() bool {
		_, err := os.Stat("/proc/" + pid)
		return err != nil
	})
}

func TestMCPShellLastsUntilTheClientLeaves(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		s := b.mcpConnect("")
		s.offers("read_file", "write_file", "edit_file", "shell", "shell_output", "shell_input", "shell_list", "shell_stop", "list_changes", "show_diff", "undo")
		s.works("shell", `{"command": "mkdir sub; cd sub; export WORD=kept"}`, "")
		s.works("shell", `{"command": "[[ $WORD == kept ]] && pwd"}`, b.work+"/sub\n")
		s.works("shell", `{"command": ""}`, "(no output)")
		s.fails("shell", `{"command": "true", "timeout": -1}`, "timeout is not valid")
		s.await(`"run_start"`, `"session":"mcp-`, `"tool":"shell"`, "WORD=kept")

		left := s.runIn(s.call("shell", `{"command": "sleep 1000 & echo $! >../pid"}`))
		pid := strings.TrimSpace(b.read(b.work + "/pid"))
		s.works("shell", `{"command": "kill -0 `+pid+`"}`, "")
		s.works("shell_list", `{}`, left+" has left processes running")
		s.fails("shell_input", `{"run_id": "`+left+`", "text": "x"}`, "without background")
		s.fails("shell_stop", `{"run_id": "nothing"}`, "no run")

		home := s.shellOutput("echo $HOME")
		b.must(s.session.Close())
		s.awaitProcessEnd(pid)
		if _, err := os.Stat(home); err == nil {
			b.Errorf("%s is left", home)
		}
	})
}

func TestMCPShellRunsInTheBackground(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		s := b.mcpConnect("")
		run := s.runIn(s.call("shell", `{"command": "echo first; tr a-z A-Z; exit 3", "background": true}`))
		s.works("shell_list", `{}`, run+" is running")
		s.works("shell_input", `{"run_id": "`+run+`", "text": "typed\n", "close": true}`, "")
		s.says(s.call("shell_output", `{"run_id": %q, "offset": 6, "wait": 60, "until_exit": true}`, run), "ok: TYPED\n", "exit status 3", "from offset 6 to 12")
		s.works("shell_output", `{"run_id": "`+run+`"}`, "from offset 12 to 12")
		s.fails("shell_input", `{"run_id": "`+run+`", "text": "late"}`, "has ended")

		run = s.runIn(s.call("shell", `{"command": "test -t 0 && exec bash --norc", "tty": true}`))
		s.awaitOutput(run, s.call("shell_input", `{"run_id": %q, "text": "sleep 1000 & echo $! >pid; echo is$((6*7))\n"}`, run), "is42")
		s.works("shell_stop", `{"run_id": "`+run+`"}`, "has ended")
		s.awaitProcessEnd(strings.TrimSpace(b.read(b.work + "/pid")))
	})
}

func TestMCPMentionsABackgroundViolationOnce(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		s := b.mcpConnect("")
		const script = "until [ -e go-%[1]s ]; do sleep 0.05; done; echo >../outside/%[1]s; echo >done-%[1]s; sleep 1000"
		for name, format := range map[string]string{"job": `{"command": "%s", "background": true}`, "orphan": `{"command": "{ %s; } &"}`} {
			run := s.runIn(s.call("shell", format, fmt.Sprintf(script, name)))
			b.write(b.work+"/go-"+name, "")
			s.await(`"violation"`, run, b.outside+"/"+name)
			s.says(s.call("read_file", `{"path": "go-%s"}`, name), "ok: ", "in run "+run, "blocked create "+b.outside+"/"+name)
			s.works("shell", `{"command": "until [ -e done-`+name+` ]; do sleep 0.05; done"}`, "")
			s.holds("../outside/"+name, "")
		}
	})
}

func TestMCPShellTimeoutIsNeverAboveThePolicys(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		s := b.mcpConnect("")
		s.fails("shell", `{"command": "sleep 1000", "timeout": 0.1}`, "exit status 124")
		s.works("shell", `{"command": "echo quick", "timeout": 60}`, "quick")

		b.use("limits: {timeout: 500ms}")
		s = b.mcpConnect("")
		s.says(s.call("shell", `{"command": "sleep 1000", "timeout": 2000}`), "exit status 124", "timeout is 500ms")
		run := s.runIn(s.call("shell", `{"command": "sleep 1000", "background": true}`))
		s.awaitOutput(run, "", "exit status 124")
	})
}

func TestMCPSaysThatAnIdleSessionWasLost(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\nlimits: {idle: 1s}")
		s := b.mcpConnect("")
		// A call that outlasts the limit is not idleness.
		s.works("shell", `{"command": "sleep 1000 & echo $! >pid; sleep 1.2; kill -0 $! && cd /usr"}`, "left processes")
		s.awaitProcessEnd(strings.TrimSpace(b.read(b.work + "/pid")))
		s.fails("shell", `{"command": "echo ran >ran"}`, "state was lost")
		s.holds("ran", "")
		s.works("shell", `{"command": "echo ran >ran"}`, "")
		s.holds("ran", "ran\n")
	})
}

func TestMCPJudgesWhatIsTyped(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		b.mcpRules(`@reason("Not that.") forbid (principal, action, resource == Tool::"shell") when { context has args && context.args has command && context.args.command like "*>banned*" };
			@approval permit (principal, action == Action::"call", resource == Tool::"shell") when { context has args && context.args has command && context.args.command like "*>asked*" };`)
		s := b.mcpConnect("")
		s.fails("shell", `{"command": "echo a >banned"}`, "Not that.")
		refused := s.call("shell", `{"command": "echo a >banned", "background": true}`)
		s.awaitOutput(s.runIn(refused), refused, "Not that.")

		run := s.runIn(s.call("shell", `{"command": "bash", "background": true}`))
		typing := func(text string) string { return fmt.Sprintf(`{"run_id": %q, "text": %q, "wait": 0}`, run, text) }
		s.fails("shell_input", typing("echo a >banned\n"), "Not that.")
		s.await(`"violation"`, run, "Not that.")
		s.works("shell_input", typing("echo a >ban"), "")
		s.fails("shell_input", typing("ned\n"), "Not that.")
		s.works("shell_input", typing("d\n"), "")

		ctx, cancel := context.WithCancel(b.Context())
		s.start(ctx, "shell_input", typing("echo a >asked-in-vain\n"))
		s.start(ctx, "shell", `{"command": "echo a >asked-too", "background": true}`)
		s.await(`"pending"`, "asked-in-vain")
		s.await(`"pending"`, "asked-too")
		cancel()
		s.await(`"withdrawn"`, "asked-in-vain")
		s.await(`"withdrawn"`, "asked-too")

		answer := s.start(b.Context(), "shell_input", typing("echo b >asked; exit\n"))
		question := s.await(`"pending"`, "echo b")
		s.says(question.Shown, "typed into run "+run)
		s.holds("asked", "")
		s.approve(question)
		s.says(<-answer, "ok: ")
		s.awaitOutput(run, "", "exit status 0")
		for name, want := range map[string]string{"band": "a\n", "asked": "b\n", "banned": "", "asked-in-vain": "", "asked-too": ""} {
			s.holds(name, want)
		}
	})
}

func TestMCPApprovalIsForOneDirectory(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\napprovals: {mode: ask_writes}")
		b.mkdir(b.work + "/sub")
		s := b.mcpConnect("")
		const command = `{"command": "echo a >>made; cd sub || true"}`
		answer := s.start(b.Context(), "shell", command)
		question := s.await(`"pending"`, "bash -c")
		if out := b.capture(b.sandboxd("approvals", "approve", "--remember", "1h", question.ID)); out.status != 0 {
			b.Fatalf("approve: %+v", out)
		}
		s.says(<-answer, "ok: ")
		s.holds("made", "a\n")

		answer = s.start(b.Context(), "shell", command)
		question = s.await(`"pending"`, b.work+"/sub")
		s.holds("sub/made", "")
		s.approve(question)
		s.says(<-answer, "ok: ")
		s.holds("sub/made", "a\n")
	})
}

func TestMCPSessionKeepsToTheToolPolicy(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\ntool_policy: {denied_capabilities: [filesystem_write]}\nexec: {allow: [/bin/sh]}")
		s := b.mcpConnect("")
		s.works("shell", `{"command": "echo a >~/made && echo $0"}`, "/bin/sh")
		s.fails("shell", `{"command": "echo a >made"}`, "blocked create "+b.work+"/made")
		s.holds("made", "")

		b.mcpRules(`forbid (principal, action, resource == Tool::"shell_input");`)
		cmd, _ := b.mcpCommand()
		s.says(b.capture(cmd).stderr, `governed as "shell"`)
	})
}

func TestMCPKeepsBothEndsOfLongOutput(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\ntools: {count: {argv: [/usr/bin/seq, '100000']}}")
		s := b.mcpConnect("")
		ends := []string{"ok: 1\n2\n", "[523359 of 588895 bytes are left out here.]", "99999\n100000\n"}
		s.says(s.call("count", `{}`), ends...)
		got := s.call("shell", `{"command": "seq 100000"}`)
		s.says(got, ends...)
		s.says(s.call("shell_output", `{"run_id": %q, "offset": 288888}`, s.runIn(got)), "ok: 50000\n50001\n", "to 354424")

		b.use("limits: {output: 1KiB}")
		s = b.mcpConnect("")
		ends[1] = "[587871 of 588895 bytes"
		s.says(s.call("count", `{}`), ends...)
		s.says(s.call("shell", `{"command": "seq 100000"}`), ends...)
		s.await(`"violation"`, "more than 1024 bytes")
	})
}

func TestMCPSendsProgressAndCanBeDiscovered(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}")
		cmd, _ := b.mcpCommand()
		heard := func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			if r.Params.ProgressToken == "mine" && r.Params.Progress > 0 && r.Params.Message == "step two" {
				_ = os.WriteFile(b.work+"/heard", nil, 0o644)
			}
		}
		client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{ProgressNotificationHandler: heard})
		session, err := client.Connect(b.Context(), &mcp.CommandTransport{Command: cmd}, nil)
		b.must(err)
		defer session.Close()
		// This revision has no handshake, so the client has all this from server/discover.
		found := session.InitializeResult()
		if found.ProtocolVersion != "2026-07-28" || found.ServerInfo.Name != "sandboxd" || found.Capabilities.Tools == nil {
			b.Errorf("discovered %+v", found)
		}

		call := &mcp.CallToolParams{Name: "shell", Arguments: json.RawMessage(`{"command": "echo step one; echo step two; until [ -e heard ]; do sleep 0.1; done", "timeout": 60}`)}
		call.SetProgressToken("mine")
		result, err := session.CallTool(b.Context(), call)
		b.must(err)
		if result.IsError {
			b.Errorf("no progress came: %+v", result.Content[0])
		}
	})
}
