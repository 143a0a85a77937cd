package integration

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// absent asserts that nothing has the name.
func (b *box) absent(path string) {
	b.Helper()
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		b.Errorf("%s should not exist (%v)", path, err)
	}
}

// mentions asserts that a text holds every part.
func (b *box) mentions(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("want %q in %.3000q", part, text)
		}
	}
}

// gives asserts all that a command printed, and its status.
func (b *box) gives(got, want output) {
	b.Helper()
	if got != want {
		b.Errorf("got exit %d, stdout %.500q, stderr %.500q\nwant exit %d, stdout %.500q, stderr %.500q",
			got.status, got.stdout, got.stderr, want.status, want.stdout, want.stderr)
	}
}

// useFix adds a record's fix, unchanged, to every later run.
func (b *box) useFix(v violation) {
	b.Helper()
	b.files++
	b.flags = append(b.flags, "--policy", b.write(fmt.Sprintf("%s/fix%d.yaml", b.dir, b.files), v.Fix))
}

func (b *box) script(path, text string) string {
	b.Helper()
	// A fork elsewhere in the tests could hold the file open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	b.must(os.Chmod(b.write(path, text), 0o755))
	return path
}

func TestRunPassesArgumentsByteForByte(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		args := []string{"", "a b", "$HOME", "*", "; true", "'\"\\", "a\nb", "\xff\xfe", "--json", "--", "-c", strings.Repeat("x", 100_000)}
		want := output{stdout: "[" + strings.Join(args, "][") + "]"}
		b.gives(b.capture(b.runCommand(append([]string{"--", "printf", "[%s]"}, args...)...)), want)
		b.gives(b.capture(b.runCommand(append([]string{"printf", "[%s]"}, args...)...)), want)
		b.run("--", "cat", "/proc/self/cmdline").clean().prints("cat\x00/proc/self/cmdline\x00")
		b.run("-c", "echo $((1 + 2)) | cat").clean().prints("3\n")
		b.run("-c", "").clean()
	})
}

func TestRunPassesStreamsExactly(t *testing.T) {
	t.Parallel()
	var every []byte
	for i := range 256 {
		every = append(every, byte(i))
	}
	data := string(bytes.Repeat(every, 4096))
	eachUser(t, func(b *box) {
		// An output limit puts the supervisor between the tool and its streams.
		for _, limits := range []string{"{}", "{output: 8MiB}"} {
			b.use("limits: %s", limits)
			cmd := b.runCommand("-c", "tee copy; cat copy >&2")
			cmd.Stdin = strings.NewReader(data)
			b.gives(b.capture(cmd), output{data, data, 0})

			open := func(name, text string, flag int) *os.File {
				file, err := os.OpenFile(b.write(b.outside+"/"+name, text), flag, 0)
				b.must(err)
				b.Cleanup(func() { file.Close() })
				return file
			}
			cmd = b.runCommand("-c", "cat; echo b >>/dev/stdout; echo c >&2")
			cmd.Stdin, cmd.Stdout, cmd.Stderr = open("in", data, os.O_RDONLY), open("out", "a", os.O_WRONLY|os.O_APPEND), open("err", "", os.O_WRONLY)
			b.must(cmd.Run())
			b.gives(output{b.read(b.outside + "/out"), b.read(b.outside + "/err"), 0}, output{"a" + data + "b\n", "c\n", 0})

			// A reader that goes away ends the tool as it would without us.
			out := b.capture(b.command(slices.Concat([]string{"/bin/sh", "-c", `{ "$@"; echo $? >&2; } | head -n 1`, "sh"}, b.runCommand("yes").Args)...))
			b.gives(out, output{"y\n", "141\n", 0})
		}
	})
}

func TestRunKeepsTheOrderOfOneSharedStream(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		out, err := b.runCommand("-c", "for i in $(seq 100); do echo o; echo e >&2; done").CombinedOutput()
		b.must(err)
		b.gives(output{stdout: string(out)}, output{stdout: strings.Repeat("o\ne\n", 100)})
	})
}

func TestRunExitStatus(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/plain", "#!/bin/sh\n")
		b.script(b.work+"/runs", "#!/bin/sh\nexit 3\n")
		b.script(b.work+"/bare", "exit 4\n")
		b.script(b.work+"/orphan", "#!/no/such/interpreter\n")
		for _, c := range []struct {
			args         []string
			code         int
			reason, says string
		}{
			{[]string{"-c", "exit 7"}, 7, "exited", ""},
			{[]string{"-c", "exit 124"}, 124, "exited", ""},
			{[]string{"-c", "exit 125"}, 125, "exited", ""},
			{[]string{"-c", "exit 126"}, 126, "exited", ""},
			{[]string{"-c", "exit 143"}, 143, "exited", ""},
			{[]string{"-c", "kill -TERM $$"}, 143, "signaled", ""},
			{[]string{"-c", "kill -KILL $$"}, 137, "signaled", ""},
			{[]string{"./runs"}, 3, "exited", ""},
			{[]string{"--timeout", "100ms", "sleep", "1000"}, 124, "timeout", ""},
			{[]string{"--timeout", "soon", "true"}, 125, "error", "--timeout"},
			{[]string{"--memory", "lots", "true"}, 125, "error", "--memory"},
			{[]string{"--add-host", "a.test", "true"}, 125, "error", "NAME:IP"},
			{[]string{"--env", "=x", "true"}, 125, "error", "--env"},
			{[]string{"--policy", "absent.yaml", "true"}, 125, "error", "absent.yaml"},
			{[]string{"--workdir", "absent", "true"}, 125, "error", "absent"},
			{[]string{"--workdir", "plain", "true"}, 125, "error", "not a directory"},
			{[]string{"--workdir", "", "true"}, 125, "error", "--workdir"},
			{[]string{"--records", "", "true"}, 125, "error", "--records"},
			{[]string{"--no-such-flag", "true"}, 125, "error", "--no-such-flag"},
			{[]string{"-c", "true", "true"}, 125, "error", "either"},
			{nil, 125, "error", "either"},
			{[]string{"./plain"}, 126, "error", "permission denied"},
			{[]string{"./bare"}, 126, "error", "#!"},
			{[]string{b.work}, 126, "error", "cannot execute"},
			{[]string{b.script(b.outside+"/tool", "#!/bin/sh\n")}, 126, "policy_violation", "cannot execute"},
			{[]string{"no-such-command"}, 127, "error", "not found"},
			{[]string{"./absent"}, 127, "error", "not found"},
			{[]string{"./orphan"}, 127, "error", "interpreter"},
			{[]string{""}, 127, "error", "not found"},
		} {
			r := b.run(c.args...).ends(c.code, c.reason)
			b.mentions(r.Error, c.says)
			out := b.capture(b.runCommand(c.args...))
			b.mentions(out.stderr, c.says)
			if out.status != c.code || out.stdout != "" || (r.Error == "") != (c.says == "") {
				b.Errorf("%q: %+v, and with --json %s", c.args, out, r)
			}
		}
	})
}

func TestRunPassesSignalsOn(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1} {
			for script, want := range map[string]output{
				"trap 'echo caught; exit 9' " + name + "; echo ready; sleep 1000 & wait": {stdout: "caught\n", status: 9},
				"echo ready; exec sleep 1000":                                            {status: 128 + int(sig)},
			} {
				// The tests may themselves have been started with the signal ignored.
				b.wrap = []string{probePath, "default-signals"}
				cmd := b.runCommand("-c", script)
				_, _, rest := b.baitStart(cmd)
				b.must(cmd.Process.Signal(sig))
				text, _ := io.ReadAll(rest)
				_ = cmd.Wait() // the status is checked below
				b.gives(output{stdout: string(text), status: cmd.ProcessState.ExitCode()}, want)
			}
		}
	})
}

func TestRunScrubsTheEnvironment(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.env = []string{"API_KEY=dummy", "SSH_AUTH_SOCK=/none", "TZ=UTC", "TERM=dumb", "CI=1", "APP_A=a", "APP_B=b", "ONE=1"}
		has := func(want string, flags ...string) {
			b.Helper()
			lines := slices.DeleteFunc(strings.Fields(b.run(append(flags, "env")...).clean().Stdout), func(line string) bool {
				name, _, _ := strings.Cut(line, "=")
				return slices.Contains([]string{"PATH", "HOME", "TMPDIR", "PWD", "TAR_OPTIONS", "SANDBOXD"}, name)
			})
			b.gives(output{stdout: strings.Join(lines, " ")}, output{stdout: want})
		}
		has("LANG=C.UTF-8 TERM=dumb TZ=UTC")
		b.use(`environment: {pass: ["{CI,UNSET}", "APP_*"], set: {TZ: CET, APP_B: set}}`)
		has("APP_A=a APP_B=set CI=1 LANG=C.UTF-8 TERM=dumb TZ=CET")
		has("APP_A=a APP_B=x=y,z CI=1 EMPTY= LANG=C.UTF-8 ONE=1 TERM=dumb TZ=CET", "--env", "ONE", "--env", "APP_B=x=y,z", "--env", "EMPTY=", "--env", "UNSET")
	})
}

func TestRunHasAPrivateHomeAndTmpdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		key := b.write(b.home+"/key", "dummy")
		r := b.sh(`set -e; for d in $HOME $TMPDIR; do ls -A $d; mkdir -p $d/a/b; echo x >$d/a/b/f; ln -s %s $d/link; chmod 0 $d/a/b $d/a; echo $d; done`, b.home).clean()
		dirs := strings.Fields(r.Stdout)
		if len(dirs) != 2 || dirs[0] == dirs[1] || len(r.Warnings) > 0 || b.read(key) != "dummy" {
			b.Fatalf("want two empty directories, got %s %v", r, r.Warnings)
		}
		b.absent(dirs[0])
		b.absent(dirs[1])
		b.run("cat", key).prints("").blocked("file", "read", key)
	})
}

func TestRunInheritsNoDescriptorOrPrivilege(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file, err := os.Open(b.write(b.outside+"/secret", "dummy"))
		b.must(err)
		defer file.Close()
		cmd := b.runCommand("--json", "-c", "ls /proc/$$/fd; true")
		cmd.ExtraFiles = slices.Repeat([]*os.File{file}, 40)
		b.parse(b.capture(cmd)).clean().prints("0\n1\n2\n")

		const none = ":\t0000000000000000\n"
		b.mentions(b.run("cat", "/proc/self/status").clean().Stdout, "CapInh"+none, "CapPrm"+none, "CapEff"+none, "CapAmb"+none, "NoNewPrivs:\t1\n", "Seccomp:\t2\n")
	})
}

func TestRunAsAnotherUser(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		const ids = "echo $(id -u) $(id -G); touch $HOME/f $TMPDIR/f; echo >/dev/stdout"
		plain := b.sh(ids).clean().Stdout
		sandbox := b.run("--policy", b.policy("process: {run_as_user: sandbox, run_as_group: sandbox}"), "-c", ids).clean()
		b.use(`process: {run_as_user: "12345", run_as_group: "23456"}`)
		if b.uid != 0 {
			sandbox.prints(plain)
			b.mentions(b.sh(ids).ends(125, "error").prints("").Error, "only root")
			return
		}
		if slices.Contains(strings.Fields(sandbox.Stdout), "0") || !strings.HasPrefix(plain, "0 ") {
			b.Errorf("ids are %q as sandbox, and %q without", sandbox.Stdout, plain)
		}
		b.sh(ids).clean().prints("12345 23456\n\n")
		b.must(os.Chmod(b.work, 0o777))
		b.run("touch", "made").clean()
		var stat syscall.Stat_t
		if b.must(syscall.Stat(b.work+"/made", &stat)); stat.Uid != 12345 || stat.Gid != 23456 {
			b.Errorf("the tool's file belongs to %d:%d", stat.Uid, stat.Gid)
		}
	})
}

func TestRunWorkdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.run("--workdir", "../outside", "-c", "pwd; touch made").clean().prints(b.outside + "\n")
		b.read(b.outside + "/made")
		b.run("--workdir", b.outside, "touch", b.work+"/f").blocked("file", "create", b.work+"/f")
		b.must(os.Symlink("/", b.work+"/top"))
		for _, root := range []string{"/", "top", "/usr/.."} {
			b.mentions(b.run("--workdir", root, "true").ends(125, "error").Error, "cannot be /")
		}
		b.mentions(strings.Join(b.run("--workdir", b.home, "true").clean().Warnings, "\n"), "home directory")
		b.mentions(b.capture(b.runCommand("--workdir", b.home, "true")).stderr, "sandboxd: warning:", "home directory")
	})
}

func TestRunTakesItsPolicyFromTheEnvironment(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		note := b.write(b.outside+"/note", "text")
		cat := func(flags ...string) *result {
			return b.parse(b.capture(b.sandboxd(slices.Concat([]string{"run", "--json"}, flags, []string{"cat", note})...)))
		}
		cat().prints("").blocked("file", "read", note)
		b.env = []string{"SANDBOXD_POLICY=strict" + string(filepath.ListSeparator) + b.policy("filesystem_policy: {read_only: [%q]}", note)}
		cat().clean().prints("text")
		cat("--policy", "strict").prints("").blocked("file", "read", note)
		b.env = []string{"SANDBOXD_POLICY=absent.yaml"}
		cat().ends(125, "error")
		b.env = []string{"SANDBOXD_POLICY=pypi:index=https://me:hunter2@a.test"}
		if got := cat().ends(125, "error").Error; !strings.Contains(got, "use --policy") || strings.Contains(got, "hunter2") {
			b.Errorf("got %s", got)
		}
	})
}

func TestRunRefusesSyscallsUntilAllowed(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		v := b.probe("read-own-memory").ends(1, "exited").blocked("syscall", "process_vm_readv", "")
		if v.Binary != probePath || v.Fix == "" {
			b.Fatalf("want the binary and a fix, got %+v", v)
		}
		b.useFix(v)
		b.probe("read-own-memory").clean()
		b.use("syscalls: {allow: [mount]}")
		b.mentions(b.probe("nothing").ends(125, "error").Error, "mount")
	})
}
