package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// servedSession is a session of a box's server.
type servedSession struct {
	*served
	id, path string
}

func (s *served) openSession(policy string) *servedSession {
	s.box.Helper()
	var opened struct{ ID string }
	s.box.must(json.Unmarshal([]byte(s.expect("POST /v1/sessions", fmt.Sprintf(`{"policy": %q}`, policy), http.StatusOK)), &opened))
	return &servedSession{served: s, id: opened.ID, path: "/v1/sessions/" + opened.ID}
}

func (s *servedSession) request(script string, members ...string) string {
	return "{" + strings.Join(append(members, fmt.Sprintf(`"session": %q, "command": %q`, s.id, script)), ", ") + "}"
}

func (s *servedSession) do(script string, members ...string) *result {
	s.box.Helper()
	return s.result(s.expect("POST /v1/runs", s.request(script, members...), http.StatusOK))
}

// background starts a command, and returns the path of its routes.
func (s *servedSession) background(id, script string, members ...string) string {
	s.box.Helper()
	s.expect("POST /v1/runs", s.request(script, append(members, `"background": true`, fmt.Sprintf(`"run_id": %q`, id))...), http.StatusAccepted, id)
	return s.path + "/runs/" + id
}

// awaitOutput reads a command's output, a part at a time, until it holds text.
func (s *served) awaitOutput(command, text string) string {
	s.box.Helper()
	for seen := ""; ; {
		var part struct {
			Data       string
			Exact      []byte `json:"data_base64"`
			NextOffset int    `json:"next_offset"`
		}
		body := s.expect(fmt.Sprintf("GET %s/output?offset=%d&wait=50s", command, len(seen)), "", http.StatusOK)
		s.box.must(json.Unmarshal([]byte(body), &part))
		if part.Exact != nil {
			part.Data = string(part.Exact)
		}
		seen += part.Data
		if part.Data == "" || part.NextOffset != len(seen) {
			s.box.Fatalf("want %q, got %q and then %s", text, seen, body)
		}
		if strings.Contains(seen, text) {
			return seen
		}
	}
}

// awaitPID takes a command whose first line is a process id.
func (s *served) awaitPID(command string) string {
	return strings.TrimSpace(s.awaitOutput(command, "\n"))
}

func servedProcessExists(pid string) bool {
	_, err := os.Stat("/proc/" + pid)
	return err == nil
}

func TestServeSessionKeepsItsState(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		log := b.outside + "/records"
		server := b.serve("--records", log)
		s := server.openSession("agent")
		other := server.openSession("agent")
		s.do("mkdir a b && cd a && export WHO=world && echo kept >$HOME/note").clean()
		s.do("echo $WHO $PWD; cat ~/note").clean().prints("world " + b.work + "/a\nkept\n")
		other.do("echo $WHO $PWD; ls ~/note 2>&-").prints(b.work + "\n")
		s.expect("GET "+s.path, "", http.StatusOK, `"cwd":"`+b.work+`/a"`, `"policy":"agent"`)
		s.expect("GET /v1/sessions", "", http.StatusOK, s.id, other.id)
		s.expect("GET /v1/health", "", http.StatusOK, `"sessions":2`)
		s.do("pwd; touch ../beside", `"cwd": "b"`).clean().prints(b.work + "/b\n")
		s.result(s.expect("POST /v1/runs", `{"policy": "agent", "command": "pwd; touch ../beside", "cwd": "b"}`, http.StatusOK)).clean().prints(b.work + "/b\n")
		s.do("touch x", fmt.Sprintf(`"cwd": %q`, b.outside)).blocked("file", "create", b.outside+"/x")

		pid := strings.TrimSpace(s.do("sleep 600 & echo $!", `"run_id": "left"`).Stdout)
		s.do("sleep 600", `"timeout": "50ms"`).ends(124, "timeout")
		s.do("sleep 0.1; kill -0 " + pid).clean()
		other.do("kill -TERM " + pid + " 2>&- || echo refused").prints("refused\n")
		s.expect("GET "+s.path+"/runs", "", http.StatusOK, `"left"`, `"state":"background"`)
		b.mentions(b.read(log), `"session":"`+s.id+`"`)

		s.expect("DELETE "+s.path, "", http.StatusOK)
		if servedProcessExists(pid) {
			b.Error("a process outlived its session")
		}
		s.expect("POST /v1/runs", s.request("true"), http.StatusNotFound, "state is lost")
		other.do("true").clean()
	})
}

func TestServeSessionDrivesBackgroundCommands(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		// One slot, which no background command may hold.
		s := b.serve("--max-runs", "1").openSession("agent")
		cat := s.background("cat", "cat; exit 3")
		shell := s.background("shell", "while read -r _; do stty size; done", `"tty": {"rows": 30, "columns": 100}`)
		sleeper := s.background("sleeper", `trap 'echo caught' USR1; echo $$; while :; do sleep 600 & wait; done`)
		s.do("test -t 0 && stty size", `"tty": true`).prints("24 80\r\n")

		s.expect("POST "+cat+"/input", `{"data_base64": "/wDD"}`, http.StatusOK)
		s.awaitOutput(cat, "\xff\x00")
		s.expect("GET "+cat+"/output?offset=2", "", http.StatusOK, `"data":""`, `"next_offset":2`)
		s.expect("POST "+cat+"/resize", `{"rows": 1, "columns": 1}`, http.StatusConflict, "no terminal")
		s.expect("POST "+cat+"/input", `{"data_base64": "qQ==", "close": true}`, http.StatusOK)
		s.expect("GET "+cat+"?wait=50s", "", http.StatusOK, `"exit_code":3`, `"result":{`)
		s.expect("GET "+cat+"/output?offset=2", "", http.StatusOK, `"data":"é"`)
		s.expect("POST "+cat+"/input", `{"data": "late"}`, http.StatusConflict)

		s.expect("POST "+shell+"/input", `{"data": "\n"}`, http.StatusOK)
		s.awaitOutput(shell, "30 100")
		s.expect("POST "+shell+"/resize", `{"rows": 50, "columns": 132}`, http.StatusOK)
		s.expect("POST "+shell+"/input", `{"data": "\n"}`, http.StatusOK)
		s.awaitOutput(shell, "50 132")
		s.expect("DELETE /v1/runs/shell", "", http.StatusAccepted)
		s.expect("GET "+shell+"?wait=50s", "", http.StatusOK, `"exit_code":137`)

		pid := s.awaitPID(sleeper)
		s.expect("POST /v1/runs", shellRequest("agent", "true", `"run_id": "sleeper"`), http.StatusConflict)
		s.expect("POST "+sleeper+"/signal", `{"signal": "usr1"}`, http.StatusOK)
		s.awaitOutput(sleeper, "caught")
		s.expect("DELETE "+sleeper, "", http.StatusOK, `"state":"ended"`)
		if servedProcessExists(pid) {
			b.Error("a process outlived its command")
		}
		s.do("true", `"run_id": "sleeper"`).clean()
	})
}

func TestServeSessionMentionsBackgroundViolations(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		log := b.outside + "/records"
		s := b.serve("--records", log).openSession("agent")
		next := func() string { return s.expect("POST /v1/runs", s.request("true"), http.StatusOK) }

		running := s.background("running", "echo >../outside/first; echo tried; sleep 600")
		s.awaitOutput(running, "tried")
		// One that ends in the background must not take them to a result that nobody reads.
		s.expect("GET "+s.background("brief", "true")+"?wait=50s", "", http.StatusOK, `"exit_code":0`)
		b.mentions(next(), `"background_violations":[`, `"run_id":"running"`, b.outside+"/first")
		if again := next(); strings.Contains(again, "background_violations") {
			b.Errorf("want it mentioned once, got %s", again)
		}

		s.do("mkfifo go done; { read <go; echo >../outside/late; echo >done; } 2>/dev/null &", `"run_id": "left"`).clean()
		late := s.expect("POST /v1/runs", s.request("echo >go; read <done"), http.StatusOK)
		b.mentions(late+next(), `"run_id":"left"`, b.outside+"/late")
		b.wantAbsent(b.outside + "/first")
		b.wantAbsent(b.outside + "/late")

		s.expect("DELETE "+s.path, "", http.StatusOK)
		b.mentions(b.succeed(b.sandboxd("report", log)), "7 runs, 2 violations", "by what it left running: 1 violation")
	})
}

func TestServeSessionStreamsAndCancels(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	s := b.serve().openSession("agent")
	member := fmt.Sprintf(`"session": %q`, s.id)
	next, _ := s.stream("agent", untilReleased, member)
	s.expect("DELETE /v1/runs/"+next("stdout").RunID, "", http.StatusAccepted)
	s.result(string(next("result").Result)).ends(137, "signaled")

	next, drop := s.stream("agent", untilReleased, member)
	pid := strings.TrimSpace(next("stdout").Data)
	b.must(drop())
	b.baitAwait("the command's end", func() bool { return !servedProcessExists(pid) })

	// A process that was left running must not write to the stream that has ended.
	secret := b.write(b.outside+"/secret", "secret")
	next, _ = s.stream("agent", "("+untilReleased+"; cat "+secret+"; echo over) &", member, `"run_id": "late"`)
	b.mentions(string(next("result").Result), `"left_running":true`)
	s.release()
	s.awaitOutput(s.path+"/runs/late", "over")
	s.expect("POST /v1/runs", s.request("true"), http.StatusOK, `"background_violations"`, secret)
}

func TestServeSessionTransfersFilesUnderItsPolicy(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		server := b.serve()
		server.define("small", "presets: [strict]\nlimits: {file_size: 1MiB}")
		s := server.openSession("small")
		files := s.path + "/files?path="
		for _, content := range []string{strings.Repeat("\xff\x00é", 100_000), ""} {
			s.expect("PUT "+files+"new/dir/file", content, http.StatusOK, fmt.Sprintf(`"bytes":%d`, len(content)))
			response, err := s.send("GET "+files+"new/dir/file", "")
			b.must(err)
			got, err := io.ReadAll(response.Body)
			response.Body.Close()
			b.must(err)
			if string(got) != content || b.read(b.work+"/new/dir/file") != content || response.Header.Get("Content-Type") != "application/octet-stream" {
				b.Errorf("sent %d bytes, got %d back with %v", len(content), len(got), response.Header)
			}
		}
		secret := b.write(b.outside+"/secret", "secret")
		b.must(os.Symlink(secret, b.work+"/link"))
		for _, path := range []string{secret, "link", "../outside/secret"} {
			s.expect("GET "+files+path, "", http.StatusForbidden, `"violation":{`, `"target":"`+secret)
			s.expect("PUT "+files+path, "changed", http.StatusForbidden, `"violation":{`)
		}
		s.expect("PUT "+files+s.policies+"/agent.yaml", "changed", http.StatusForbidden, `"violation":{`)
		s.expect("GET "+files+"missing", "", http.StatusNotFound)
		s.expect("GET "+files+"new", "", http.StatusBadRequest, "directory")
		s.do("mkfifo fifo").clean()
		s.expect("GET "+files+"fifo", "", http.StatusBadRequest, "regular")
		s.expect("GET "+files, "", http.StatusBadRequest)
		s.expect("GET "+files+"a%00b", "", http.StatusBadRequest)

		kept := b.write(b.work+"/kept", "old")
		s.expect("PUT "+files+"kept", strings.Repeat("x", 1<<20+1), http.StatusRequestEntityTooLarge)
		conn, err := net.Dial("unix", s.socket)
		b.must(err)
		defer conn.Close()
		fmt.Fprintf(conn, "PUT %skept HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nhalf", files)
		b.must(conn.(*net.UnixConn).CloseWrite())
		answer, _ := io.ReadAll(conn)
		b.mentions(string(answer), "did not arrive whole")
		if b.read(kept) != "old" || b.read(secret) != "secret" {
			b.Error("a refused upload changed a file")
		}
	})
}

func TestServeSessionKeepsTheServersGuards(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		server := b.serve("--max-sessions", "2")
		server.define("brief", "limits: {timeout: 200ms}")
		s := server.openSession("agent")
		b.mkdir(b.work + "/sub")
		s.do("true", `"policy": "agent.yaml"`, `"workdir": "sub/.."`).clean()
		s.expect("POST /v1/runs", s.request("true", `"policy": "brief"`), http.StatusConflict, "differs in limits")
		s.expect("POST /v1/runs", s.request("true", `"workdir": "sub"`), http.StatusConflict, b.work+"/sub")
		s.expect("POST /v1/runs", s.request("true", `"env": {"LD_PRELOAD": "x"}`), http.StatusForbidden)
		s.expect("POST /v1/sessions", `{"policy": "agent", "workdir": "../outside"}`, http.StatusForbidden)
		for _, members := range []string{`"argv": ["true"]`, `"tty": 1`, `"tty": {"rows": 1}`, `"tty": {"rows": 1, "cols": 1}`, `"background": true, "stream": true`} {
			s.expect("POST /v1/runs", s.request("true", members), http.StatusBadRequest)
		}
		s.expect("POST /v1/runs", shellRequest("agent", "true", `"background": true`), http.StatusBadRequest, "need a session")
		s.do("true", `"run_id": "r"`)
		for _, query := range []string{"offset=-1", "wait=1h", "ofset=1", "offset=1&offset=2"} {
			s.expect("GET "+s.path+"/runs/r/output?"+query, "", http.StatusBadRequest)
		}
		s.expect("POST "+s.path+"/runs/r/signal", `{"signal": "LOUD"}`, http.StatusBadRequest)
		s.expect("GET "+s.path+"/runs/none", "", http.StatusNotFound)

		s.do("rm api.sock").blocked("file", "delete", s.socket)
		s.do("echo >>conf/policies/agent.yaml").blocked("file", "write", s.policies+"/agent.yaml")
		server.define("agent", "limits: {output: 1MiB}")
		s.expect("POST /v1/runs", s.request("true", `"policy": "agent"`), http.StatusConflict, "has changed")

		server.openSession("brief").do("sleep 600", `"timeout": "1h"`).ends(124, "timeout")
		s.expect("POST /v1/sessions", `{"policy": "agent"}`, http.StatusTooManyRequests, "--max-sessions")
		s.expect("DELETE "+s.path, "", http.StatusOK)
		server.openSession("agent")
	})
}

func TestServeSessionEndsWhenIdleAndWithTheServer(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	server := b.serve()
	server.define("brief", "limits: {idle: 100ms}")
	brief := server.openSession("brief")
	s := server.openSession("agent")
	b.baitAwait("the idle session's end", func() bool { return !strings.Contains(s.expect("GET /v1/sessions", "", http.StatusOK), brief.id) })
	s.expect("GET "+brief.path, "", http.StatusNotFound, "limits.idle")

	pid := s.awaitPID(s.background("sleeper", "echo $$; sleep 600"))
	next, _ := s.stream("agent", untilReleased, fmt.Sprintf(`"session": %q`, s.id))
	next("stdout")
	b.must(s.cmd.Process.Signal(syscall.SIGTERM))
	s.awaitHealth("draining")
	s.expect("POST /v1/sessions", `{"policy": "agent"}`, http.StatusServiceUnavailable)
	s.release()
	s.result(string(next("result").Result)).clean()
	_, err := s.wait()
	b.must(err)
	if servedProcessExists(pid) {
		b.Error("a process outlived the server")
	}
}

func TestServeSessionsKeepToTheDescriptorLimit(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	b.limitDescriptors(512)
	s := b.serve("--max-runs", "2", "--max-queue", "1").openSession("agent")
	untilRefused := func(route, body string) {
		for range 20 {
			if answer := s.expect(route, body, 0); strings.Contains(answer, `"busy"`) {
				b.mentions(answer, "ulimit -Hn")
				return
			}
		}
		b.Fatalf("%s was never refused", route)
	}
	first := s.background("first", "sleep 600")
	untilRefused("POST /v1/runs", s.request("sleep 600", `"background": true`))
	untilRefused("POST /v1/sessions", `{"policy": "agent"}`)
	r := s.do("sleep 600 & echo $!")
	b.mentions(strings.Join(r.Warnings, "\n"), "was killed")
	if servedProcessExists(strings.TrimSpace(r.Stdout)) {
		b.Error("a process runs without room for it")
	}
	s.sh("agent", "true").clean()
	s.expect("DELETE "+first, "", http.StatusOK)
	b.baitAwait("room for a session", func() bool { return strings.Contains(s.expect("POST /v1/sessions", `{"policy": "agent"}`, 0), `"id"`) })
}

// holdings counts the server's descriptors, threads and children.
func (s *served) holdings() (descriptors, threads, children int) {
	dir := "/proc/" + strconv.Itoa(s.cmd.Process.Pid)
	open, err := os.ReadDir(dir + "/fd")
	s.box.must(err)
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		pids, _ := os.ReadFile(list) // its thread may have ended
		children += len(strings.Fields(string(pids)))
	}
	return len(open), len(lists), children
}

func TestServeSessionsStayFlatAndLeaveNothing(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	server := b.serve()
	use := func(s *servedSession, rounds int) {
		for range rounds {
			for _, body := range []string{s.request("echo"), s.request("echo", `"tty": true`), s.request("cat", `"background": true`, `"stdin": "x"`)} {
				response, err := s.send("POST /v1/runs", body)
				b.must(err)
				answer, _ := io.ReadAll(response.Body)
				response.Body.Close()
				b.mentions(string(answer), `"run_id"`)
			}
		}
		b.baitAwait("the commands' end", func() bool { return strings.Contains(s.expect("GET "+s.path, "", http.StatusOK), `"running":0`) })
	}
	stateFiles := func() []string {
		names, _ := filepath.Glob(b.dir + "/sandboxd*/*/*")
		return names
	}
	first := server.openSession("agent")
	use(first, 1)
	server.expect("DELETE "+first.path, "", http.StatusOK)
	descriptorsBefore, _, _ := server.holdings()
	filesBefore := stateFiles()

	s := server.openSession("agent")
	use(s, 5)
	descriptorsEarly, threadsEarly, _ := server.holdings()
	if len(stateFiles()) <= len(filesBefore) {
		b.Fatal("the session's directory is not where the test looks")
	}
	const rounds = 40
	use(s, rounds)
	b.baitAwait("the descriptors to be as before", func() bool {
		descriptors, _, _ := server.holdings()
		return descriptors <= descriptorsEarly
	})
	// The runtime keeps a few spare threads. A leak would add one in every round.
	if _, threads, _ := server.holdings(); threads >= threadsEarly+rounds/2 {
		b.Errorf("%d threads have become %d", threadsEarly, threads)
	}
	server.expect("DELETE "+s.path, "", http.StatusOK)
	b.baitAwait("nothing to be left", func() bool {
		descriptors, _, children := server.holdings()
		return descriptors <= descriptorsBefore && children == 0 && len(stateFiles()) <= len(filesBefore)
	})
}

func TestServeSessionExample(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	s := b.serve()
	example, err := filepath.Abs("../examples/serve/session.py")
	b.must(err)
	b.gives(b.capture(b.command(b.need("python3"), "-B", example, s.socket, "agent")), output{stdout: "hello\nworld\n"})
	s.expect("GET /v1/sessions", "", http.StatusOK, `"sessions":[]`)
}
