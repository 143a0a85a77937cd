package integration

import (
	"strings"
	"testing"
)

func TestSessionDrivesPythonAcrossCalls(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.ordinary()
		run := s.background("--tty", "--", s.need("python3"), "-q")
		s.awaitLog(run, ">>> ")
		s.do("input", run, "import os; x = 6; print('set', x + 1)")
		seen := len(s.awaitLog(run, "set 7"))

		s.do("resize", run, "50", "120")
		s.do("input", run, "print(x * 7, *os.get_terminal_size())")
		s.awaitLog(run, "42 120 50")
		if fresh := s.logFrom(run, int64(seen)).Data; strings.Contains(fresh, "set 7") || !strings.Contains(fresh, "42 120 50") {
			s.Errorf("want only what is new, got %q", fresh)
		}

		s.do("input", run, "import time; print('asleep', x); time.sleep(600)")
		s.awaitLog(run, "asleep 6")
		interrupt := s.manage("input", run)
		interrupt.Stdin = strings.NewReader(ctrlC)
		s.succeed(interrupt)
		s.awaitLog(run, "KeyboardInterrupt")
		s.do("input", run, "exit(x)")
		s.resultOf(run).ends(6, "exited")
	})
}

func TestSessionDrivesPdbAcrossCalls(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.ordinary()
		s.write(s.work+"/bug.py", "x = 6\nbreakpoint()\nraise SystemExit(x)\n")
		run := s.background("--tty", "--", s.need("python3"), "bug.py")
		s.awaitLog(run, "(Pdb) ")
		s.do("input", run, "p 'is %d' % (x * 7)")
		s.awaitLog(run, "is 42")
		s.do("input", run, "x = 9")
		s.do("input", run, "continue")
		s.resultOf(run).ends(9, "exited")
	})
}

func TestSessionTerminalIsLeftAndAttachedAgain(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		const ctrlBackslash = "\x1c"
		s.ordinary()
		user := s.terminal()
		start := strings.Join(s.callCommand("--tty", "--run-id", "repl", "--", s.need("python3"), "-q").Args, " ")
		user.press(start + "\n").await(">>> ").press("x = 6; x + 100\r").await("106")
		user.press(ctrlBackslash).await("detached").exits(0)

		attach := s.manage("attach", "repl")
		dropped := s.terminalOf(attach).await("106")
		dropped.press("x += 1; x + 200\r").await("207")
		s.must(attach.Process.Kill())

		user.press(strings.Join(attach.Args, " ") + "\n").await("207")
		user.press("exit(x)\r").exits(7)
	})
}
