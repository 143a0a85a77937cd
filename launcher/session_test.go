package launcher

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

func script(text string) Command { return Command{Script: text} }

func TestScriptsResumeWhereTheLastLeftOff(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(script("mkdir -p 'a b/c'; cd 'a b'; export KEPT=$'x\\ny' GONE=1; plain=1; set -eux"), "")
	s.prints(script(`echo "${PWD##*/} $KEPT ${plain-unset} $BASH_ENV"; unset GONE`), "a b x\ny unset \n")
	if result, _ := s.run(script("cd c; exit 3")); result.ExitCode != 3 || s.Dir() != s.workdir+"/a b/c" {
		t.Errorf("in %s after %+v", s.Dir(), result)
	}
	s.prints(Command{Script: "echo $ONCE ${GONE-unset}", Env: []string{"ONCE=1"}}, "1 unset\n")
	s.prints(script("echo ${ONCE-unset}"), "unset\n")
	// Only scripts have this state.
	s.prints(shell("echo ${KEPT-unset} $PWD"), "unset "+s.workdir+"\n")

	s.prints(script(`rmdir "$PWD"`), "")
	if result := s.prints(script("pwd"), s.workdir+"\n"); len(result.Warnings) != 1 {
		t.Errorf("want a warning, got %q", result.Warnings)
	}
}

func TestALateScriptUndoesNoOthersChanges(t *testing.T) {
	s := openSandbox(t, "")
	late := s.start(Command{Script: "read x; export LATE=1", KeepInput: true})
	<-late.Started()
	s.prints(script("mkdir d; cd d; export EARLY=1"), "")
	if err := late.Input(t.Context(), []byte("\n")); err != nil {
		t.Fatal(err)
	}
	<-late.Done()
	s.prints(script("echo ${PWD##*/} $EARLY $LATE"), "d 1 1\n")
}

func TestShellStateChoosesNoShell(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(script(`printf '#!/bin/sh\necho planted\n' >bash; chmod +x bash; export PATH=$PWD:$PATH SHELL=$PWD/bash`), "")
	s.prints(script("echo real"), "real\n")
	result := s.prints(script("export BIG=$(head -c 200000 /dev/zero | tr '\\0' x)"), "")
	if len(result.Warnings) != 1 {
		t.Errorf("want a warning, got %q", result.Warnings)
	}
	s.prints(script("echo ${#BIG}"), "0\n")
}

// readUntil reads a command's output from offset on, until it holds want.
func readUntil(t *testing.T, p *Process, offset int64, want string) int64 {
	t.Helper()
	var seen []byte
	for !bytes.Contains(seen, []byte(want)) {
		output := p.Output(t.Context(), offset)
		seen = append(seen, output.Data...)
		offset = output.Offset + int64(len(output.Data))
		if output.Ended && !bytes.Contains(seen, []byte(want)) {
			t.Fatalf("want %q, got %q", want, seen)
		}
	}
	return offset
}

func TestATerminalLastsBetweenCalls(t *testing.T) {
	s := openSandbox(t, "")
	started := s.start(Command{Script: `while read x; do stty size </dev/tty; done; echo end`, Terminal: &TerminalSize{Rows: 10, Columns: 20}})
	p := s.Process(started.RunID())
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(p.Input(t.Context(), []byte("\n")))
	offset := readUntil(t, p, 0, "10 20")
	must(p.Resize(TerminalSize{Rows: 30, Columns: 40}))
	must(p.Input(t.Context(), []byte("\n")))
	offset = readUntil(t, p, offset, "30 40")
	must(p.CloseInput(t.Context()))
	readUntil(t, p, offset, "end")
	<-p.Done()
	if result, _ := p.Wait(); result.ExitCode != 0 || len(result.Violations) > 0 || p.Info().State != "ended" {
		t.Errorf("got %+v, %+v", result, p.Info())
	}
}

func TestOutputAfterTheCallGoesToTheLog(t *testing.T) {
	s := openSandbox(t, "")
	result := s.prints(script("mkfifo go; echo early; (read x <go; echo late >&2) &"), "early\n")
	p := s.Process(result.RunID)
	if !result.LeftRunning || p.Info().State != "background" || !errors.Is(p.Input(t.Context(), nil), ErrNoInput) {
		t.Errorf("got %+v, %+v", result, p.Info())
	}
	s.prints(script("echo >go"), "")
	readUntil(t, p, 0, "early\nlate\n")
}

func TestFilesAreMovedUnderThePolicy(t *testing.T) {
	s := openSandbox(t, "protect: {hidden: [secret]}\nexec: {allow: []}")
	const content = "\x00\xff bytes"
	if _, err := s.WriteFile(t.Context(), "new/dir/file", strings.NewReader(content)); err != nil {
		t.Fatal(err)
	}
	var read bytes.Buffer
	if _, err := s.ReadFile(t.Context(), "new/dir/file", &read); err != nil || read.String() != content {
		t.Fatalf("read %q, %v", &read, err)
	}
	if _, err := s.ReadFile(t.Context(), "absent", &read); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}

	if err := errors.Join(os.WriteFile(s.workdir+"/secret", []byte("key"), 0o600), os.Symlink("secret", s.workdir+"/link")); err != nil {
		t.Fatal(err)
	}
	read.Reset()
	result, err := s.ReadFile(t.Context(), "link", &read)
	if !errors.Is(err, fs.ErrPermission) || read.Len() > 0 || len(result.Violations) != 1 {
		t.Errorf("read %q: %v, %+v", &read, err, result)
	}
	result, err = s.WriteFile(t.Context(), ".mcp.json", strings.NewReader("{}"))
	if _, statErr := os.Stat(s.workdir + "/.mcp.json"); !errors.Is(err, fs.ErrPermission) || statErr == nil || len(result.Violations) != 1 {
		t.Errorf("wrote: %v, %+v", err, result)
	}
}

func TestShellStateLastsWhenStdinIsASocket(t *testing.T) {
	s := openSandbox(t, "")
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pair[1])
	stdin := os.NewFile(uintptr(pair[0]), "socket")
	defer stdin.Close()
	s.prints(Command{Script: "export KEPT=1", Stdin: stdin}, "")
	s.prints(script("echo $KEPT"), "1\n")
}

func TestCommandsStartAfterTheSpawnerIsKilled(t *testing.T) {
	s := openSandbox(t, "")
	// The spawner is the eldest sibling of a command's guardian.
	_, output := s.run(shell("sleep 600 & printf $PPID"))
	pid, _ := strconv.Atoi(output)
	guardian, err := proc.ReadStat(pid)
	if err != nil {
		t.Fatal(err)
	}
	spawner := proc.Children(guardian.Parent)[0]
	if err := unix.Kill(spawner, unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	var started []*Process
	for range 4 {
		started = append(started, s.start(shell("true")))
	}
	for _, p := range started {
		_, _ = p.Wait() // one that was forked just before may be ended with the rest
	}
	s.prints(script("echo again"), "again\n")
}

func TestOneWriterGetsBothStreamsInOrder(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(script("for i in $(seq 50); do echo a; echo b >&2; done"), strings.Repeat("a\nb\n", 50))
}

func TestAnUnattendedCommandsViolationIsInTheNextResult(t *testing.T) {
	s := openSandbox(t, "")
	p := s.start(Command{Script: "ls /var/log", Unattended: true})
	<-p.Done()
	if seen := s.prints(shell("true"), "").BackgroundViolations; len(seen) != 1 || seen[0].RunID != p.RunID() {
		t.Errorf("the next result has %+v", seen)
	}
}
