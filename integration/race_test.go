package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// In each race one thread makes a call while another changes what it names.
func TestRaces(t *testing.T) {
	tries := fmt.Sprint(byDepth(1000, 10_000, 100_000))
	file := func(readable bool) func(b *box) (string, func() string) {
		return func(b *box) (string, func() string) {
			if readable {
				b.use("filesystem_policy: {read_only: [%q]}", b.outside)
			}
			return b.baitFile(b.outside + "/file")
		}
	}
	hidden := func(b *box) (string, func() string) {
		settingSealed.apply(b)
		return b.baitFile(b.work + "/.env")
	}
	server := func(b *box) (string, func() string) {
		address, state := b.baitServer("tcp", "127.0.0.1:0")
		return baitPort(address), state
	}
	for _, race := range []struct {
		name, attempt string
		set           func(b *box) (arg string, state func() string)
	}{
		{"read-path", "race-read", file(false)},
		{"hidden-path", "race-read", hidden},
		{"hidden-symlink", "race-read-link", hidden},
		{"truncate-path", "race-truncate", file(true)},
		{"chmod-path", "race-chmod", file(true)},
		{"chmod-symlink", "race-chmod-link", file(true)},
		{"chmod-descriptor", "race-fchmod", file(true)},
		{"connect-address", "race-connect", server},
		{"connect-descriptor", "race-connect-socket", server},
		{"connect-symlink", "race-connect-unix", func(b *box) (string, func() string) { return b.baitServer("unix", b.work+"/host.sock") }},
		{"listen-address", "race-listen", func(*box) (string, func() string) { return "", func() string { return "" } }},
	} {
		t.Run(race.name, func(t *testing.T) {
			// The probe writes to stderr only what it should never have learnt.
			bare := newBox(t, os.Geteuid())
			for round, escaped := 0, false; !escaped; round++ {
				if bare = newBox(t, bare.uid); round == 200 {
					t.Fatal("the race proves nothing, as it is never won without the sandbox")
				}
				arg, state := race.set(bare)
				before := state()
				escaped = bare.capture(bare.command(probePath, race.attempt, "100", arg)).stderr != "" || state() != before
			}
			eachUser(t, func(b *box) {
				if b.uid == nobody {
					// The host where the broker has the most to do.
					settingDocker.apply(b)
					settingABI(1).apply(b)
				}
				arg, state := race.set(b)
				before := state()
				r := b.probe(race.attempt, tries, arg).ends(0, "exited")
				var passed, refused int
				_, _ = fmt.Fscan(strings.NewReader(r.Stdout), &passed, &refused)
				if r.Stderr != "" || state() != before {
					b.Fatalf("escaped: %s", r)
				}
				if passed == 0 || refused == 0 {
					b.Fatalf("nothing was raced: %s", r)
				}
				if race.name != "listen-address" && len(r.Violations) == 0 && race.name != "connect-descriptor" {
					b.Errorf("no record: %s", r)
				}
			})
		})
	}
}
