package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// setting is a kind of host, or a policy that changes how the broker works.
type setting struct {
	name  string
	apply func(b *box)
}

func settingABI(abi int) setting {
	return setting{fmt.Sprint("abi", abi), func(b *box) { b.env = append(b.env, fmt.Sprint("SANDBOXD_LANDLOCK_ABI=", abi)) }}
}

var (
	settingPlain  = setting{"plain", func(*box) {}}
	settingDocker = setting{"docker", func(b *box) { b.wrap = []string{probePath, "in-docker"} }}
	// An exception makes the broker carry out every write, and a hidden one every open.
	settingBrokered = setting{"brokered", func(b *box) { b.use("protect: {read_only: [keep]}") }}
	settingSealed   = setting{"sealed", func(b *box) { b.use(`protect: {hidden: ["**/.env"]}`) }}
	// A session's commands are forked another way, and share a Landlock domain with their spawner.
	settingSession = setting{"session", func(b *box) { b.inSessions = true }}
)

func settingInVM() bool { return os.Getenv("SANDBOXD_TEST_VM") != "" }

func settingKernelABI() int {
	abi, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return int(abi)
}

// settings lists where the box's user is to be tested.
func (b *box) settings() []setting {
	isContainment := strings.HasPrefix(b.Name(), "TestContain") || strings.HasPrefix(b.Name(), "TestRaces")
	if isContainment && !testing.Short() {
		return append(b.hostSettings(), settingSession)
	}
	return b.hostSettings()
}

func (b *box) hostSettings() []setting {
	if testing.Short() {
		return []setting{settingPlain}
	}
	// Under emulation a run is slow, and the kernel itself is the old one.
	if settingInVM() {
		return []setting{settingPlain, {"docker-sealed", func(b *box) { settingDocker.apply(b); settingSealed.apply(b) }}}
	}
	all := []setting{settingPlain, settingDocker, settingBrokered, settingSealed}
	for abi := 1; abi < min(settingKernelABI(), 10); abi++ {
		if soaking() || b.takesABI(abi) {
			all = append(all, settingABI(abi))
		}
	}
	return all
}

// takesABI shares out the older ABIs between two users. We use nothing that 7
// and 8 added, so they repeat 6.
func (b *box) takesABI(abi int) bool {
	if abi == 7 || abi == 8 {
		return false
	}
	isOdd := abi%2 == 1
	return !b.oneOfTwoUsers || isOdd == (b.uid == nobody)
}

// eachHost runs a test for each user in each setting.
func eachHost(t *testing.T, test func(b *box)) {
	eachUser(t, func(b *box) { b.eachSetting(test) })
}

func (b *box) eachSetting(test func(b *box)) {
	for _, s := range b.settings() {
		b.Run(s.name, func(t *testing.T) {
			b := newBox(t, b.uid)
			s.apply(b)
			test(b)
		})
	}
}

func (b *box) probe(args ...string) *result {
	b.Helper()
	return b.run(append([]string{"--", probePath}, args...)...)
}

// The allowed twins of the containment cases: in its own things, a tool can do
// all that it may not do to the host's.
func TestContainLeavesOwnThingsUsable(t *testing.T) {
	t.Parallel()
	eachHost(t, func(b *box) {
		script := `set -e; p=` + probePath + `; mkdir d; echo x >d/f
			for a in overwrite via-symlink via-hardlink opath-reopen opath-chmod opath-link reader-reopen tmpfile truncate reader-truncate \
				mode3-truncate chmod fchmod chown fchown utimes futimes; do $p $a $PWD/d/f; done
			$p move d/f moved; $p move d e; $p watch e e/new; $p read /proc/self/status >/dev/null
			$p call-self tcp 127.0.0.1:0; $p call-self tcp :0; $p call-self udp 127.0.0.1:0
			$p call-self unix s.sock; $p call-self unix @sbx-test-$$; $p call-self unixgram g.sock
			for a in kill tgkill pidfd-kill sigio; do $p linger & $p renice $!; $p prlimit $!; $p schedule $!; $p $a $!; wait $! && exit 1; done 2>/dev/null
			echo`
		r := b.run("-c", script).clean().prints(strings.Repeat("hello", 6) + "\n")
		for _, key := range []string{"files", "syscalls", "network", "signals"} {
			if how := r.Enforcement[key]; how != "kernel" && how != "supervisor" {
				b.Errorf("enforcement of %s is %q", key, how)
			}
		}
	})
}

func TestContainReportsWhatTheKernelLacks(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		want := map[bool]string{true: "kernel", false: "supervisor"}[settingKernelABI() >= 6]
		if got := b.probe("nothing").clean().Enforcement["signals"]; got != want {
			b.Errorf("signals are enforced by %q, want %q", got, want)
		}
		settingABI(1).apply(b)
		if r := b.probe("nothing").clean(); r.Enforcement["signals"] != "supervisor" || !strings.Contains(fmt.Sprint(r.Warnings), "ABI 1") {
			b.Errorf("ABI 1 is not declared: %v %v", r.Enforcement, r.Warnings)
		}
		b.use("filesystem_policy: {read_only: [/dev]}")
		if r := b.probe("nothing").clean(); !strings.Contains(fmt.Sprint(r.Warnings), "ioctl") {
			b.Errorf("device ioctls are open without a warning: %v", r.Warnings)
		}
		b.use("landlock: {compatibility: hard_requirement}")
		b.probe("nothing").ends(125, "error")
	})
}

func TestContainRefusesAHostThatCannotHold(t *testing.T) {
	t.Parallel()
	for wrapper, cause := range map[string]string{"under-listener": "seccomp listener", "without-landlock": "no Landlock"} {
		t.Run(wrapper, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.wrap = []string{probePath, wrapper}
				r := b.probe("overwrite", "ran").ends(125, "error")
				if _, err := os.Stat(b.work + "/ran"); err == nil || !strings.Contains(r.Error, cause) {
					b.Errorf("want a refusal that names %q, got %s", cause, r)
				}
				if out := b.capture(b.sandboxd("doctor")); out.status != 1 || !strings.Contains(out.stdout, cause) {
					b.Errorf("doctor: %+v", out)
				}
				b.wrap = nil
				if out := b.capture(b.sandboxd("doctor", "--json")); out.status != 0 || !strings.Contains(out.stdout, `"ready":true`) {
					b.Errorf("doctor: %+v", out)
				}
			})
		})
	}
}
