package integration

import (
	"encoding/json"
	"strings"
	"testing"
)

func (b *box) log(args ...string) string {
	b.Helper()
	return b.succeed(b.sandboxd(append([]string{"log"}, args...)...))
}

func (b *box) lacks(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			b.Errorf("want no %q in\n%s", part, text)
		}
	}
}

func TestLogTellsWhatEachRunDid(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.says(b.capture(b.sandboxd("log")), 0, "no such runs")
		s := b.newPlainSite()
		b.use("network_policies: {a: {binaries: [{path: %s}], endpoints: [{host: a.test, port: %s, %s}]}}", b.need("curl"), s.port, readOnlyREST)
		secret := b.write(b.outside+"/secret", "x")
		b.write(b.work+"/old", "old")
		b.write(b.work+"/gone", "gone")
		b.run("--run-id", "first", "--agent", "builder", "--task", "tidy", "-c",
			"mv old new; rm gone; curl -s "+s.url+"/x; true --token hush; cat "+secret+" "+secret).ends(1, "exited")
		b.run("--run-id", "second", "-c", "touch $(seq 30)").clean()

		all := b.log()
		second, first, _ := strings.Cut(all, "run first\n")
		b.mentions(second, "run second\n", "exit 0", "$ /bin/sh -c 'touch $(seq 30)'", "created    1\n", "and 20 more", "sandboxd log second")
		b.mentions(first, "builder <", "tidy", "exit 1", "renamed    old -> new", "deleted    gone", "connected  "+s.at("a.test"), "refused    read "+secret, "2 times")
		b.lacks(all, "hush", "requested")
		b.mentions(b.log("firs"), "requested  GET "+s.at("a.test")+"/x  (200)", "/mv old new")
		b.mentions(b.log("second"), "created    9\n")
		b.lacks(b.log("-n", "1"), "run first")

		var listed struct {
			Runs []struct {
				RunID   string `json:"run_id"`
				Changes []struct{ Path, Change string }
			}
		}
		b.must(json.Unmarshal([]byte(b.log("--json", "--workdir", b.work)), &listed))
		if len(listed.Runs) != 2 || len(listed.Runs[0].Changes) != 30 || listed.Runs[1].Changes[0].Path != b.work+"/gone" {
			b.Errorf("got %+v", listed)
		}
		for _, args := range [][]string{{""}, {"-n", "0"}, {"--session", ""}} {
			b.says(b.capture(b.sandboxd(append([]string{"log"}, args...)...)), 125)
		}
		b.says(b.capture(b.sandboxd("log", "absent")), 1, "no such run")
		b.says(b.capture(b.sandboxd("log", "first", "--session", "other")), 1, "no such run")
	})
}

func TestLogKeepsAToolsTextAsText(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		const forged = "\x1b[2J\nrun forged"
		b.run("--run-id", "only", "--task", forged, "--agent", forged, "--", "touch", forged).clean()
		for _, text := range []string{b.log(), b.log("only")} {
			b.mentions(text, `created    \x1b[2J\nrun forged`)
			b.lacks(text, "\x1b", "\nrun forged")
		}
	})
}

func TestLogMarksWhatWasUndoneOrNotSaved(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.run("--run-id", "made", "touch", "a", "b").clean()
		b.succeed(b.sandboxd("undo", "made", "--", "a"))
		b.mentions(b.log(), "Undo of made", "deleted    a\n", "run made (1 of 2 changes undone by ", "created    a  (undone)", "created    b\n")
		b.succeed(b.sandboxd("undo", "made", "--", "b"))
		b.mentions(b.log("made"), "run made (undone by ")
		b.succeed(b.sandboxd("undo"))
		b.mentions(b.log("made"), "1 of 2 changes undone")

		b.write(b.work+"/lost", "work")
		b.use("undo: false")
		b.run("rm", "lost").clean()
		b.mentions(b.log("-n", "1"), "deleted    lost  (not saved: ", "Not all that it changed can be undone")
	})
}

func TestLogHasCallsThatNeverRan(t *testing.T) {
	eachUser(t, func(b *box) {
		j := newToolJudge(b, "claude")
		j.ask("Read", atFile(b.outside+"/secret"))
		b.mentions(b.log(), "claude <", "refused    read "+b.outside+"/secret")
		b.use("tools: {nothing: {argv: [/bin/true]}}")
		b.says(b.capture(b.sandboxd(append([]string{"call", "--policy", "strict", "--args", `{"extra": 1}`, "nothing"}, b.flags...)...)), 126)
		b.mentions(b.log("-n", "1"), "exit 126", "refused    call nothing")
	})
}

func TestLogOfASession(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.run("--run-id", "alone", "true").clean()
		s.call("--", "mkfifo", "go").clean()
		left := s.shell("{ read x <go; touch late; } &").clean().RunID
		s.mentions(s.log(left), "still running")
		s.shell("echo >go").clean()
		s.do("logs", left, "--follow")
		s.baitAwait("the late program", func() bool { return strings.Contains(s.log(left), "/touch late") })
		s.mentions(s.log("--session", s.name), "run "+left, "created    late")
		s.lacks(s.log("--session", s.name), "run alone")
	})
}

func TestTrailHasEachChangedFile(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.dir + "/records"
		b.write(b.work+"/kept", "old")
		b.run("--records", file, "-c", "echo new >kept; touch made brief; rm brief").clean()
		made := b.did(file, "created", b.work+"/made")
		if made.Kind != "file" || made.Binary != b.egressResolve(b.need("touch")) || b.did(file, "modified", b.work+"/kept").Count != 1 || b.did(file, "created", b.work+"/brief").Count != 0 {
			b.Errorf("got %+v", b.trailRecords(file, "activity"))
		}
		b.mentions(b.succeed(b.sandboxd("report", file)), "Changed files", b.work+"/made")

		b.run("--records", file, "--dry-run", "touch", "imagined").clean()
		b.lacks(b.succeed(b.sandboxd("report", file)), b.work+"/imagined")
		b.mentions(b.log("-n", "1"), "(dry run)", "created    imagined")
	})
}
