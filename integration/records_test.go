package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

type record map[string]any

// records parses JSON Lines, and asserts their types. It leaves out activity,
// whose place among the others depends on how long the run took.
func (b *box) records(text string, types ...string) (all []record) {
	b.Helper()
	var got []string
	for line := range strings.Lines(text) {
		var r record
		b.must(json.Unmarshal([]byte(line), &r))
		if r["type"] != "activity" {
			all = append(all, r)
			got = append(got, fmt.Sprint(r["type"]))
		}
	}
	if !slices.Equal(got, types) {
		b.Fatalf("want records %v, got %s", types, text)
	}
	return all
}

func (b *box) hasFields(object any, names string) {
	b.Helper()
	fields, _ := object.(map[string]any)
	for name := range strings.FieldsSeq(names) {
		if fields[name] == nil {
			b.Errorf("no %s among %v", name, slices.Sorted(maps.Keys(fields)))
		}
	}
}

const (
	recordHeader = "v type time run_id seq "
	runEndFields = "exit_code reason usage violation_count repeats records_complete "
	resultFields = runEndFields + "run_id policy_sha256 enforcement warnings stdout stderr stdout_truncated stderr_truncated violations changes change_count undo_complete"
)

func TestRecordsHaveTheirFields(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.home + "/run.jsonl"
		b.write(b.outside+"/s", "secret")
		const script = "exec 2>/dev/null; for i in 1 2 3; do cat ../outside/s; done; mkdir ../outside/d; exit 5"
		b.gives(b.capture(b.runCommand("--records", file, "--run-id", "call 7", "-c", script)), output{status: 5})
		all := b.records(b.read(file), "run_start", "violation", "violation", "run_end")
		for i, line := range slices.Collect(strings.Lines(b.read(file))) {
			var r record
			b.must(json.Unmarshal([]byte(line), &r))
			if _, err := time.Parse(time.RFC3339, fmt.Sprint(r["time"])); err != nil || r["v"] != 1.0 || r["run_id"] != "call 7" || r["seq"] != float64(i+1) {
				b.Errorf("header of %v", r)
			}
		}
		start, end := all[0], all[3]
		b.hasFields(map[string]any(start), recordHeader+"argv workdir policy policy_sha256 warnings enforcement")
		b.hasFields(start["enforcement"], "files syscalls network signals")
		b.hasFields(start["policy"], "version filesystem_policy")
		b.hasFields(map[string]any(all[1]), recordHeader+"decision kind operation target binary pid policies reason fix")
		b.hasFields(end["usage"], "wall_ms cpu_ms peak_memory_bytes")
		b.gives(output{stdout: fmt.Sprintln(start["workdir"], start["argv"], end["exit_code"], end["reason"], end["violation_count"], end["repeats"], end["records_complete"])},
			output{stdout: b.work + " [/bin/sh -c " + script + "] 5 exited 2 map[" + fmt.Sprint(all[1]["seq"]) + ":3] true\n"})

		// A second run appends, and its result agrees with its records.
		out := b.capture(b.runCommand("--json", "--records", file, "-c", script))
		b.hasFields(map[string]any(b.records(out.stdout, "run_end")[0]), resultFields)
		r := b.parse(out)
		again := b.records(b.read(file), slices.Repeat([]string{"run_start", "violation", "violation", "run_end"}, 2)...)[4]
		if r.RunID == "" || again["run_id"] != r.RunID || again["policy_sha256"] != r.PolicySHA256 || r.Violations[0].Count != 3 || r.Violations[1].Count != 1 {
			b.Errorf("the result %+v disagrees with %v", *r, again)
		}
	})
}

func TestRecordsPolicyHashFollowsThePolicy(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		first, second, other := b.run("true"), b.run("false"), b.run("--timeout", "1h", "true")
		if len(first.PolicySHA256) != 64 || first.PolicySHA256 != second.PolicySHA256 || first.PolicySHA256 == other.PolicySHA256 || first.RunID == second.RunID {
			b.Errorf("hashes %s %s %s, ids %s %s", first.PolicySHA256, second.PolicySHA256, other.PolicySHA256, first.RunID, second.RunID)
		}
	})
}

func TestRecordsArriveOnADescriptorWhileTheToolRuns(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		from, to, err := os.Pipe()
		b.must(err)
		defer from.Close()
		cmd := b.runCommand("--records", "/dev/fd/3", "-c", "echo forged >&3; mkdir ../outside/d; echo ready; cat")
		cmd.ExtraFiles = []*os.File{to}
		_, stdin, _ := b.baitStart(cmd)
		to.Close()
		lines := bufio.NewReader(from)
		for _, want := range []string{"run_start", "violation"} {
			line, _ := lines.ReadString('\n')
			for strings.Contains(line, `"type":"activity"`) {
				line, _ = lines.ReadString('\n')
			}
			b.records(line, want)
		}
		stdin.Close()
		rest, _ := io.ReadAll(lines)
		b.records(string(rest), "run_end")
		b.mentions(b.run("--records", "/dev/fd/3", "true").ends(125, "error").Error, "not open")
	})
}

func TestRecordsInTheWorkdirAreOutOfTheToolsReach(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		r := b.run("--records", "run.jsonl", "-c", "echo forged >>run.jsonl; rm -f run.jsonl; echo ok >beside; cat beside").prints("ok\n")
		r.blocked("file", "write", b.work+"/run.jsonl")
		b.records(b.read(b.work+"/run.jsonl"), "run_start", "violation", "violation", "run_end")
	})
}

func TestRecordsOfARunThatCannotStart(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		bad := b.policy("limits: {memory: lots}")
		for _, args := range [][]string{
			{"--json", "--run-id", "id", "--policy", bad, "true"},
			{"--run-id", "id", "--bogus", "--json", "true"},
			{"--run-id", "id", "--bogus", "--json=true", "true"},
			{"--bogus", "--run-id", "id", "--json", "true"},
			{"--json", "--run-id", "id", "--records", b.work + "/absent/r", "true"},
			{"--json", "--run-id", "id", "--timeout"},
		} {
			out := b.capture(b.runCommand(args...))
			if r := b.parse(out).ends(125, "error"); r.Error == "" || r.RunID != "id" {
				b.Errorf("%q gives run_id %q and %s", args, r.RunID, r)
			}
			b.hasFields(map[string]any(b.records(out.stdout, "run_end")[0]), resultFields)
		}
		// This --json is the tool's.
		for _, args := range [][]string{{"--bogus", "--", "echo", "--json"}, {"--bogus=1", "echo", "--json"}} {
			if out := b.capture(b.runCommand(args...)); out.status != 125 || out.stdout != "" {
				b.Errorf("%q gives %+v", args, out)
			}
		}
		b.mentions(b.capture(b.runCommand("--records", "r", "--policy", bad, "true")).stderr, bad+":2:")
		b.mentions(fmt.Sprint(b.records(b.read(b.work+"/r"), "run_end")[0]["error"]), bad+":2:")
	})
}

func TestRecordsSummary(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		const script = "echo out; echo err >&2; mkdir ../outside/d 2>/dev/null"
		b.gives(b.capture(b.runCommand("-c", "echo out; echo err >&2")), output{"out\n", "err\n", 0})
		b.gives(b.capture(b.runCommand("--quiet", "-c", script)), output{"out\n", "err\n", 1})
		b.mentions(b.capture(b.runCommand("-c", script)).stderr, "err\nsandboxd: blocked create "+b.outside+"/d by ", "read_write: ["+b.outside+"/d]")

		many := b.capture(b.runCommand("-c", "cd ../outside; mkdir $(seq 100) 2>/dev/null")).stderr
		if b.mentions(many, "100 violations"); strings.Count(many, "\n") > 40 {
			b.Errorf("the summary is long:\n%s", many)
		}
		// A harness that asks for quiet must still learn why nothing ran.
		b.mentions(b.capture(b.runCommand("--quiet", "no-such-command")).stderr, "not found")
	})
}

func TestRecordsKeepHostileNamesAsText(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		other := b.write(b.outside+"/other", "secret")
		for _, name := range []string{"a\nsandboxd: forged", "\x1b[2J\r\u202e\u009b", `"}, {"a": [`, "a], read_write: [.", "a #b", "*", "${workdir}", "a\xffb", "tail "} {
			file := b.write(b.outside+"/"+name, "text")
			stderr := b.capture(b.runCommand("-c", "cat 2>/dev/null \"$F\"", "--env", "F="+file)).stderr
			if strings.ContainsAny(stderr, "\x1b\r\u202e\u009b") || strings.Contains(stderr, "\nsandboxd:") || !strings.HasPrefix(stderr, "sandboxd: blocked") {
				b.Errorf("the summary of %q is %q", name, stderr)
			}
			v := b.run("cat", file).blocked("file", "read", strings.ToValidUTF8(file, "\ufffd"))
			if v.Fix == "" {
				continue // a policy cannot spell every name
			}
			r := b.run("--policy", b.write(b.dir+"/fix.yaml", v.Fix), "cat", file, other)
			if r.Stdout != "text" || len(r.Violations) != 1 {
				b.Errorf("the fix for %q should grant it alone:\n%s\n%s", name, v.Fix, r)
			}
		}
	})
}

func TestRecordsOnViolationKill(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("on_violation: kill")
		b.sh("cat absent; echo fine").clean().prints("fine\n")
		secret := b.write(b.outside+"/s", "secret")
		for _, attempt := range []string{"cat " + secret, "true <" + secret, "mkdir ../outside/d", probePath + " read-own-memory"} {
			r := b.sh("echo before; %s; echo after; touch after", attempt).ends(126, "policy_violation").prints("before\n")
			if b.absent(b.work + "/after"); len(r.Violations) != 1 {
				b.Errorf("want one violation, got %s", r)
			}
		}
		b.use("watch: writes")
		b.mentions(b.run("true").ends(125, "error").Error, "watch")
	})
}

func TestRecordsHoldNoSecret(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.env = []string{"PASSED=hush-1", "HELD=hush-2", "FLAG=hush-3"}
		b.use("environment: {pass: [PASSED], set: {SET: hush-4}}")
		b.write(b.outside+"/s", "hush-5")
		b.flags = append(b.flags, "--env", "FLAG", "--env", "GIVEN=hush-6")
		const script = "cat ../outside/s; env | grep -c hus[h]"
		all := b.capture(b.runCommand("--json", "--records", b.home+"/r", "-c", script))
		b.parse(all).prints("4\n").blocked("file", "read", b.outside+"/s")
		if text := all.stdout + b.read(b.home+"/r") + b.capture(b.runCommand("-c", script)).stderr; strings.Contains(text, "hush-") {
			b.Errorf("a secret is in %s", text)
		}
	})
}
