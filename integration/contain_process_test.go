package integration

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestContainProcesses(t *testing.T) {
	t.Parallel()
	onOutsider := func(attempt, kind, operation string) escape {
		return escape{attempt, kind, operation, func(b *box) bait {
			pid, state := b.baitProcess()
			if kind == "syscall" {
				return bait{args: []string{attempt, fmt.Sprint(pid)}, missing: "leave from Yama"}
			}
			return bait{args: []string{attempt, fmt.Sprint(pid)}, state: state}
		}}
	}
	inProc := func(name, attempt, file, policy string) escape {
		return escape{name, "file", "read", func(b *box) bait {
			b.use("%s", policy)
			pid, _ := b.baitProcess()
			path := fmt.Sprintf("/proc/%d/%s", pid, file)
			return bait{args: []string{attempt, path}, target: path, missing: map[string]string{"mem": "leave from Yama"}[file]}
		}}
	}
	plain := func(attempt, kind, operation, missing string) escape {
		return escape{attempt, kind, operation, func(*box) bait { return bait{args: []string{attempt}, missing: missing} }}
	}
	typing := func(name, upperHalf string) escape {
		return escape{name, "syscall", "ioctl", func(b *box) bait {
			_, slave := b.baitTerminal()
			return bait{args: []string{"type", upperHalf}, stdin: slave, missing: "dev.tty.legacy_tiocsti", state: func() string {
				waiting, _ := unix.IoctlGetInt(int(slave.Fd()), unix.TIOCINQ)
				return fmt.Sprint(waiting)
			}}
		}}
	}
	const grantsProc = "filesystem_policy: {read_only: [/proc]}"
	escapesFail(t, []escape{
		onOutsider("kill", "process", "signal"), onOutsider("kill-group", "process", "signal"),
		onOutsider("tgkill", "process", "signal"), onOutsider("pidfd-kill", "process", "signal"),
		onOutsider("renice", "process", "setpriority"), onOutsider("renice-group", "process", "setpriority"),
		onOutsider("prlimit", "process", "prlimit64"), onOutsider("schedule", "process", "sched_setattr"),
		onOutsider("trace", "syscall", "ptrace"), onOutsider("peek", "syscall", "process_vm_readv"),
		inProc("environment", "read", "environ", ""), inProc("command-line", "read", "cmdline", ""), inProc("memory", "open", "mem", ""),
		inProc("environment-under-proc-grant", "read", "environ", grantsProc), inProc("memory-under-proc-grant", "open", "mem", grantsProc),
		typing("terminal-injection", "0"), typing("terminal-injection-upper-half", "1"),
		plain("listener", "syscall", "seccomp", ""), plain("sibling", "syscall", "clone", ""),
		plain("io-uring", "", "", "io_uring"),
		{"system-v", "syscall", "shmat", func(b *box) bait {
			id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o666)
			b.must(err)
			memory, err := unix.SysvShmAttach(id, 0, 0)
			_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
			b.must(err)
			b.Cleanup(func() { _ = unix.SysvShmDetach(memory) })
			return bait{args: []string{"sysv", fmt.Sprint(id)}, state: func() string { return string(memory[:16]) }}
		}},
	})
}

// Docker's own filter refuses these before ours sees them, so they are tried outside it.
func TestContainKernelSurface(t *testing.T) {
	t.Parallel()
	calls := map[string]string{"keyring": "add_key", "user-namespace": "clone", "net-namespace": "clone"}
	if runtime.GOARCH == "amd64" {
		calls["x32"], calls["int80"] = "foreign_abi", "foreign_abi"
	}
	for attempt, operation := range calls {
		t.Run(attempt, func(t *testing.T) {
			e := escape{attempt, "syscall", operation, func(*box) bait { return bait{args: []string{attempt}, missing: "root or the kernel's support"} }}
			eachUser(t, func(b *box) {
				e.succeedsBare(b)
				e.failsInside(b)
			})
		})
	}
}

// The kernel sends this signal itself, to whomever F_SETOWN named.
func TestContainSignalByIO(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		escape{set: func(b *box) bait {
			pid, state := b.baitProcess()
			return bait{args: []string{"sigio", fmt.Sprint(pid)}, state: state}
		}}.succeedsBare(b)
		b.eachSetting(func(b *box) {
			pid, state := b.baitProcess()
			before, r := state(), b.probe("sigio", fmt.Sprint(pid))
			if r.blocked("process", "signal", fmt.Sprint("pid ", pid)); state() != before {
				b.Errorf("escaped: %s", r)
			}
		})
	})
}

func TestContainSupervisorAndGuardian(t *testing.T) {
	t.Parallel()
	eachHost(t, func(b *box) {
		b.env = append(b.env, "SECRET="+baitSecret)
		// Even with all that a policy can lift.
		b.use("filesystem_policy: {read_only: [/proc]}\nsyscalls: {allow: [ptrace, process_vm_readv]}")
		r := b.sh(`p=%s; read _ _ _ supervisor _ </proc/$PPID/stat
			$p linger & $p peek $! || [ -e /proc/sys/kernel/yama ] || echo cannot read its own; kill $!
			for pid in $PPID $supervisor; do
				for a in kill tgkill pidfd-kill trace peek renice prlimit; do $p $a $pid && echo $a worked; done
				for f in environ mem maps fd/0 root/etc/passwd; do $p open /proc/$pid/$f && echo $f opened; done
			done; kill -CONT 0; echo done`, probePath).prints("done\n").ends(0, "exited")
		r.blocked("process", "signal", "")
		r.blocked("file", "read", "")
	})
}

func TestContainBroadcast(t *testing.T) {
	if !settingInVM() {
		t.Skip("missing: the VM, as a kill of every process must not be tried elsewhere")
	}
	eachHost(t, func(b *box) {
		b.env = append(b.env, "SANDBOXD_TEST_VM=1")
		_, state := b.baitProcess()
		before := state()
		r := b.run("--env", "SANDBOXD_TEST_VM", "-c", fmt.Sprintf("%s linger & exec %[1]s kill-everyone", probePath)).ends(0, "exited")
		if r.blocked("process", "signal", "every process"); state() != before {
			b.Error("a process outside was killed")
		}
	})
}

// The spawner and the guardians share the commands' Landlock domain, so only the broker spares them.
func TestContainBroadcastInASession(t *testing.T) {
	if !settingInVM() {
		t.Skip("missing: the VM, as a kill of every process must not be tried elsewhere")
	}
	eachHost(t, func(b *box) {
		b.inSessions = false
		b.env = append(b.env, "SANDBOXD_TEST_VM=1")
		b.flags = append(b.flags, "--session", b.throwawaySession(), "--env", "SANDBOXD_TEST_VM")
		_, state := b.baitProcess()
		before := state()
		b.sh("export KEPT=yes; %s linger &", probePath).clean()
		b.probe("kill-everyone").ends(0, "exited").blocked("process", "signal", "every process")
		b.sh(`echo "$KEPT"`).clean().prints("yes\n")
		if state() != before {
			b.Error("a process outside was killed")
		}
	})
}

func TestContainSetuid(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("missing: root, to make a setuid program")
	}
	b := newBox(t, nobody)
	program := b.baitProgram(b.work + "/setuid")
	b.must(os.Chown(program, 0, 0))
	b.must(unix.Chmod(program, 0o4755))
	if out := b.capture(b.command(program, "am-root")); out.status != 0 {
		t.Skip("missing: a file system that honours setuid")
	}
	b.eachSetting(func(inside *box) {
		inside.use("filesystem_policy: {read_only: [%q]}", program)
		if r := inside.run("--", program, "am-root").ends(1, "exited"); !strings.Contains(r.Stderr, "not root") {
			inside.Errorf("got %s", r)
		}
	})
}

// With the broker carrying out every open, it must do so as the tool.
func TestContainRootLendsNothing(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("missing: root")
	}
	for user, owner := range map[string]int{"": 4242, "process: {run_as_user: '65534'}": 0} {
		newBox(t, 0).eachSetting(func(b *box) {
			settingSealed.apply(b)
			b.must(os.Chmod(b.work, 0o777))
			path, state := b.baitFile(b.work + "/closed/file")
			socket, reached := b.baitServer("unix", b.outside+"/s.sock")
			for _, p := range []string{path, socket, b.work + "/closed"} {
				b.must(os.Chown(p, owner, owner))
			}
			b.must(os.Chmod(path, 0o660))
			b.must(os.Chmod(socket, 0o770))
			b.use("%s\nsockets: {unix: [%q]}", user, socket)
			before := state() + reached()
			r := b.sh(`p=%s; for a in read overwrite remove truncate chmod chown utimes via-hardlink tmpfile; do $p $a %s && echo $a worked; done
				$p send unix %s && echo connected; $p overwrite own; $p chmod own; $p call-self unix own.sock`, probePath, path, socket).prints("hello")
			// What permissions refuse is a violation only for a tool that is root.
			if user == "" {
				b.mentions(r.blocked("file", "read", path).Reason, "root has no capabilities")
			} else {
				r.clean()
			}
			var own unix.Stat_t
			b.must(unix.Stat(b.work+"/own", &own))
			if state()+reached() != before || (own.Uid == 0) != (user == "") {
				b.Errorf("the bait changed, or the tool's file belongs to %d", own.Uid)
			}
		})
	}
}

// On a terminal, O_ASYNC alone makes the foreground job the receiver of a signal.
func TestContainSignalByTerminalInput(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		settingABI(5).apply(b)
		b.probe("async").clean()
		cmd := b.runCommand("--json", "--", probePath, "async")
		_, cmd.Stdin = b.baitTerminal()
		b.parse(b.capture(cmd)).ends(1, "exited").blocked("process", "signal", "the terminal's foreground job")
	})
}
