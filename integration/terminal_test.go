package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
	// screenPatience only ends a wait for text that will never come.
	screenPatience = time.Minute
)

// terminal is a user's interactive bash, outside the sandbox, on a real pty.
type terminal struct {
	*box
	master *os.File
	screen string
	seen   int // how much of the screen earlier waits have matched
}

func (b *box) terminal() *terminal {
	return b.terminalOf(b.command(b.need("bash"), "--norc", "--noediting", "-i")).await("outer> ")
}

func (b *box) terminalOf(shell *exec.Cmd) *terminal {
	master, slave := b.baitTerminal()
	shell.Env = append(shell.Env, "PS1=outer> ", "TERM=dumb")
	shell.Stdin, shell.Stdout, shell.Stderr, shell.SysProcAttr.Setctty = slave, slave, slave, true
	b.must(shell.Start())
	b.Cleanup(func() {
		_ = shell.Process.Signal(unix.SIGHUP) // bash passes it to its jobs
		master.Close()
		_ = shell.Wait()
	})
	return &terminal{box: b, master: master}
}

func (t *terminal) press(keys string) *terminal {
	t.Helper()
	_, err := t.master.WriteString(keys)
	t.must(err)
	return t
}

// start types a sandboxd command line, which any violation ends.
func (t *terminal) start(rest string) *terminal {
	t.Helper()
	t.ordinary()
	return t.press(strings.Join(t.runCommand(rest).Args, " ") + "\n")
}

// await reads until the text appears. What is typed is echoed, so the text
// must be something that only a program would print.
func (t *terminal) await(text string) *terminal {
	t.Helper()
	buffer := make([]byte, 4096)
	for giveUp := time.Now().Add(screenPatience); !strings.Contains(t.screen[t.seen:], text); {
		if time.Now().After(giveUp) {
			t.Fatalf("want %q after:\n%s\nbut got:\n%s", text, t.screen[:t.seen], t.screen[t.seen:])
		}
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(t.master.Fd()), Events: unix.POLLIN}}, 100); ready > 0 {
			n, err := t.master.Read(buffer)
			t.must(err)
			t.screen += string(buffer[:n])
		}
	}
	t.seen += strings.Index(t.screen[t.seen:], text) + len(text)
	return t
}

// exits asserts that the user's shell is back, with this status.
func (t *terminal) exits(status int) *terminal {
	t.Helper()
	return t.await("outer> ").press("echo status $?.\n").await(fmt.Sprintf("status %d.", status)).await("outer> ")
}

// terminalReporter prints each signal as it is delivered, and doubles each
// number typed. The wakeup descriptor gets a byte per delivery, whereas
// Python's handlers would merge two.
const terminalReporter = `
import os, select, signal, sys
if "own-group" in sys.argv:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(0, os.getpid())
r, w = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(w)
for s in signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, signal.SIGUSR1, signal.SIGCONT:
    signal.signal(s, lambda *_: None)
print("ready")
while True:
    if r in select.select([0, r], [], [])[0]:
        print(signal.Signals(os.read(r, 1)[0]).name, *os.get_terminal_size())
    elif os.tcgetpgrp(0) != os.getpgrp():
        pass  # the line is the shell's
    elif line := os.read(0, 99):
        print("twice is", int(line) * 2)
    else:
        sys.exit(7)
`

func (t *terminal) reporter() string {
	return t.need("python3") + " " + t.write(t.work+"/reporter.py", terminalReporter)
}

func (t *terminal) foreground() int {
	group, err := unix.IoctlGetUint32(int(t.master.Fd()), unix.TIOCGPGRP)
	t.must(err)
	return int(group)
}

func eachTerminal(t *testing.T, test func(t *terminal)) {
	t.Parallel()
	eachUser(t, func(b *box) { test(b.terminal()) })
}

func TestTerminalSignalsArriveExactlyOnce(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start("-- " + t.reporter()).await("ready")
		sandboxd := t.foreground() // it leads the job
		witness := strings.TrimSpace(t.capture(t.command(t.need("pgrep"), "-x", "-P", fmt.Sprint(sandboxd), "sbx-witness")).stdout)
		const rounds = 10
		for i := range uint16(rounds) {
			t.press(ctrlC).await("SIGINT").press("\x1c").await("SIGQUIT")
			t.must(unix.IoctlSetWinsize(int(t.master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 100 + i}))
			t.await(fmt.Sprint("SIGWINCH ", 100+i, " 30"))
			// The witness holds only one of each, so the next round must not overtake sandboxd.
			t.baitAwait("sandboxd takes the signals", func() bool {
				return strings.Contains(t.read("/proc/"+witness+"/status"), "ShdPnd:\t0000000000000000")
			})
			// Any duplicate then comes before this one.
			t.must(unix.Kill(sandboxd, unix.SIGUSR1))
			t.await("SIGUSR1")
		}
		t.must(unix.Kill(sandboxd, unix.SIGINT))
		t.await("SIGINT").press("\x04").exits(7)
		for name, want := range map[string]int{"SIGINT": rounds + 1, "SIGQUIT": rounds, "SIGWINCH": rounds} {
			if got := strings.Count(t.screen, name); got != want {
				t.Errorf("%s arrived %d times, want %d:\n%s", name, got, want, t.screen)
			}
		}
	})
}

func TestTerminalReportsDeathBySignal(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start(`-c 'kill -TERM $$'`).exits(143)
		t.start("-- cat -n").press("a\n").await("1\ta").press(ctrlC).exits(130)
	})
}

// A shell stops a loop at Ctrl-C only if the command died of the signal.
func TestTerminalCtrlCEndsTheCallersLoop(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.press("for i in 1 2; do ").start("-- cat -n; done").press("a\n").await("1\ta").press(ctrlC).exits(130)
	})
}

func TestTerminalSuspendsAndResumesARun(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start("-- " + t.reporter()).await("ready")
		for range 10 {
			t.press(ctrlZ).await("Stopped").exits(128 + int(unix.SIGTSTP))
			t.press("fg\n").await("SIGCONT").press("21\n").await("twice is 42")
		}
		t.press(ctrlZ).await("Stopped").press("bg\n").await("SIGCONT").press("kill %1; wait %1; echo ended $?.\n").await("ended 143.")
	})
}

func TestTerminalStopsABackgroundRunThatReads(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.press("set -b\n").await("outer> ").start("-- cat -n &").await("Stopped")
		t.press("fg\na\n").await("1\ta").press("\x04").exits(0)
	})
}

func TestTerminalKeepsARunWithATimeLimitGoing(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start("--timeout 5m -- " + t.reporter()).await("ready")
		t.press(ctrlZ).await("SIGCONT").press("21\n").await("twice is 42").press("\x04").exits(7)
		t.start(`--timeout 5m -c 'echo $$ >pid; exec cat -n' &`).await("outer> ")
		t.press(`until grep -qs stopped /proc/"$(cat pid)"/status; do sleep 0.1; done 2>&-; fg` + "\na\n").await("1\ta").press("\x04").exits(0)
	})
}

func TestTerminalJobControlWorksInside(t *testing.T) {
	for _, s := range []setting{settingPlain, settingSealed, settingABI(1)} {
		t.Run(s.name, func(t *testing.T) {
			eachTerminal(t, func(t *terminal) {
				s.apply(t.box)
				for _, variable := range t.env {
					t.press("export " + variable + "\n").await("outer> ")
				}
				t.start(`--env PS1=inner'> ' -- bash --norc --noediting -i`).await("inner> ")
				t.press(t.reporter() + "\n").await("ready").press(ctrlC).await("SIGINT")
				t.press(ctrlZ).await("Stopped").press("bg\n").await("SIGCONT")
				t.press("fg\n21\n").await("twice is 42").press("\x04").await("inner> ")
				t.press("stty size </dev/tty | tr ' ' x\n").await("0x0")
				t.press("suspend\n").await("Stopped").await("outer> ").press("fg\necho $((6*7))\n").await("42\r")
				t.press("exit 7\n").exits(7)
			})
		})
	}
}

// Such a program takes the terminal from sandboxd's job, as shells and debuggers do.
func TestTerminalResumesAToolInItsOwnGroup(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start("-- " + t.reporter() + " own-group").await("ready")
		t.press(ctrlZ).await("Stopped").await("outer> ").press("fg\n").await("SIGCONT")
		t.press("21\n").await("twice is 42").press(ctrlC).await("SIGINT").press("\x04").exits(7)
	})
}

// As under `ssh -t`, nobody could resume the run.
func TestTerminalWithoutAShellIgnoresCtrlZ(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		t := b.terminalOf(b.runCommand("--", "cat", "-n"))
		t.press("a\n").await("1\ta").press(ctrlZ).await("^Z").press("b\n").await("2\tb")
	})
}

// timeout makes a group of its own, and does not take the terminal.
func TestTerminalReachesAToolThatLeftTheJob(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start(`-- timeout 1h sh -c 'echo $((6*7)).; exec sleep 1h'`).await("42.").press(ctrlZ).await("Stopped").await("outer> ")
		t.press("bg; kill %1; wait %1; echo ended $?.\n").await("ended 143.").await("outer> ")
		t.start(`-- timeout 1h sh -c 'echo $((6*7)).; exec sleep 1h'`).await("42.").press(ctrlC).exits(130)
		t.start(`-- python3 -c 'import os; os.setpgid(0, 0); print(input() * 2)'`).press("ab\n").await("abab").exits(0)
	})
}

// Editors read Ctrl-Z as a key, and then stop their whole group.
func TestTerminalLetsAToolSuspendItself(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.start(`-c 'kill -TSTP 0; echo $((6*7)).'`).await("Stopped").await("outer> ").press("fg\n").await("42.").exits(0)
	})
}

func TestTerminalReturnsToAScriptAfterAKilledShell(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.press("(").start(`--env PS1=inner'> ' -- bash --norc --noediting -i; echo ended $?.; cat -n)`).await("inner> ")
		t.press("kill -KILL $$\n").await("ended 137.").press("a\n").await("1\ta").press("\x04").exits(0)
	})
}

// repeatedSignals leads a terminal's session, and signals its own job in pairs.
// The tool counts the signals that came from anyone else.
const repeatedSignals = `
import os, pty, signal, subprocess, sys, time
tool = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
print(flush=True)
senders = []
while (got := signal.sigwaitinfo([signal.SIGUSR1, signal.SIGUSR2])).si_signo == signal.SIGUSR1:
    senders.append(got.si_pid)
print(senders.count(os.getsid(0)), len(senders) - senders.count(os.getsid(0)))
"""
out = os.dup(1)
pid, master = pty.fork()
if pid == 0:
    signal.signal(signal.SIGUSR1, lambda *_: None)
    run = subprocess.Popen([sys.argv[1], "run", sys.executable, "-c", tool], stdout=subprocess.PIPE)
    run.stdout.readline()
    for i in range(150):
        os.killpg(0, signal.SIGUSR1)
        until = time.perf_counter() + i % 30 * 1e-5
        while time.perf_counter() < until:
            pass
        os.killpg(0, signal.SIGUSR1)
        time.sleep(0.01)
    run.send_signal(signal.SIGUSR2)
    os.write(out, run.stdout.read())
    os._exit(run.wait())
os.wait()
`

func TestTerminalDoesNotMultiplyARepeatedSignal(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	out := b.capture(b.command(b.need("python3"), "-c", repeatedSignals, sandboxdPath))
	var direct, passedOn int
	_, err := fmt.Sscan(out.stdout, &direct, &passedOn)
	// One can still slip by, if a thread of ours is preempted as it takes the signal.
	if err != nil || direct == 0 || passedOn > 2 {
		t.Errorf("want the job's signals and no copies, got %+v", out)
	}
}
