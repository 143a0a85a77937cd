package integration

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

// namedSession is a session of the command line. Its first call starts it.
type namedSession struct {
	*box
	name string
}

func (b *box) namedSession(name string) *namedSession {
	b.Cleanup(func() { b.capture(b.sandboxd("session", "stop", name)) })
	return &namedSession{box: b, name: name}
}

func eachNamedSession(t *testing.T, test func(s *namedSession)) {
	t.Parallel()
	// Some boxes share a state directory, so each needs a name of its own.
	eachUser(t, func(b *box) { test(b.namedSession("dev-" + path.Base(b.dir))) })
}

// callCommand prepares `sandboxd run --session` under strict and the box's policies.
func (s *namedSession) callCommand(args ...string) *exec.Cmd {
	return s.runCommand(append([]string{"--session", s.name}, args...)...)
}

type callResult struct {
	*result
	Session     string `json:"session"`
	LeftRunning bool   `json:"left_running"`
	Meanwhile   []struct {
		violation
		RunID string `json:"run_id"`
	} `json:"background_violations"`
}

func (s *namedSession) parseCall(out output) callResult {
	s.Helper()
	r := callResult{result: s.parse(out)}
	s.must(json.Unmarshal([]byte(out.stdout), &r))
	return r
}

func (s *namedSession) call(args ...string) callResult {
	s.Helper()
	return s.parseCall(s.capture(s.callCommand(append([]string{"--json"}, args...)...)))
}

func (s *namedSession) shell(format string, args ...any) callResult {
	s.Helper()
	return s.call("-c", fmt.Sprintf(format, args...))
}

// background returns the run id of a command that is left to run.
func (s *namedSession) background(args ...string) string {
	s.Helper()
	return strings.TrimSpace(s.succeed(s.callCommand(append([]string{"--background"}, args...)...)))
}

// manage prepares `sandboxd session VERB NAME ARG...`.
func (s *namedSession) manage(verb string, args ...string) *exec.Cmd {
	return s.sandboxd(slices.Concat([]string{"session", verb, s.name}, args)...)
}

func (s *namedSession) do(verb string, args ...string) string {
	s.Helper()
	return s.succeed(s.manage(verb, args...))
}

func (s *namedSession) resultOf(run string) callResult {
	s.Helper()
	return s.parseCall(s.capture(s.manage("wait", run, "--json")))
}

// awaitLog returns a command's output, once that holds the text.
func (s *namedSession) awaitLog(run, text string) string {
	s.Helper()
	for {
		part := s.logFrom(run, 0)
		if strings.Contains(part.Data, text) {
			return part.Data
		}
		if part.Ended {
			s.Fatalf("want %q, but the command ended after %.3000q", text, part.Data)
		}
		s.baitAwait(fmt.Sprintf("%q after %.3000q", text, part.Data), func() bool {
			next := s.logFrom(run, part.NextOffset)
			return next.Data != "" || next.Ended
		})
	}
}

type sessionLogPart struct {
	Data       string `json:"data"`
	Offset     int64  `json:"offset"`
	NextOffset int64  `json:"next_offset"`
	Ended      bool   `json:"ended"`
}

func (s *namedSession) logFrom(run string, offset int64) (part sessionLogPart) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.do("logs", run, "--json", "--offset", fmt.Sprint(offset))), &part))
	return part
}

func (s *namedSession) supervisor() int {
	s.Helper()
	var info struct {
		PID int `json:"pid"`
	}
	s.must(json.Unmarshal([]byte(s.do("show", "--json")), &info))
	if info.PID <= 1 {
		s.Fatal("the session has no supervisor")
	}
	return info.PID
}

// leaveSleeper returns the id of a process that outlives its command.
func (s *namedSession) leaveSleeper() string {
	s.Helper()
	return strings.TrimSpace(s.shell("sleep 600 & echo $!").clean().Stdout)
}
