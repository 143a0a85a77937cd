package launcher

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

type testSandbox struct {
	*Sandbox
	t       *testing.T
	workdir string
}

func openSandbox(t *testing.T, policyText string) testSandbox {
	t.Helper()
	policy, err := policies.Parse("test.yaml", []byte("version: 1\n"+policyText))
	if err != nil {
		t.Fatal(err)
	}
	workdir := t.TempDir()
	sandbox, err := Open(Config{Policy: policy, Workdir: workdir})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sandbox.Close(); err != nil {
			t.Error(err)
		}
	})
	return testSandbox{sandbox, t, workdir}
}

func shell(script string) Command { return Command{Argv: []string{"sh", "-c", script}} }

// run returns a command's result, and both its streams.
func (s testSandbox) run(command Command) (*Result, string) {
	s.t.Helper()
	var output bytes.Buffer
	command.Stdout = &output
	command.Stderr = &output
	result, _ := s.Run(s.t.Context(), command)
	return result, output.String()
}

// prints runs a command that must succeed, with no violation.
func (s testSandbox) prints(command Command, want string) *Result {
	s.t.Helper()
	result, output := s.run(command)
	if result.ExitCode != 0 || len(result.Violations) > 0 || output != want {
		s.t.Fatalf("want %q, got %q and %+v", want, output, result)
	}
	return result
}

func (s testSandbox) start(command Command) *Process {
	s.t.Helper()
	process, err := s.Start(s.t.Context(), command)
	if err != nil {
		s.t.Fatal(err)
	}
	return process
}

func TestCommandsShareFilesAndProcesses(t *testing.T) {
	s := openSandbox(t, "")
	// The child holds the output, and the call returns all the same.
	s.prints(shell("echo kept >$HOME/a; sleep 600 & echo $! >$TMPDIR/pid"), "")
	s.prints(shell(`cat $HOME/a; p=$(cat $TMPDIR/pid); test "$(readlink /proc/$p/cwd)" = "$PWD" && kill $p && echo x >/dev/stdout`), "kept\nx\n")

	other := openSandbox(t, "")
	_, home := s.run(shell("printf $HOME"))
	if result, output := other.run(shell("cat " + home + "/a")); len(result.Violations) != 1 || strings.Contains(output, "kept") {
		t.Errorf("another sandbox got %q and %+v", output, result)
	}
}

func TestATimeoutEndsOneCommand(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(shell("sleep 600 & echo $! >bystander"), "")
	slow := shell("(sleep 600 & echo $! >orphan); sleep 600")
	slow.Timeout = 2 * time.Second
	if result, _ := s.run(slow); result.Reason != records.Timeout || len(result.Violations) != 1 {
		t.Fatalf("got %+v", result)
	}
	s.prints(shell("kill -0 $(cat bystander) && ! test -e /proc/$(cat orphan)"), "")
}

func TestABackgroundViolationBelongsToItsCommand(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(shell("mkfifo go"), "")
	var log bytes.Buffer
	leaving := shell("(read x <go; ls /var/log) &")
	leaving.Records = &log
	first := s.start(leaving)
	if result, err := first.Wait(); err != nil || len(result.Violations) > 0 {
		t.Fatalf("got %+v, %v", result, err)
	}
	seen := s.prints(shell("echo >go"), "").BackgroundViolations
	<-first.Done()
	seen = append(seen, s.prints(shell("true"), "").BackgroundViolations...)
	if len(seen) != 1 || seen[0].RunID != first.RunID() || seen[0].Target != "/var/log" {
		t.Errorf("the next results have %+v", seen)
	}
	_, late, _ := strings.Cut(log.String(), `"type":"run_end"`)
	if strings.Count(late, `"decision":"deny"`) != 1 || !strings.Contains(log.String(), `/ls","binary"`) {
		t.Errorf("the records are\n%s", &log)
	}
}

func TestNoCommandCanSignalItsGuardianOrTheSpawner(t *testing.T) {
	s := openSandbox(t, "")
	result, _ := s.run(shell("kill -KILL $PPID"))
	if result.ExitCode == 0 || result.Reason != records.Exited || len(result.Violations) != 1 {
		t.Errorf("got %+v", result)
	}
	// Its group holds its guardian too.
	if result, _ := s.run(shell("kill -KILL 0")); result.Reason != records.Signaled || result.Error != "" {
		t.Errorf("got %+v", result)
	}
	s.prints(shell("echo alive"), "alive\n")
}

func TestASandboxOutlastsItsMemoryLimit(t *testing.T) {
	s := openSandbox(t, "limits: {memory: 64MiB}")
	s.prints(shell("echo kept >$HOME/a"), "")
	if result, _ := s.run(shell("x=x; while :; do x=$x$x; done")); result.Reason != records.Memory {
		t.Fatalf("got %+v", result)
	}
	s.prints(shell("cat $HOME/a"), "kept\n")
}

func TestCPUTimeIsCountedForEachCommand(t *testing.T) {
	s := openSandbox(t, "limits: {cpu_time: 300ms}")
	for range 2 {
		if result, _ := s.run(shell("while :; do :; done")); result.Reason != records.CPUTime {
			t.Fatalf("got %+v", result)
		}
		s.prints(shell("echo again"), "again\n")
	}
}

func TestCloseEndsEverything(t *testing.T) {
	s := openSandbox(t, "")
	_, home := s.run(shell("printf $HOME"))
	running := s.start(shell("sleep 600"))
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if result, err := running.Wait(); err == nil || result.Reason != records.Signaled {
		t.Errorf("got %+v, %v", result, err)
	}
	if _, err := os.Stat(home); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the home directory: %v", err)
	}
	if _, err := s.Start(t.Context(), shell("true")); err == nil {
		t.Error("a closed sandbox took a command")
	}
}

func TestAShellKillsSeveralChildrenAtOnce(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(shell(`for i in $(seq 20); do tail -f /dev/null & all="$all $!"; done; kill -KILL $all && wait 2>/dev/null`), "")
}
