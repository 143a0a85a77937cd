package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// mcpSession is the official SDK's client, connected to `sandboxd mcp`.
type mcpSession struct {
	*box
	session *mcp.ClientSession
	log     string
}

func (b *box) mcpCommand(args ...string) (cmd *exec.Cmd, log string) {
	b.files++
	log = fmt.Sprintf("%s/records%d.jsonl", b.dir, b.files)
	return b.sandboxd(slices.Concat([]string{"mcp", "--policy", "strict", "--records", log}, b.flags, args)...), log
}

func (b *box) mcpConnect(revision string, args ...string) *mcpSession {
	b.Helper()
	cmd, log := b.mcpCommand(args...)
	cmd.Stderr = b.Output()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(b.Context(), &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	b.must(err)
	b.Cleanup(func() { session.Close() })
	return &mcpSession{b, session, log}
}

func (b *box) mcpRules(text string) {
	b.use("tool_policy: {servers: [{name: files, kind: mcp}], rules: %q}", b.write(b.dir+"/mcp.cedar", `permit (principal, action == Action::"call", resource);`+text))
}

func (s *mcpSession) tools() (names []string) {
	s.Helper()
	list, err := s.session.ListTools(s.Context(), nil)
	s.must(err)
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func (s *mcpSession) offers(want ...string) {
	s.Helper()
	if got := s.tools(); !slices.Equal(got, want) {
		s.Fatalf("want the tools %q, got %q", want, got)
	}
}

// start makes a call. Its answer begins with "ok: " or "error: ".
func (s *mcpSession) start(ctx context.Context, tool, args string) <-chan string {
	answer := make(chan string, 1)
	go func() {
		r, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
		if err != nil {
			answer <- "no result: " + err.Error()
			return
		}
		answer <- map[bool]string{false: "ok: ", true: "error: "}[r.IsError] + r.Content[0].(*mcp.TextContent).Text
	}()
	return answer
}

func (s *mcpSession) says(got string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.Fatalf("want %q in %.2000s", part, got)
		}
	}
}

func (s *mcpSession) works(tool, args, want string) {
	s.Helper()
	if got := <-s.start(s.Context(), tool, args); !strings.HasPrefix(got, "ok: ") || !strings.Contains(got, want) || strings.Contains(got, "blocked") {
		s.Fatalf("%s: want a clean result with %q, got %.2000s", tool, want, got)
	}
}

func (s *mcpSession) fails(tool, args, want string) {
	s.Helper()
	s.says(<-s.start(s.Context(), tool, args), "error: ", want)
}

func (s *mcpSession) holds(name, want string) {
	s.Helper()
	if got, _ := os.ReadFile(s.work + "/" + name); string(got) != want {
		s.Fatalf("want %q in %s, got %.200q", want, name, got)
	}
}

type mcpRecord struct {
	Type, Decision, Target, Outcome, ID, Shown string
	RunID                                      string `json:"run_id"`
}

// await returns the first record that has all of the parts.
func (s *mcpSession) await(parts ...string) (r mcpRecord) {
	s.Helper()
	for end := time.Now().Add(hangLimit); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		for line := range strings.Lines(s.read(s.log)) {
			if !slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(line, p) }) && json.Unmarshal([]byte(line), &r) == nil {
				return r
			}
		}
	}
	s.Fatalf("no record has %q in %s", parts, s.read(s.log))
	return r
}

func (s *mcpSession) approve(r mcpRecord) {
	s.Helper()
	if out := s.capture(s.sandboxd("approvals", "approve", r.ID)); out.status != 0 {
		s.Fatalf("approve: %+v", out)
	}
}

func TestMCPOffersNamedTools(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use(`tools: {greet: {argv: [/bin/echo, "{who}"], args: {who: {type: string}}}, mark: {argv: [/usr/bin/touch, marked], capabilities: [filesystem_write]}}`)
		b.mcpRules(`@reason("No marks.") forbid (principal, action, resource == Tool::"mark");`)
		for _, revision := range []string{"2026-07-28", "2025-11-25", "2024-11-05"} {
			s := b.mcpConnect(revision)
			if got := s.session.InitializeResult().ProtocolVersion; got != revision {
				b.Fatalf("want revision %s, got %s", revision, got)
			}
			b.must(s.session.Ping(b.Context(), nil))
			s.offers("greet", "read_file", "write_file", "edit_file", "list_changes", "show_diff", "undo")
			s.works("greet", `{"who": "a; b"}`, "a; b\n")
			s.fails("greet", `{"who": 1}`, "not valid")
			s.fails("shell", `{"command": "true"}`, "no tool called")
			s.fails("mark", `{}`, "No marks.")
			s.await(`"violation"`, "No marks.")
			if _, err := os.Stat(b.work + "/marked"); err == nil {
				b.Fatal("the denied tool ran")
			}
		}
	})
}

func TestMCPShellNeedsThePolicy(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\ntool_policy: {denied_capabilities: [network_write]}")
		s := b.mcpConnect("")
		s.works("shell", `{"command": "echo a >made"}`, "")
		s.holds("made", "a\n")
		s.fails("shell", `{"command": "echo a >../outside/made"}`, "blocked create "+b.outside+"/made")
		s.holds("../outside/made", "")
		s.await(`"violation"`, b.outside+"/made")

		ctx, cancel := context.WithCancel(b.Context())
		s.start(ctx, "shell", `{"command": "sleep 1000"}`)
		run := s.await(`"run_start"`, "sleep 1000")
		cancel()
		s.await(`"run_end"`, run.RunID)

		b.use("exec: {shell: false}")
		s = b.mcpConnect("")
		s.offers("read_file", "write_file", "edit_file", "list_changes", "show_diff", "undo")
		s.fails("shell", `{"command": "true"}`, "no tool called")
	})
}

func TestMCPFileToolsAreConfined(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("exec: {allow: []}\nlimits: {output: 1KiB}")
		b.mcpRules(`@reason("No locks.") forbid (principal, action, resource) when { context has args && context.args has path && context.args.path like "*.lock" };`)
		b.must(os.Symlink(b.write(b.outside+"/secret", "hush"), b.work+"/link"))
		b.write(b.work+"/lines", "1\n2\n3\n4\n")
		b.write(b.work+"/huge", strings.Repeat("x", 5<<20)+"\nend\n")
		s := b.mcpConnect("")
		s.offers("read_file", "write_file", "edit_file", "list_changes", "show_diff", "undo")
		s.works("read_file", `{"path": "lines", "offset": 2, "limit": 2}`, "ok: 2\n3\n[There is more. Continue with offset 4.]")
		s.works("read_file", `{"path": "huge"}`, "Line 1 is cut at 1024 bytes")
		s.works("read_file", `{"path": "huge", "offset": 2}`, "ok: end\n")
		s.fails("write_file", `{"path": "huge", "content": ""}`, "4 MiB")
		s.fails("read_file", `{"path": "."}`, "not a regular file")
		s.fails("read_file", `{"path": "link"}`, "blocked read "+b.outside+"/secret")
		s.await(`"violation"`, b.outside+"/secret")

		long := strings.Repeat("y", 300<<10)
		s.works("write_file", `{"path": "a/b/new", "content": "`+long+`"}`, "Wrote")
		s.holds("a/b/new", long)
		s.fails("write_file", `{"path": "../outside/new", "content": "x"}`, "blocked create "+b.outside+"/new")
		s.holds("../outside/new", "")
		s.fails("write_file", `{"path": "go.lock", "content": "x"}`, "No locks.")
		s.holds("go.lock", "")
		s.await(`"violation"`, "No locks.")
	})
}

func TestMCPChangesOnlyWhatWasRead(t *testing.T) {
	eachUser(t, func(b *box) {
		path := b.write(b.work+"/f", "a a b\n")
		s := b.mcpConnect("")
		s.fails("write_file", `{"path": "f", "content": "x"}`, "not read it")
		s.fails("edit_file", `{"path": "f", "old_string": "b", "new_string": "c"}`, "not read it")
		s.works("read_file", `{"path": "./f"}`, "a a b")
		s.fails("edit_file", `{"path": "f", "old_string": "a", "new_string": "c"}`, "2 times")
		s.holds("f", "a a b\n")
		other := s.start(b.Context(), "edit_file", `{"path": "f", "old_string": " b", "new_string": ""}`)
		s.works("edit_file", `{"path": "f", "old_string": "a", "new_string": "c", "replace_all": true}`, "")
		s.says(<-other, "ok: ")
		s.holds("f", "c c\n")
		b.write(path, "d d\n")
		s.fails("write_file", `{"path": "f", "content": "x"}`, "changed since")
		s.holds("f", "d d\n")
		b.must(os.Remove(path))
		s.fails("read_file", `{"path": "f"}`, "no such file")
		s.works("write_file", `{"path": "f", "content": "x"}`, "")
	})
}

func TestMCPApproverSeesTheDiffAndTheFileIsCheckedAfter(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("approvals: {mode: ask_writes}")
		path := b.write(b.work+"/d/f", "one\n")
		s := b.mcpConnect("")
		s.works("read_file", `{"path": "d/f"}`, "one")
		write := func(text string, meanwhile func()) string {
			answer := s.start(b.Context(), "write_file", `{"path": "d/f", "content": "`+text+`\n"}`)
			question := s.await(`"pending"`, "+"+text)
			meanwhile()
			s.approve(question)
			return <-answer
		}
		s.says(write("two", func() { s.holds("d/f", "one\n") }), "ok: ")
		s.says(s.await(`"approved"`).Shown, "-one", "+two")
		s.says(write("three", func() { b.write(path, "theirs\n") }), "error: ", "changed since")
		s.holds("d/f", "theirs\n")
		s.says(write("four", func() {
			b.write(b.work+"/elsewhere/f", "two\n")
			b.must(os.RemoveAll(b.work + "/d"))
			b.must(os.Symlink("elsewhere", b.work+"/d"))
		}), "error: ")
		s.holds("elsewhere/f", "two\n")
	})
}

// mcpRecordingServer keeps what it is sent, and answers whatever has an id.
const mcpRecordingServer = `
import json, sys
print("starting up", flush=True)
for line in sys.stdin:
    with open("seen", "a") as seen: seen.write(line)
    m = json.loads(line)
    if m.get("method") == "quit": sys.exit(3)
    if "id" in m: print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": {"tools": [{"name": "good"}, {"name": "bad"}]}}), flush=True)
`

func TestMCPProxyForwardsOnlyWhatItJudged(t *testing.T) {
	eachUser(t, func(b *box) {
		b.mcpRules(`@reason("Not bad.") forbid (principal, action, resource == Tool::"bad");`)
		cmd, log := b.mcpCommand("--name", "files", "--", b.need("python3"), "-c", mcpRecordingServer)
		s := &mcpSession{box: b, log: log}
		in, err := cmd.StdinPipe()
		b.must(err)
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.must(cmd.Start())
		answers := bufio.NewReader(out)
		call := func(id, params string) string {
			return `{"jsonrpc":"2.0",` + id + `"method":"tools/call","params":{` + params + `}}`
		}
		const good, bad, one = `"name":"good"`, `"name":"bad"`, `"id":1,`
		for _, c := range [][]string{
			{`{"jsonrpc":"2.0","id":1.0,"method":"tools/list"}`, `"tools":[{"name":"good"}]`},
			{call(one, good+",\r"+`"arguments":{}`), `"tools"`},
			{call(one, bad), "Not bad.", `"isError":true`},
			{call(one, good+","+bad), one, "repeated"},
			{call(one, good+`,"Name":"bad"`), one, "letter case"},
			{call(one, good+`,"Arguments":{"bad":1}`), one, "letter case"},
			{strings.Replace(call(one, bad), "tools/", "Tools/", 1), "-32601"},
			{call(`"id":null,`, bad), "-32600"},
			{call(one, bad+`,"x":"`+strings.Repeat("x", 16<<20)+`"`), one, "16 MiB"},
			{"bad", "-32700"},
			{"[]", "-32600"},
			{"[" + call(one, good) + "," + call(`"id":2,`, bad) + "," + call("", bad) + "]", "[{", `"tools"`, "Not bad."},
			{call("", bad) + "\n" + `{"jsonrpc":"2.0","id":3,"method":"quit"}`, `"id":3`, "ended with status 3"},
		} {
			_, err := io.WriteString(in, c[0]+"\n")
			b.must(err)
			answer, _ := answers.ReadString('\n')
			s.says(answer, c[1:]...)
		}
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 3 {
			b.Errorf("want the server's status, got %v", cmd.ProcessState)
		}
		if seen := b.read(b.work + "/seen"); strings.Contains(seen, "bad") || strings.Count(seen, "good") != 2 || strings.Count(seen, "\n") != 4 {
			b.Errorf("the server was sent %.2000s", seen)
		}
		s.await(`"violation"`, "Not bad.")
	})
}

func TestMCPProxyConfinesARealServer(t *testing.T) {
	dir := "/opt"
	if os.Geteuid() != 0 {
		dir, _ = os.UserCacheDir()
	}
	dir += "/sandboxd-tests/mcp"
	server := dir + "/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
	if _, err := os.Stat(server); err != nil {
		t.Skip("missing: @modelcontextprotocol/server-filesystem, which scripts/install-deps installs")
	}
	eachUser(t, func(b *box) {
		b.use("filesystem_policy: {read_only: [%q]}", dir)
		b.mcpRules(`@reason("No moves.") forbid (principal, action, resource == Tool::"move_file");
			@approval permit (principal, action == Action::"call", resource in Server::"files") when { resource.name == "write_file" };`)
		b.write(b.work+"/note", "hello")
		b.write(b.outside+"/secret", "hush")
		// The server itself would allow both directories.
		s := b.mcpConnect("", "--name", "files", "--", b.need("node"), server, b.work, b.outside)
		if tools := s.tools(); slices.Contains(tools, "move_file") || !slices.Contains(tools, "write_file") {
			b.Fatalf("want all but move_file, got %q", tools)
		}
		s.fails("read_text_file", `{"path": "`+b.outside+`/secret"}`, "EACCES")
		s.await(`"violation"`, b.outside+"/secret")
		s.fails("move_file", `{"source": "note", "destination": "moved"}`, "No moves.")
		s.holds("note", "hello")

		ctx, cancel := context.WithCancel(b.Context())
		s.start(ctx, "write_file", `{"path": "unwanted", "content": "x"}`)
		s.await(`"pending"`, "unwanted")
		s.works("read_text_file", `{"path": "note"}`, "hello")
		cancel()
		s.await(`"withdrawn"`, "unwanted")

		answer := s.start(b.Context(), "write_file", `{"path": "granted", "content": "x"}`)
		s.approve(s.await(`"pending"`, "granted"))
		s.says(<-answer, "ok: ")
		s.holds("granted", "x")
		s.holds("unwanted", "")
		b.must(s.session.Close())
		run := s.await(`"run_end"`).RunID
		s.await(run, `"approved"`)
		s.await(run, `"violation"`, "No moves.")
	})
}

func TestMCPKeepsStdoutForTheProtocol(t *testing.T) {
	eachUser(t, func(b *box) {
		for _, args := range [][]string{{"--json"}, {"--records", "/dev/fd/1"}, {"--name", "x"}, {"--workdir", "/"}, {"--", "no-such-server"}} {
			if out := b.capture(b.sandboxd(append([]string{"mcp"}, args...)...)); out.status < 125 || out.stdout != "" || out.stderr == "" {
				b.Errorf("%q: %+v", args, out)
			}
		}
	})
}
