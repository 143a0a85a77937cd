package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

func (s *server) openSession() (id string, err error) {
	answer, err := s.send(http.MethodPost, "/v1/sessions", `{"policy": "bench"}`)
	if err != nil {
		return "", err
	}
	var session struct{ ID string }
	err = json.Unmarshal(answer, &session)
	return session.ID, err
}

func (s *server) stopSession(id string) error {
	_, err := s.send(http.MethodDelete, "/v1/sessions/"+id, "")
	return err
}

func (s *server) trueIn(session string) func() error {
	return s.run(fmt.Sprintf(`"session": %q, "argv": ["true"]`, session))
}

// measureSession times one command of a session that is already open.
func measureSession(b *bench) error {
	return b.withServer(func(s *server) error {
		id, err := s.openSession()
		if err != nil {
			return err
		}
		program := trial{"`true` in a session of `serve`", timed(s.trueIn(id))}
		script := trial{"The same as a `command` for bash", timed(s.run(fmt.Sprintf(`"session": %q, "command": "true"`, id)))}
		err = s.againstBubblewrap(program, script)
		if err != nil {
			return err
		}
		err = s.compareProcessorTime(program, script)
		if err != nil {
			return err
		}
		return s.measureNamedSession()
	})
}

func (s *server) compareProcessorTime(trials ...trial) error {
	// bubblewrap does not wait for its sandbox's first process, whose time would go uncounted.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	bwrap := s.bubblewrap(s.work)
	withOrphans := func() (float64, error) {
		defer reapOrphans(s.pid)
		return processorTime(bwrap.seconds)()
	}
	for i, t := range trials {
		trials[i] = trial{t.measure + ", processor time", processorTime(t.ours)}
	}
	err := s.againstPeer("bubblewrap", bwrap, withOrphans, 7, trials...)
	return errors.Join(err, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0))
}

// reapOrphans collects our children that have ended, other than the server.
func reapOrphans(server int) {
	for _, pid := range processTree(os.Getpid()) {
		if pid != server {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // it need not be a child, or have ended
		}
	}
}

func (s *server) measureNamedSession() error {
	name := filepath.Base(s.root)
	// The first call starts the session, and is in the round that is left out.
	command := s.job(s.work, s.sandboxd, "run", "--quiet", "--policy", "strict", "--session", name, "--", "true")
	err := s.againstBubblewrap(trial{"`true` with `run --session`", command.seconds})
	stop := s.job(s.work, s.sandboxd, "session", "stop", name)
	// The session must go even if we were interrupted.
	stop.bench = s.uninterrupted()
	_, _, errStop := stop.run()
	return errors.Join(err, errStop)
}

// measureLasting shows what a server holds after many commands, and for many sessions.
func measureLasting(b *bench) error {
	commands := 10_000
	if b.quick {
		commands /= 5
	}
	err := b.withServer(func(s *server) error { return s.measureManyCommands(commands) })
	if err != nil {
		return err
	}
	return b.withServer(func(s *server) error { return s.measureIdleSessions(200) })
}

func (s *server) measureManyCommands(count int) error {
	before := s.holdings()
	id, err := s.openSession()
	if err != nil {
		return err
	}
	first := count / 10
	if _, err := medianOf(first, timed(s.trueIn(id))); err != nil {
		return err
	}
	early := s.holdings()
	if _, err := medianOf(count-first, timed(s.trueIn(id))); err != nil {
		return err
	}
	holdingsRow(fmt.Sprintf("One session after %d commands", count), s.holdings(), fmt.Sprintf("after %d", first), early).print()
	if err := s.stopSession(id); err != nil {
		return err
	}
	holdingsRow("The server once it is stopped", s.holdings(), "before", before).print()
	return nil
}

func (s *server) measureIdleSessions(count int) error {
	const pause = 10 * time.Second
	before := s.holdings()
	var ids []string
	for range count {
		id, err := s.openSession()
		if err != nil {
			return err
		}
		if err := s.trueIn(id)(); err != nil {
			return err
		}
		ids = append(ids, id)
	}
	early := s.holdings()
	busy := processorSeconds(s.pid)
	time.Sleep(pause)
	busy = processorSeconds(s.pid) - busy
	holdingsRow(fmt.Sprintf("%d sessions, idle for %v", count, pause), s.holdings(), "at first", early).print()
	row{measure: "Their processor time meanwhile", ours: fmt.Sprintf("%.0f ms", busy*1e3)}.print()
	for _, id := range ids {
		if err := s.stopSession(id); err != nil {
			return err
		}
	}
	holdingsRow("The server once they are stopped", s.holdings(), "before", before).print()
	return nil
}
