package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestSessionKeepsFilesDirectoryAndVariables(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		sub := s.mkdir(s.work + "/a dir")
		inTmp := s.tmpName("/tmp")
		first := s.shell(`cd "a dir"; export KEPT=$(mktemp); echo 1 >~/f; echo 2 >$KEPT; echo 3 >%s`, inTmp)
		second := s.shell(`pwd; cat ~/f $KEPT %s`, inTmp)
		first.clean()
		second.clean().prints(sub + "\n1\n2\n3\n")
		if first.RunID == second.RunID || second.Session != s.name {
			s.Errorf("want two runs of one session, got %+v and %+v", first, second)
		}

		// These hold for one command.
		s.call("--cwd", ".", "--env", "ONCE=1", "-c", "pwd; echo $ONCE").clean().prints(s.work + "\n1\n")
		s.shell("pwd; echo $ONCE").clean().prints(sub + "\n\n")
		s.call("--", "sh", "-c", "pwd; echo $KEPT").clean().prints(s.work + "\n\n")

		kept := strings.TrimSpace(s.shell("echo $KEPT").Stdout)
		s.do("stop")
		s.absent(kept)
		afresh := s.shell("pwd; echo $KEPT; ls ~/f")
		afresh.ends(2, "exited").prints(s.work + "\n\n")
		if len(afresh.Warnings) > len(first.Warnings) {
			s.Errorf("a session that was stopped was not lost, got %q", afresh.Warnings)
		}
	})
}

func TestSessionCwdGrantsNothing(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		secret := s.write(s.outside+"/secret", baitSecret)
		s.write(s.work+"/sub/secret", "ours")
		s.call("--cwd", "sub", "--", "cat", "secret").clean().prints("ours")
		s.call("--cwd", s.outside, "--", "cat", "secret").prints("").blocked("file", "read", secret)
		s.mentions(s.call("--cwd", "nowhere", "--", "true").ends(125, "error").Error, "nowhere")
	})
}

func TestSessionPassesStreamsAndStatusOn(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		input := strings.Repeat("bytes \xff\x00\n", 20_000)
		cmd := s.callCommand("-c", "cat; echo err >&2; exit 3")
		cmd.Stdin = strings.NewReader(input)
		s.gives(s.capture(cmd), output{input, "err\n", 3})
		s.says(s.capture(s.callCommand("--background", "--", "no-such-program")), 127, "not found")

		run := s.background("--", "cat")
		s.do("input", run, "a line", "--close")
		s.resultOf(run).clean()
		s.gives(s.capture(s.manage("logs", run, "--follow")), output{stdout: "a line\n"})
		s.says(s.capture(s.manage("logs", "other")), 1, `no command "other"`)
	})
}

func TestSessionServerLastsBetweenCalls(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		python, curl := s.need("python3"), s.need("curl")
		s.need("ps")
		s.ordinary()
		s.write(s.work+"/page", "served")
		serve := func(port string) (run, log string) {
			run = s.background("--", python, "-u", "-m", "http.server", "--bind", "127.0.0.1", port)
			return run, s.awaitLog(run, "/) ...")
		}
		run, log := serve("0")
		port := regexp.MustCompile(`port (\d+)`).FindStringSubmatch(log)[1]
		url := "http://127.0.0.1:" + port + "/page"

		s.call("--", curl, "-sS", url).clean().prints("served")
		s.awaitLog(run, "GET /page")
		s.mentions(s.call("--", "ps", "-eo", "args").Stdout, "http.server")

		response, err := http.Get(url)
		s.must(err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		s.must(err)
		s.mentions(string(page), "served")

		other := s.namedSession("other")
		other.call("--", curl, "-sS", url+"?other").prints("").blocked("network", "connect", "127.0.0.1:"+port)
		if strings.Contains(s.do("logs", run), "?other") {
			s.Error("another session reached the server")
		}

		s.do("kill", run)
		s.resultOf(run).ends(137, "signaled")
		serve(port)
		s.call("--", curl, "-sS", url).clean().prints("served")
	})
}

func TestSessionCommandsEndAlone(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		// The call returns, although the child holds its output.
		left := s.shell("sleep 600 & echo $!")
		bystander := strings.TrimSpace(left.clean().Stdout)
		if !left.LeftRunning {
			s.Errorf("want left_running, got %+v", left)
		}

		s.call("--timeout", "300ms", "-c", "sleep 600 & echo $! >child; wait").ends(124, "timeout")
		s.shell(`! kill -0 "$(cat child)"`).ends(0, "exited")

		// A caller that is killed takes its own command along.
		caller := s.callCommand("-c", "sleep 600 & echo $!; wait")
		stdout, err := caller.StdoutPipe()
		s.must(err)
		s.must(caller.Start())
		child, err := bufio.NewReader(stdout).ReadString('\n')
		s.must(err)
		s.shell("kill -0 %s", child).clean()
		s.must(caller.Process.Kill())
		_ = caller.Wait()
		s.baitAwait("the end of the cancelled command", func() bool { return baitGone(strings.TrimSpace(child)) })

		s.shell("kill %s", bystander).clean()
		s.do("logs", left.RunID, "--follow")
	})
}

func TestSessionTellsOfBackgroundViolations(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		secret := s.write(s.outside+"/secret", baitSecret)
		file := s.dir + "/records.jsonl"
		s.call("--records", file, "--", "mkfifo", "go", "done").clean()
		script := "{ read x <go; cat " + secret + "; echo >done; }"
		starts := map[string]func() string{
			"with &":            func() string { return s.shell("%s &", script).clean().RunID },
			"with --background": func() string { return s.background("-c", script) },
		}
		for how, start := range starts {
			run := start()
			next := s.shell("echo >go; read x <done")
			next.clean()
			if len(next.Meanwhile) != 1 || next.Meanwhile[0].RunID != run || next.Meanwhile[0].Target != secret {
				s.Fatalf("%s: want the violation of %s, got %+v", how, run, next.Meanwhile)
			}
			if again := s.shell("true"); len(again.Meanwhile) > 0 {
				s.Errorf("%s: told twice: %+v", how, again.Meanwhile)
			}
			s.do("logs", run, "--follow")
			s.baitAwait("the record", func() bool { return s.hasViolationRecord(file, run) })
		}

		s.do("logs", s.background("--", "cat", secret), "--follow")
		s.says(s.capture(s.callCommand("--", "true")), 0, "in the background", "blocked read "+secret)

		// Whoever waits for a command has heard.
		s.resultOf(s.background("--", "cat", secret)).blocked("file", "read", secret)
		if next := s.shell("true"); len(next.Meanwhile) > 0 {
			s.Errorf("told twice: %+v", next.Meanwhile)
		}
	})
}

// hasViolationRecord also asserts that every record names the session.
func (s *namedSession) hasViolationRecord(file, run string) (found bool) {
	for line := range strings.Lines(s.read(file)) {
		var r record
		s.must(json.Unmarshal([]byte(line), &r))
		if r["session"] != s.name {
			s.Fatalf("want the session's name in %s", line)
		}
		found = found || r["type"] == "violation" && r["run_id"] == run
	}
	return found
}

func TestSessionKeepsTheEndOfALongLog(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		run := s.background("--", "seq", "400000")
		s.resultOf(run).clean()
		var all strings.Builder
		for i := range 400_000 {
			fmt.Fprintln(&all, i+1)
		}
		part := s.logFrom(run, 0)
		if len(part.Data) != 1<<20 || part.Data != all.String()[part.Offset:] || part.NextOffset != int64(all.Len()) {
			s.Errorf("want the last MiB of %d bytes, got %d from %d", all.Len(), len(part.Data), part.Offset)
		}
		s.says(s.capture(s.manage("logs", run)), 0, fmt.Sprint(part.Offset, " bytes of output are no longer kept"))
	})
}

func TestSessionRecordLimitsAreForEachCommand(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		flood := s.shell("for i in $(seq 1100); do true >%s/$i; done 2>/dev/null", s.outside)
		next := s.shell("true >%s/1", s.outside)
		next.blocked("file", "create", s.outside+"/1")
		if flood.RecordsComplete || !next.RecordsComplete {
			s.Errorf("want only the second command's records complete, got %v and %v", flood.RecordsComplete, next.RecordsComplete)
		}
	})
}
