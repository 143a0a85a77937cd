package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

type toolInput map[string]any

// toolJudge sends calls of tools that run no command, in the harnesses' own shapes.
type toolJudge struct {
	*box
	harness, transcript, recordsFile string
	hookFlags                        []string
}

type toolAnswer struct {
	Decision, Reason string
	Output           struct {
		Decision     string    `json:"permissionDecision"`
		Reason       string    `json:"permissionDecisionReason"`
		UpdatedInput toolInput `json:"updatedInput"`
		ToolInput    toolInput `json:"tool_input"`
	} `json:"hookSpecificOutput"`
}

func newToolJudge(b *box, harness string) *toolJudge {
	j := &toolJudge{box: b, harness: harness, recordsFile: b.dir + "/hook.jsonl"}
	j.transcript = map[string]string{"claude": b.home + "/.claude/projects/-p-sub/s.jsonl", "gemini": b.home + "/.gemini/tmp/p/chats/s.jsonl"}[harness]
	j.hookFlags = []string{"--workdir", b.work, "--records", j.recordsFile, "--policy", "strict", "--policy", "protect-secrets"}
	b.write(b.work+"/src/a.go", "needle")
	b.write(b.work+"/src/.env", "needle")
	b.write(b.outside+"/secret", "needle")
	_ = os.Symlink(b.outside, b.work+"/out") // an earlier judge may have made it
	return j
}

func (j *toolJudge) send(after bool, tool string, input toolInput) output {
	j.Helper()
	event := map[bool]string{false: "PreToolUse", true: "PostToolUse"}[after]
	if j.harness == "gemini" {
		event = map[bool]string{false: "BeforeTool", true: "AfterTool"}[after]
	}
	message, err := json.Marshal(toolInput{"hook_event_name": event, "session_id": "s", "transcript_path": j.transcript, "cwd": j.work, "tool_name": tool, "tool_input": input})
	j.must(err)
	cmd := j.sandboxd(append([]string{"hook", j.harness}, j.hookFlags...)...)
	cmd.Stdin = strings.NewReader(string(message))
	return j.capture(cmd)
}

func (j *toolJudge) endSession() {
	cmd := j.sandboxd(append([]string{"hook", j.harness}, j.hookFlags...)...)
	cmd.Stdin = strings.NewReader(`{"session_id": "s", "hook_event_name": "SessionEnd"}`)
	j.succeed(cmd)
}

func (j *toolJudge) ask(tool string, input toolInput) (answer toolAnswer) {
	j.Helper()
	out := j.send(false, tool, input)
	if out.status != 0 || json.Unmarshal([]byte(out.stdout), &answer) != nil {
		j.Fatalf("%s %v: want an answer, got %+v", tool, input, out)
	}
	return answer
}

// allows also asserts that the hook gives no decision, which would skip a prompt.
func (j *toolJudge) allows(tool string, input toolInput) toolAnswer {
	j.Helper()
	answer := j.ask(tool, input)
	if answer.Decision != "" || answer.Output.Decision != "" {
		j.Errorf("%s %v: want no decision, got %+v", tool, input, answer)
	}
	return answer
}

// refuses asserts the answer and the record, and returns what the model is told.
func (j *toolJudge) refuses(tool string, input toolInput, operation, target string) string {
	j.Helper()
	j.write(j.recordsFile, "")
	answer := j.ask(tool, input)
	decision, reason := answer.Output.Decision, answer.Output.Reason
	if j.harness == "gemini" {
		decision, reason = answer.Decision, answer.Reason
	}
	recorded := strings.Contains(j.read(j.recordsFile), fmt.Sprintf(`"operation":%q,"target":%q`, operation, target))
	if decision != "deny" || !strings.Contains(reason, "blocked "+operation+" "+target) || !recorded {
		j.Errorf("%s %v: want %s %s refused and recorded (%t), got %+v", tool, input, operation, target, recorded, answer)
	}
	return reason
}

func (j *toolJudge) rejects(tool string, input toolInput, says string) {
	j.Helper()
	if out := j.send(false, tool, input); out.status != 2 || !strings.Contains(out.stderr, says) {
		j.Errorf("%s %v: want exit 2 and %q, got %+v", tool, input, says, out)
	}
}

func atFile(name string) toolInput { return toolInput{"file_path": name} }

func TestHookJudgesFileTools(t *testing.T) {
	eachUser(t, func(b *box) {
		secret := b.outside + "/secret"
		for harness, tools := range map[string][3]string{"claude": {"Read", "Write", "Edit"}, "gemini": {"read_file", "write_file", "replace"}} {
			j := newToolJudge(b, harness)
			read, write, edit := tools[0], tools[1], tools[2]
			j.allows(read, atFile("src/a.go"))
			j.allows(read, atFile("/etc/passwd"))
			j.allows(write, atFile(b.work+"/new/dir/100%.txt"))
			j.allows(edit, atFile("src/a.go"))
			for _, name := range []string{secret, "../outside/secret", "out/secret", "out/../outside/secret"} {
				j.mentions(j.refuses(read, atFile(name), "read", secret), "To allow it", "read_only")
			}
			j.refuses(read, atFile("src/.env"), "read", b.work+"/src/.env")
			j.refuses(edit, atFile("/etc/passwd"), "write", "/etc/passwd")
			j.refuses(write, atFile(".claude/settings.json"), "create", b.work+"/.claude/settings.json")
			b.mentions(b.succeed(b.sandboxd("report", j.recordsFile)), ".claude/settings.json")
		}
	})
}

func TestHookJudgesEachSpellingOfAPath(t *testing.T) {
	b := newBox(t, os.Geteuid())
	claude, gemini := newToolJudge(b, "claude"), newToolJudge(b, "gemini")
	key := b.write(b.home+"/key", "")
	claude.refuses("Read", atFile(" ~/key "), "read", key)
	// Cleaned first, this leaves the workdir; followed first, it does not.
	b.must(os.Symlink(b.mkdir(b.work+"/a/b"), b.work+"/deep"))
	claude.refuses("Read", atFile("deep/../../outside/secret"), "read", b.outside+"/secret")
	for _, name := range []string{"src/%2eenv", "src/%252eenv"} {
		gemini.refuses("read_file", atFile(name), "read", b.work+"/src/.env")
	}
	for _, name := range []string{"@out/secret", "@/out/secret", "file://" + b.outside + "/secret"} {
		gemini.refuses("read_file", atFile(name), "read", b.outside+"/secret")
	}
	gemini.allows("read_file", atFile("@src/%61.go"))
	gemini.rejects("read_file", atFile("src/.e\x00nv"), "NUL")
	gemini.rejects("replace", toolInput{"file_path": "a.go", "old_string": "x"}, "whole path")
	gemini.allows("replace", toolInput{"file_path": "a.go", "old_string": ""})
}

func TestHookKeepsTheHarnessProcessPrivate(t *testing.T) {
	j := newToolJudge(newBox(t, os.Geteuid()), "claude")
	j.must(os.Symlink("/proc/self/environ", j.work+"/link"))
	for _, name := range []string{"/proc/self/environ", "/proc/thread-self/environ", "/proc/self/cwd/src/a.go", "/dev/stdin", "/dev/tty", j.work + "/link"} {
		j.refuses("Read", atFile(name), "read", name)
	}
	j.allows("Read", atFile("/proc/cpuinfo"))
}

func TestHookLetsAHarnessUseItsOwnFiles(t *testing.T) {
	eachUser(t, func(b *box) {
		j := newToolJudge(b, "claude")
		config := b.mkdir(b.home + "/.claude")
		saved := config + "/projects/-p-sub/s/tool-results/a.txt"
		j.allows("Read", atFile(saved))
		j.allows("Read", atFile(fmt.Sprintf("/tmp/claude-%d/-p-sub/s/tasks/a.output", b.uid)))
		for _, name := range []string{"/plans/a.md", "/projects/-p-sub/memory/a.md", "/projects/-p/memory/a.md"} {
			j.allows("Write", atFile(config+name))
		}
		j.refuses("Write", atFile(saved), "create", saved)
		for _, name := range []string{"/.credentials.json", "/projects/-q/memory/a.md", "/projects/-p-sub/other/tool-results/a.txt"} {
			j.refuses("Read", atFile(config+name), "read", config+name)
		}
		b.must(os.Symlink(b.outside, b.mkdir(config+"/plans")+"/link"))
		j.refuses("Read", atFile(config+"/plans/link/secret"), "read", b.outside+"/secret")
		j.hookFlags = append(j.hookFlags, "--policy", b.policy("protect: {read_only: [~/.claude/plans]}"))
		j.refuses("Write", atFile(config+"/plans/a.md"), "create", config+"/plans/a.md")

		j = newToolJudge(b, "gemini")
		j.allows("write_file", atFile(b.home+"/.gemini/tmp/p/s/plans/a.md"))
		j.allows("read_file", atFile(b.home+"/.gemini/tmp/p/tool-outputs/a.txt"))
		j.refuses("read_file", atFile(b.home+"/.gemini/oauth_creds.json"), "read", b.home+"/.gemini/oauth_creds.json")
	})
}

func TestHookKeepsSearchesOutOfHiddenFiles(t *testing.T) {
	eachUser(t, func(b *box) {
		rg, j := b.need("rg"), newToolJudge(b, "claude")
		b.write(b.work+"/a b,{é}[*\n/.env", "needle")
		b.write(b.work+"/.ssh/known", "needle")
		// As Claude Code runs it.
		globs, _ := j.allows("Grep", toolInput{"pattern": "needle", "glob": "*"}).Output.UpdatedInput["glob"].(string)
		argv := []string{rg, "--hidden", "--files-with-matches", "needle", "."}
		for glob := range strings.FieldsSeq(globs) {
			argv = append(argv, "--glob", glob)
		}
		if found := b.succeed(b.command(argv...)); found != "./src/a.go\n" {
			b.Errorf("with the globs %q, found %q", globs, found)
		}
		if answer := j.allows("Grep", toolInput{"pattern": "needle", "path": b.mkdir(b.work + "/plain")}); answer.Output.UpdatedInput != nil {
			b.Errorf("want the call unchanged, got %+v", answer)
		}
		j.refuses("Grep", toolInput{"pattern": "needle", "path": "out"}, "read", b.outside)
		j.allows("Glob", toolInput{"pattern": "**/*.{go,md}"})
		j.refuses("Glob", toolInput{"pattern": b.outside + "/*"}, "read", b.outside)
		j.refuses("Glob", toolInput{"pattern": "../../outside/*", "path": "src"}, "read", b.outside)
		j.rejects("Glob", toolInput{"pattern": "*/../../*"}, "may not leave")

		j = newToolJudge(b, "gemini")
		for _, filter := range []string{"", "*.env", "*.{go,ENV}", "!*.go"} {
			j.refuses("grep_search", toolInput{"pattern": "needle", "dir_path": "src", "include_pattern": filter}, "read", b.work+"/src/.env")
		}
		j.allows("grep_search", toolInput{"pattern": "needle", "dir_path": "src", "include_pattern": "**/*.{go,md}"})
		j.allows("list_directory", toolInput{"dir_path": ".ssh"})
		j.refuses("list_directory", toolInput{"dir_path": "out"}, "read", b.outside)
		if answer := j.allows("glob", toolInput{"pattern": "*"}); answer.Output.ToolInput["dir_path"] != b.work {
			b.Errorf("want the search kept to the workdir, got %+v", answer)
		}
	})
}

func patchOf(lines ...string) toolInput {
	return toolInput{"command": "*** Begin Patch\n" + strings.Join(lines, "\n") + "\n*** End Patch\n"}
}

func TestHookJudgesEveryFileOfAPatch(t *testing.T) {
	eachUser(t, func(b *box) {
		j := newToolJudge(b, "codex")
		const add, update, move, remove = "*** Add File: ", "*** Update File: ", "*** Move to: ", "*** Delete File: "
		j.allows("apply_patch", patchOf(add+"new/a", "+"+add+"/etc/text", update+"src/a.go", move+"b.go", "@@", "-needle", remove+"out"))
		j.refuses("apply_patch", patchOf(add+"ok", "+a", "  "+add+"out/new \r", "+a"), "create", b.outside+"/new ")
		j.refuses("apply_patch", patchOf(add+".mcp.json \r", "+a"), "create", b.work+"/.mcp.json")
		j.refuses("apply_patch", patchOf(update+"src/a.go", move+"../outside/b.go"), "create", b.outside+"/b.go")
		j.refuses("apply_patch", patchOf(update+"src/.env", move+"plain"), "read", b.work+"/src/.env")
		j.refuses("apply_patch", patchOf(remove+"out/secret"), "delete", b.outside+"/secret")
		j.refuses("apply_patch", patchOf(remove+"src/.env"), "delete", b.work+"/src/.env")
		j.allows("apply_patch", patchOf(add+"r/config", add+"r/objects/a", add+"r/refs/a"))
		j.refuses("apply_patch", patchOf(add+"r/config", add+"r/objects/a", add+"r/refs/a", add+"r/HEAD"), "call", "apply_patch")
		j.allows("view_image", toolInput{"path": "src/a.go"})
		j.refuses("view_image", toolInput{"path": "out/secret"}, "read", b.outside+"/secret")
	})
}

// Nothing is dialled: the hook only asks the policy.
func TestHookJudgesFetches(t *testing.T) {
	b := newBox(t, os.Geteuid())
	docs := b.policy("network_policies: {docs: {binaries: [{path: /usr/bin/env}], endpoints: [{host: docs.test, port: 443, protocol: rest, rules: [{allow: {method: GET, path: /open/**}}]}]}}")
	j := newToolJudge(b, "claude")
	j.hookFlags = append(j.hookFlags, "--policy", docs)
	j.allows("WebFetch", toolInput{"url": "http://docs.test/open/a?b#c"})
	j.refuses("WebFetch", toolInput{"url": "https://docs.test/shut"}, "GET", "docs.test:443/shut")
	b.mentions(j.refuses("WebFetch", toolInput{"url": "https://other.test/"}, "connect", "other.test:443"), "To allow it", "host: other.test")
	j.refuses("Monitor", toolInput{"ws": toolInput{"url": "wss://other.test"}}, "connect", "other.test:443")
	j.rejects("WebFetch", toolInput{"url": "https://a@docs.test/open/a"}, "user name")
	j.rejects("WebFetch", toolInput{"url": "file:///etc/passwd"}, "http://")

	j.harness = "gemini"
	j.allows("web_fetch", toolInput{"prompt": "sum up https://docs.test/open/a please"})
	j.refuses("web_fetch", toolInput{"prompt": "https://docs.test/open/a\ufeffhttps://other.test"}, "connect", "other.test:443")
}

func TestHookFailsClosedOnToolsThatItDoesNotKnow(t *testing.T) {
	j := newToolJudge(newBox(t, os.Geteuid()), "claude")
	j.allows("TodoWrite", toolInput{"todos": []any{toolInput{"content": "read /etc/shadow"}}})
	j.allows("mcp__a__b", toolInput{"path": "src/a.go", "xpath": "/html", "profile": "/x"})
	j.allows("mcp__a__b", nil)
	j.refuses("mcp__a__b", toolInput{"jobs": []any{toolInput{"filePaths": []any{"out/secret"}}}}, "read", j.outside+"/secret")
	j.refuses("mcp__a__b", toolInput{"out_dir": "src"}, "read", j.work+"/src/.env")
	j.refuses("mcp__a__b", toolInput{"command": "true"}, "call", "mcp__a__b")
	j.hookFlags = append(j.hookFlags, "--trust-tool", "*a*")
	j.allows("mcp__a__b", toolInput{"command": "true"})
	j.refuses("PowerShell", toolInput{"command": "true"}, "call", "PowerShell")
	j.refuses("Read", atFile("out/secret"), "read", j.outside+"/secret")
}

func TestHookWrapsMonitor(t *testing.T) {
	eachUser(t, func(b *box) {
		j := newToolJudge(b, "claude")
		b.Cleanup(j.endSession)
		line, _ := j.allows("Monitor", toolInput{"command": "cat src/a.go out/secret"}).Output.UpdatedInput["command"].(string)
		if out := b.capture(b.command("bash", "-c", line)); out.stdout != "needle" || !strings.Contains(b.read(j.recordsFile), `"target":"`+b.outside+`/secret"`) {
			b.Fatalf("got %+v", out)
		}
	})
}

func TestHookLetsCommandsUseWhatAFileToolPutInTmp(t *testing.T) {
	eachUser(t, func(b *box) {
		j := newToolJudge(b, "claude")
		base := fmt.Sprintf("/tmp/sbx-hook-%d-%d", os.Getpid(), b.uid)
		ours, theirs := base+"-ours", base+"-theirs"
		b.Cleanup(func() { os.Remove(ours); os.Remove(theirs) })
		b.write(theirs, "theirs")
		j.refuses("Write", atFile(theirs), "write", theirs)
		j.allows("Write", atFile(ours))
		b.write(ours, "ours")
		j.send(true, "Write", atFile(ours))
		j.send(true, "Write", atFile(theirs))
		b.run("cat", ours, theirs).prints("ours").blocked("file", "read", theirs)
	})
}
