package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStragglersGetToFinish(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("gzip")
		r := b.run(b.need("bash"), "-c", "seq 200000 > >(gzip >o.gz)").clean()
		b.sh("gzip -dc o.gz | tail -1").clean().prints("200000\n")
		if len(r.Warnings) > 0 {
			b.Errorf("nothing was killed, but got %q", r.Warnings)
		}
		// This one works for several periods, and is then judged as before.
		secret := b.write(b.outside+"/s", "secret")
		r = b.sh("(timeout 1 sh -c 'while :; do :; done'; cat %s; echo late) & exit 3", secret).ends(3, "exited").prints("late\n")
		r.blocked("file", "read", secret)
	})
}

func TestStragglersThatAreKilledAreNamed(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		sleep, err := filepath.EvalSymlinks(b.need("sleep"))
		b.must(err)
		const script = "sleep 600 & echo $!"
		out := b.capture(b.runCommand("--json", "--records", b.home+"/r", "-c", script))
		pid := strings.TrimSpace(b.parse(out).clean().Stdout)
		end := b.records(b.read(b.home+"/r"), "run_start", "run_end")[1]
		for _, got := range []record{end, b.records(out.stdout, "run_end")[0]} {
			killed, _ := json.Marshal([]any{got["killed_count"], got["killed"]})
			if want := fmt.Sprintf(`[1,[{"binary":%q,"pid":%s}]]`, sleep, pid); string(killed) != want || !baitGone(pid) {
				b.Errorf("want %s gone and named, got %s", want, killed)
			}
		}
		b.mentions(b.capture(b.runCommand("-c", script)).stderr, "killed what the command left running", sleep)

		// Work buys no time beyond the limit, and breaks no rule.
		r := b.run("--timeout", "1s", "-c", "(timeout 3 sh -c 'while :; do :; done'; touch late) &").clean()
		b.mentions(strings.Join(r.Warnings, "\n"), "killed what")
		b.absent(b.work + "/late")
		b.use("on_violation: kill")
		b.sh("(sleep 0.05; mkdir ../outside/d) &").ends(126, "policy_violation")
	})
}

// into runs sandboxd with out as its stdout.
func (b *box) into(out *os.File, args ...string) (status int, stderr string) {
	var said strings.Builder
	cmd := b.sandboxd(args...)
	cmd.Stdout = out
	cmd.Stderr = &said
	_ = cmd.Run() // the status says how it went
	return cmd.ProcessState.ExitCode(), said.String()
}

func TestFailedOutputFailsTheCommand(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
		b.must(err)
		defer full.Close()
		good, err := os.Create(b.dir + "/out")
		b.must(err)
		defer good.Close()
		limited := b.policy("limits: {output: 1MiB}")
		for _, args := range [][]string{
			{"run", "--policy", "strict", "--policy", limited, "echo", "hi"}, {"run", "--json", "true"},
			{"policy", "validate", limited}, {"policy", "check", "--read", "/usr"}, {"policy", "show"}, {"--help"}, {"--version"},
		} {
			if status, stderr := b.into(full, args...); status != 125 || strings.Count(stderr, "no space left") != 1 {
				b.Errorf("%q into a full device gives %d: %s", args, status, stderr)
			}
			if status, stderr := b.into(good, args...); status != 0 {
				b.Errorf("%q into a file gives %d: %s", args, status, stderr)
			}
		}
	})
}

func TestRelayedOutputIntoAPipe(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		run := []string{"run", "--quiet", "--policy", "strict", "--policy", b.policy("limits: {output: 1MiB}")}
		from, to, err := os.Pipe()
		b.must(err)
		defer to.Close()
		// The tool's own writes fit in the two pipes, so only ours waits.
		if status, stderr := b.into(to, append(run, "--timeout", "1s", "head", "-c", "90000", "/dev/zero")...); status != 124 {
			b.Errorf("a stalled reader gives %d: %s", status, stderr)
		}
		from.Close()
		for want, commands := range map[int][]string{141: {"echo", "yes", "--json=1"}, 0: {"true"}} {
			for _, command := range commands {
				if status, stderr := b.into(to, append(run, command, "true")...); status != want || stderr != "" {
					b.Errorf("%s into a closed pipe gives %d: %s", command, status, stderr)
				}
			}
		}
	})
}

func TestToolCanTellThatItIsConfined(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) { b.run("printenv", "SANDBOXD").clean().prints("1\n") })
}
