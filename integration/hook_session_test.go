package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHookKeepsOneSessionUntilTheHarnessEndsIts(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		first := h.call("sleep 600 & echo $! >~/pid; export A=1", nil)
		first.runIn(h.work)
		h.mentions(first.context(), "left processes running")
		second := h.call(`kill -0 "$(<~/pid)" && echo "A=$A $(<~/pid)"`, nil).runIn(h.work)
		pid, isAlive := strings.CutPrefix(strings.TrimSpace(second.stdout), "A= ")
		if !isAlive {
			h.Fatalf("want the process but not the variable, got %+v", second)
		}
		h.mentions(h.succeed(h.sandboxd("session", "list")), h.name+"-s-")
		h.endSession()
		h.wantAbsent("/proc/" + pid + "/cwd/.")
		if list := h.succeed(h.sandboxd("session", "list")); strings.Contains(list, h.name) {
			h.Fatalf("got %s", list)
		}
	})
}

// Claude Code asks its own shell where a command ended. The others start afresh.
func TestHookCarriesTheDirectoryOverAsTheHarnessDoes(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		sub := h.mkdir(h.work + "/it's $(a dir)")
		endsIn := func(command string) string {
			c := h.call(command, nil)
			out := h.capture(h.box.command("bash", "-c", "cd() { echo function; }; "+c.line+"; echo $? $PWD"))
			if text := c.context(); text != "" || len(h.recordFiles()) > 0 {
				h.Errorf("%s: got %q, and left %q", command, text, h.recordFiles())
			}
			return out.stdout + out.stderr
		}
		want := h.work
		if h.name == "claude" {
			want = sub
		}
		for command, want := range map[string]string{
			"cd it*":            "0 " + want,
			"cd it* && exit 3":  "3 " + h.work,
			"cd it*; false":     "1 " + h.work,
			"(cd it*) # remark": "0 " + h.work,
		} {
			if got := endsIn(command); got != want+"\n" {
				h.Errorf("%s: want %q, got %q", command, want, got)
			}
		}
	})
}

func TestHookReportsWhatIsBlockedAfterItsEvent(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		h.call("mkfifo go done; { read <go; echo >../outside/late; echo >done; } 2>/dev/null &", nil).runIn(h.work)
		next := h.call("echo >go; read <done", nil)
		next.runIn(h.work)
		h.mentions(next.context(), "in the background", "blocked create "+h.outside+"/late")

		// As when the harness moves a command to the background.
		moved := h.call("echo >../outside/moved", nil)
		moved.context()
		h.mentions(moved.runIn(h.work).stderr, "sandboxd: blocked create "+h.outside+"/moved")
	})
}

func TestHookTellsOfABackgroundCallThatStillRuns(t *testing.T) {
	eachHarness(t, func(h *hooked) {
		field := map[string]string{"claude": "run_in_background", "gemini": "is_background"}[h.name]
		if field == "" {
			return // Codex does not tell a hook which calls it leaves running
		}
		h.call("mkfifo tried finish", nil).runIn(h.work)
		server := h.call("echo >../outside/early; echo >tried; read <finish", hookInput{field: []byte("true")})
		cmd := h.box.command("bash", "-c", server.line)
		h.must(cmd.Start())

		next := h.call("read <tried", nil)
		next.runIn(h.work)
		h.mentions(next.context(), "in the background", "blocked create "+h.outside+"/early")
		h.wantAbsent(h.outside + "/early")

		last := h.call("echo >finish", nil)
		last.runIn(h.work)
		h.must(cmd.Wait())
		if text := last.context(); text != "" {
			h.Errorf("want it told once, got %q", text)
		}
	})
}

func TestHookSessionFollowsThePolicyAndSharesItsFiles(t *testing.T) {
	j := newToolJudge(newBox(t, os.Geteuid()), "claude")
	policy := j.policy("")
	j.hookFlags = append(j.hookFlags, "--policy", policy)
	j.Cleanup(j.endSession)
	run := func(command string) output {
		line, _ := j.allows("Bash", toolInput{"command": command}).Output.UpdatedInput["command"].(string)
		return j.capture(j.command("bash", "-c", line))
	}
	private := strings.TrimSpace(run("mktemp; cat out/secret").stdout)
	j.allows("Edit", atFile(private))
	beside := filepath.Join(private, "../../../other")
	j.refuses("Read", atFile(beside), "read", beside)

	j.write(policy, "version: 1\nfilesystem_policy: {read_only: ["+j.outside+"]}")
	if out := run("cat out/secret"); out.stdout != "needle" || !strings.Contains(out.stderr, "the policy has changed") {
		j.Fatalf("got %+v", out)
	}
	j.wantAbsent(private)
	if out := run("true"); out != (output{}) {
		j.Fatalf("got %+v", out)
	}
}
