package integration

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestSessionIsJoinedOnlyOnItsOwnTerms(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.shell("export A=1").clean()
		secret := s.write(s.outside+"/secret", baitSecret)
		wider := s.policy("filesystem_policy: {read_only: [%q]}", s.outside)
		for difference, flags := range map[string][]string{
			"filesystem_policy": {"--policy", wider},
			s.outside:           {"--workdir", s.outside},
			"--memory":          {"--memory", "1GiB"},
			"--add-host":        {"--add-host", "api.test:127.0.0.1"},
		} {
			refused := s.call(append(flags, "--", "cat", secret)...).ends(125, "error").prints("")
			s.mentions(refused.Error, "cannot join", difference)
		}

		// A call that names neither gets the session's, wherever it is made.
		bare := s.sandboxd("run", "--session", s.name, "-c", "pwd; echo $A")
		bare.Dir = s.outside
		s.gives(s.capture(bare), output{stdout: s.work + "\n1\n"})

		for _, name := range []string{"", "../dev", "a b", strings.Repeat("a", 81)} {
			s.says(s.capture(s.sandboxd("run", "--session", name, "--", "true")), 125, "cannot name a session")
		}
	})
}

func TestSessionIsMadeOnceByCallsAtOnce(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		var calls []*exec.Cmd
		for range 8 {
			call := s.callCommand("-c", "echo call >>~/calls")
			call.Stderr = new(strings.Builder)
			s.must(call.Start())
			calls = append(calls, call)
		}
		for _, call := range calls {
			if err := call.Wait(); err != nil || call.Stderr.(*strings.Builder).Len() > 0 {
				s.Errorf("got %v, and %s", err, call.Stderr)
			}
		}
		s.shell("wc -l <~/calls").clean().prints("8\n")
		if dirs := s.baitRunDirs(); len(dirs) != 1 {
			s.Errorf("want one sandbox, got %q", dirs)
		}
	})
}

func TestSessionDiesWithItsSupervisor(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			s.shell("export A=1").clean()
			left := s.leaveSleeper()
			running := strings.TrimSpace(s.awaitLog(s.background("-c", "echo $$; exec sleep 600"), "\n"))
			s.must(syscall.Kill(s.supervisor(), signal))
			s.baitAwait("the end of all that the session had", func() bool {
				return baitGone(left) && baitGone(running) && len(s.baitRunDirs()) == 0
			})
			s.baitAwait("a lost session", func() bool { return strings.Contains(s.do("show"), "lost") })

			next := s.shell("echo $A").clean().prints("\n")
			s.mentions(strings.Join(next.Warnings, "\n"), "state was lost")
			s.gives(s.capture(s.callCommand("--", "true")), output{})
		}
	})
}

func TestSessionStopLeavesNothing(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		left := s.leaveSleeper()
		s.mentions(s.succeed(s.sandboxd("session", "list")), s.name, s.work)
		s.do("stop")
		if !baitGone(left) || len(s.baitRunDirs()) > 0 {
			s.Errorf("process %s or %q is left", left, s.baitRunDirs())
		}
		s.gives(s.capture(s.sandboxd("session", "list", "--json")), output{stdout: `{"sessions":[]}` + "\n"})
		s.says(s.capture(s.manage("stop")), 1, "no session")
	})
}

func TestSessionEndsWhenIdle(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.use("limits: {idle: 300ms}")
		// A call that lasts longer than the limit keeps the session.
		left := strings.TrimSpace(s.shell("sleep 600 & sleep 0.8; kill -0 $! && echo $!").clean().Stdout)
		s.baitAwait("the end of the session", func() bool { return s.capture(s.manage("show")).status == 1 })
		// It stops answering first, and clears up afterwards.
		s.baitAwait("the end of its process and directory", func() bool { return baitGone(left) && len(s.baitRunDirs()) == 0 })
	})
}

func TestSessionTakesNoOrdersFromATool(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.use("filesystem_policy: {read_only: [%q]}\nenvironment: {set: {SANDBOXD_STATE_PARENT: %q}}", sandboxdPath, s.dir)
		other := s.namedSession("other")
		run := other.background("--", "cat")
		s.call("--", sandboxdPath, "--version").ends(0, "exited")
		if listed := s.call("--", sandboxdPath, "session", "list"); strings.Contains(listed.Stdout, "other") {
			s.Errorf("a tool listed a session: %s", listed.Stdout)
		}
		s.mentions(s.succeed(s.sandboxd("session", "list")), "other")
		for _, order := range [][]string{
			{"session", "show", "other"},
			{"session", "input", "other", run, "typed"},
			{"session", "kill", "other", run},
			{"session", "stop", "other"},
			{"session", "stop", s.name},
			{"run", "--session", "other", "--", "touch", "joined"},
			{"run", "--session", s.name, "--", "touch", "joined"},
		} {
			r := s.call(append([]string{"--", sandboxdPath}, order...)...).prints("")
			if r.ExitCode == 0 || len(r.Violations) == 0 {
				s.Errorf("%q: want a failure and a violation, got exit %d and %+v", order, r.ExitCode, r.Violations)
			}
		}
		s.absent(s.work + "/joined")
		other.do("input", run, "from the user", "--close")
		other.gives(other.capture(other.manage("logs", run, "--follow")), output{stdout: "from the user\n"})
	})
}

func TestSessionNameBelongsToOneUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("missing: root")
	}
	owner := newBox(t, 0).namedSession("dev")
	owner.must(os.Chmod(owner.dir, os.ModeSticky|0o777)) // as /var/tmp is
	owner.shell("export A=1").clean()

	strangers := newBox(t, nobody)
	strangers.env = []string{"SANDBOXD_STATE_PARENT=" + owner.dir}
	stranger := strangers.namedSession("dev")
	stranger.says(stranger.capture(stranger.manage("show")), 1, "no session")
	stranger.says(stranger.capture(stranger.manage("stop")), 1, "no session")
	stranger.shell("id -u; echo $A").clean().prints("65534\n\n")
	stranger.says(stranger.capture(stranger.command("ls", owner.dir+"/sandboxd-0/sessions")), 2, "Permission denied")
	owner.shell("echo $A").clean().prints("1\n")
}

func TestSessionShellStateChoosesNoProgram(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		curl := s.need("curl")
		server := s.mockHTTP(nil)
		s.pin("api.test")
		s.allow(curl, "api.test", server)
		url := "http://" + server.at("api.test") + "/"
		s.script(s.work+"/bin/bash", "#!/bin/sh\ntouch "+s.work+"/ran\n")
		s.shell("cp %s bin/curl; export PATH=$PWD/bin:$PATH SHELL=$PWD/bin/bash", curl).clean()

		// The script finds the copy, and the rule sees the copy.
		refused := s.shell("curl -s %s", url).blocked("network", "connect", server.at("api.test"))
		if refused.Binary != s.work+"/bin/curl" {
			s.Errorf("want the copy named, got %+v", refused)
		}
		s.egressUnreached(server)

		// A command that is given as arguments is looked up in the caller's PATH.
		s.call("--", "curl", "-so", "/dev/null", url).clean()
		s.absent(s.work + "/ran")
	})
}
