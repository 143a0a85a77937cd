package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (b *box) policyCommand(args ...string) output {
	b.Helper()
	return b.capture(b.sandboxd(append([]string{"policy"}, args...)...))
}

type policyAnswer struct {
	Decision, Reason, Target, Fix string
	Policies                      []string
}

// policyCheck asks a question, and asserts that the status agrees with the answer.
func (b *box) policyCheck(args ...string) (a policyAnswer) {
	b.Helper()
	out := b.policyCommand(append([]string{"check", "--json"}, args...)...)
	err := json.Unmarshal([]byte(out.stdout), &a)
	if status, known := map[string]int{"allow": 0, "warn": 0, "deny": 1}[a.Decision]; err != nil || !known || out.status != status || a.Reason == "" || a.Policies == nil {
		b.Fatalf("check %q: %+v", args, out)
	}
	return a
}

func TestPolicyValidateReportsEveryErrorInPlace(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		good := b.policy("filesystem_policy: {read_only: [/usr]}")
		bad := b.policy("filesystem_policy:\n  read_olny: [/usr]\nlimits:\n  memory: lots\nwatch: al")
		b.gives(b.policyCommand("validate", good), output{stdout: good + ": valid\n"})
		out := b.policyCommand("validate", bad, good)
		b.mentions(out.stderr, bad+":3:3: ", "read_only", bad+":5:11: ", bad+":6:8: ", `all`)
		b.gives(output{stdout: out.stdout, status: out.status}, output{stdout: good + ": valid\n", status: 1})
		b.mentions(b.run("--policy", bad, "touch", "ran").ends(125, "error").Error, bad+":3:3: ", bad+":5:11: ", bad+":6:8: ")
		b.absent(b.work + "/ran")

		var report struct {
			Valid bool
			Files []struct {
				Valid  bool
				Errors []struct{ Line, Column int }
			}
		}
		out = b.policyCommand("validate", "--json", bad, good)
		b.must(json.Unmarshal([]byte(out.stdout), &report))
		b.gives(output{fmt.Sprint(report), out.stderr, out.status}, output{"{false [{false [{3 3} {5 11} {6 8}]} {true []}]}", "", 1})

		// One file that cannot be read does not keep the others from being judged.
		out = b.policyCommand("validate", "absent.yaml", good)
		b.mentions(out.stderr, "absent.yaml: cannot read")
		b.gives(output{stdout: out.stdout, status: out.status}, output{stdout: good + ": valid\n", status: 1})

		warned := b.policyCommand("validate", b.policy("network_policies: {a: {endpoints: [{host: a.test, port: 1}], binaries: []}}"))
		if b.mentions(warned.stderr, "warning"); warned.status != 0 {
			b.Errorf("a warning alone gives %+v", warned)
		}
	})
}

func TestPolicyCommandsThatCannotRun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		bad := b.policy("watch: al")
		for _, line := range []string{
			"validate", "show --policy " + bad, "show extra", "show --bogus", "check", "check --read a --write b",
			"check --read= ", "check --policy " + bad + " --read a", "check --binary /bin/sh --host a.test", "check --binary /bin/sh --host a.test --port 65536",
			"check --binary /bin/sh --host a.test --port 0", "check --binary= --host a.test --port 1", "check --binary /bin/sh --host a/b --port 1",
			"check --binary /bin/sh --host a.test --port 1 --method GET", "check --binary /bin/sh --host a.test --port 1 --path /", "check --read a --body {}",
		} {
			args := strings.Fields(line)
			if out := b.policyCommand(args...); out.status != 125 || out.stdout != "" || !strings.HasPrefix(out.stderr, "sandboxd: ") {
				b.Errorf("%s: %+v", line, out)
			}
			var failure struct{ Error string }
			out := b.policyCommand(append(args, "--json")...)
			if _ = json.Unmarshal([]byte(out.stdout), &failure); out.status != 125 || failure.Error == "" || out.stderr != "" {
				b.Errorf("%s --json: %+v", line, out)
			}
		}
	})
}

func TestPolicyShowMergesAndLoadsAgain(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.gives(b.policyCommand("show"), b.policyCommand("show", "--policy", "strict"))
		show := []string{"show", "--policy", "strict", "--policy", b.policy("limits: {timeout: 5s, pids: 9}\nfilesystem_policy: {read_only: [%q]}", b.outside),
			"--policy", b.policy("limits: {timeout: 1h, pids: 7}")}
		shown := b.policyCommand(show...)
		b.mentions(shown.stdout, "timeout: 5s", "pids: 7", b.outside, "/usr")
		b.gives(b.policyCommand("show", "--policy", b.write(b.dir+"/shown.yaml", shown.stdout)), shown)
		asJSON := b.policyCommand(append(show, "--json")...)
		b.mentions(asJSON.stdout, `"pids":7`)
		b.gives(b.policyCommand("show", "--policy", b.write(b.dir+"/shown.json", asJSON.stdout)), shown)
	})
}

func TestPolicyCheckAgreesWithARun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for _, dir := range []string{b.work, b.work + "/kept", b.outside, b.home + "/shared"} {
			b.script(dir+"/f", "#!/bin/sh\n")
		}
		b.must(os.Symlink(b.outside, b.work+"/link"))
		b.use(`filesystem_policy: {read_only: ["${workdir}/kept", "~/shared"]}`)
		for _, c := range []struct{ path, target, read, write string }{
			{"f", b.work + "/f", "allow", "allow"},
			{"kept/f", b.work + "/kept/f", "allow", "deny"},
			{"../home/shared/f", b.home + "/shared/f", "allow", "deny"},
			{"link/f", b.outside + "/f", "deny", "deny"},
			{"link/../outside/f", b.outside + "/f", "deny", "deny"},
			{"new", b.work + "/new", "", "allow"},
			{"link/new", b.outside + "/new", "", "deny"},
			{"/dev/null", "/dev/null", "", "allow"},
		} {
			for _, try := range [][3]string{{"--read", "cat %s", c.read}, {"--exec", "./%s", c.read}, {"--write", "true >>%s", c.write}} {
				if try[2] == "" {
					continue
				}
				a := b.policyCheck(slices.Concat([]string{"--policy", "strict", try[0], c.path}, b.flags)...)
				r := b.sh(try[1], c.path)
				if a.Decision != try[2] || a.Target != c.target {
					b.Errorf("%s %s: %+v", try[0], c.path, a)
				} else if a.Decision == "allow" {
					r.clean()
				} else if len(r.Violations) != 1 || r.Violations[0].Reason != a.Reason || r.Violations[0].Fix != a.Fix {
					b.Errorf("%s %s: check says %+v, and a run %s", try[0], c.path, a, r)
				}
			}
		}
		b.mentions(b.policyCommand("check", "--read", "link/f").stdout, "deny "+b.outside+"/f\n", "read_only")
	})
}

// SANDBOXD_CORPUS names a directory of other people's policies, which are not
// ours to distribute. Its SOURCES.tsv has a header line, then each file's name
// in the first column and a verdict in the sixth.
func TestPolicyValidateAcceptsTheCorpus(t *testing.T) {
	t.Parallel()
	dir := os.Getenv("SANDBOXD_CORPUS")
	if dir == "" {
		t.Skip("missing: SANDBOXD_CORPUS")
	}
	eachUser(t, func(b *box) {
		valid, rows := 0, strings.Split(strings.TrimSpace(b.read(dir+"/SOURCES.tsv")), "\n")[1:]
		for _, row := range rows {
			columns := strings.Split(row, "\t")
			out := b.policyCommand("validate", b.write(filepath.Join(b.work, columns[0]), b.read(filepath.Join(dir, columns[0]))))
			if out.status == 0 {
				valid++
				continue
			}
			for line := range strings.Lines(out.stderr) {
				expected := strings.Contains(line, "unfilled placeholder") ||
					strings.HasPrefix(line, "sandboxd: warning:") || columns[5] == "template"
				if !expected || out.status != 1 {
					b.Errorf("%s: exit %d: %s", columns[0], out.status, line)
				}
			}
		}
		b.Logf("%d of %d files are valid", valid, len(rows))
	})
}
