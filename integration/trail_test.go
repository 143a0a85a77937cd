package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// trailRecord has the fields of run_start, activity and run_end that tell what a run did.
type trailRecord struct {
	Type, Kind, Operation, Target, Binary string
	User, Host, Agent, Task               string
	Argv                                  []string
	PID, Count, Status                    int
	Truncated                             bool  `json:"argv_truncated"`
	Sent                                  int64 `json:"bytes_sent"`
	Received                              int64 `json:"bytes_received"`
	Complete                              bool  `json:"activity_complete"`
}

func (b *box) trailRecords(file, recordType string) (all []trailRecord) {
	b.Helper()
	for line := range strings.Lines(b.read(file)) {
		var r trailRecord
		b.must(json.Unmarshal([]byte(line), &r))
		if r.Type == recordType {
			all = append(all, r)
		}
	}
	return all
}

// did adds up the activity records with an operation and a target.
func (b *box) did(file, operation, target string) (sum trailRecord) {
	b.Helper()
	for _, r := range b.trailRecords(file, "activity") {
		if r.Operation == operation && r.Target == target {
			r.Count += sum.Count
			r.Sent += sum.Sent
			r.Received += sum.Received
			sum = r
		}
	}
	return sum
}

func TestTrailHasEachProgram(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.dir + "/records"
		refused := b.write(b.outside+"/tool", "#!/bin/sh\n")
		b.must(os.Chmod(refused, 0o755))
		script := "for i in 1 2 3; do /bin/echo --token hush$$; done >/dev/null; /bin/true $(seq 5000); " + refused
		b.run("--records", file, "-c", script).blocked("exec", "exec", refused)
		shell := b.egressResolve("/bin/sh")
		echo := b.did(file, "exec", b.egressResolve("/bin/echo"))
		if echo.Count != 3 || echo.Binary != shell || echo.PID == 0 || !slices.Equal(echo.Argv, []string{"/bin/echo", "--token", "[redacted]"}) {
			b.Errorf("echo has %+v", echo)
		}
		if long := b.did(file, "exec", b.egressResolve("/bin/true")); !long.Truncated || long.Argv[255] != "255" {
			b.Errorf("the long line has %+v", long)
		}
		if b.did(file, "exec", shell).Count != 1 || b.did(file, "exec", refused).Count != 0 || !b.trailRecords(file, "run_end")[0].Complete {
			b.Errorf("got %s", b.read(file))
		}
	})
}

func TestTrailCountsTheBytesOfAConnection(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		const size = 3 << 20 // enough for the kernel to take over the copying
		server := b.mockHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Length", strconv.Itoa(size))
			_, _ = w.Write(make([]byte, size))
		}))
		b.pin("a.test", "b.test")
		b.use("network_policies: {a: {binaries: [{path: %s}], endpoints: [{host: a.test, port: %s}]}}", b.need("curl"), server.port)
		file := b.dir + "/records"
		const curl = "curl -s -o /dev/null -w '%{size_header} ' "
		r := b.run("--records", file, "-c", fmt.Sprintf("%[1]s -d hello %[2]s; %[1]s -d hello %[2]s; curl -s %[3]s", curl, server.at("a.test"), server.at("b.test")))
		r.blocked("network", "connect", server.at("b.test"))
		header, _ := strconv.Atoi(strings.Fields(r.Stdout)[0])
		got := b.did(file, "connect", server.at("a.test"))
		if got.Count != 2 || got.Received != int64(2*(size+header)) || got.Sent < 100 || got.Sent > 1000 || b.did(file, "connect", server.at("b.test")).Count != 0 {
			b.Errorf("got %+v", b.trailRecords(file, "activity"))
		}
	})
}

func TestTrailHasEachInspectedRequest(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hangs" {
				b.write(b.work+"/arrived", "")
				<-r.Context().Done()
			}
			w.WriteHeader(http.StatusTeapot)
		}))
		b.use("network_policies: {a: {binaries: [{path: %s}], endpoints: [{host: a.test, port: %s, %s}]}}", b.need("curl"), s.port, readOnlyREST)
		file := b.dir + "/records"
		script := fmt.Sprintf("curl -s '%[1]s/tea?q=[1-3]'; curl -s -d x %[1]s/tea; curl -s --http1.1 %[1]s/hangs & until [ -e arrived ]; do sleep 0.02; done; kill -9 $$", s.url)
		at := s.at("a.test")
		b.run("--records", file, "-c", script).blocked("http", "POST", at+"/tea")
		tea := b.did(file, "GET", at+"/tea")
		unanswered := b.did(file, "GET", at+"/hangs")
		connections := b.did(file, "connect", at)
		if tea.Count != 3 || tea.Status != http.StatusTeapot || unanswered.Count != 1 || unanswered.Status != 0 ||
			b.did(file, "POST", at+"/tea").Count != 0 || connections.Count != 3 || connections.Sent == 0 || connections.Received == 0 {
			b.Errorf("got %+v", b.trailRecords(file, "activity"))
		}
		b.mentions(b.succeed(b.sandboxd("report", "--since", "1h", "--by", "agent", file)), "Programs", "Connections", "418", at+"/tea")
		b.mentions(b.succeed(b.sandboxd("report", "--since", "2999-01-01", file)), "0 runs")
	})
}

func TestTrailSaysWho(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.dir + "/records"
		server := b.serve("--records", b.outside+"/served")
		server.sh("agent", "true").clean()
		server.expect("POST /v1/runs", shellRequest("agent", "true", `"agent": "asker"`), http.StatusOK)
		server.openSession("agent").do("true").clean()
		b.use("tools: {nothing: {argv: [/bin/true]}}")
		agents := b.trailRecords(b.outside+"/served", "run_start")
		for _, revision := range []string{"2026-07-28", "2025-11-25"} {
			client := b.mcpConnect(revision)
			client.works("nothing", "{}", "")
			agents = append(agents, b.trailRecords(client.log, "run_start")...)
		}
		b.env = append(b.env, "SANDBOXD_AGENT=variable")
		b.run("--records", file, "--task", "tidy up", "true").clean()
		b.run("--records", file, "--agent", "flag", "true").clean()
		starts := b.trailRecords(file, "run_start")
		var got []string
		for _, start := range append(agents, starts...) {
			got = append(got, start.Agent)
		}
		if want := []string{"agent", "asker", "agent", "test", "test", "variable", "flag"}; !slices.Equal(got, want) {
			b.Errorf("the agents are %q, want %q", got, want)
		}
		host, _ := os.Hostname()
		account, err := user.LookupId(strconv.Itoa(b.uid))
		b.must(err)
		if first := starts[0]; first.User != account.Username || first.Host != host || first.Task != "tidy up" {
			b.Errorf("got %+v", first)
		}
	})
}

func TestTrailNamesTheHarness(t *testing.T) {
	eachUser(t, func(b *box) {
		j := newToolJudge(b, "claude")
		b.Cleanup(j.endSession)
		line, _ := j.allows("Bash", toolInput{"command": "true"}).Output.UpdatedInput["command"].(string)
		b.succeed(b.command("bash", "-c", line))
		if got := b.trailRecords(j.recordsFile, "run_start"); len(got) != 1 || got[0].Agent != "claude" {
			b.Errorf("got %+v", got)
		}
	})
}
