package mcp

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/harness/session/idle"
	"github.com/sandboxd/sandboxd/launcher"
)

// session keeps the shell's sandbox, from its first use until the client leaves
// or has made no call for limits.idle.
type session struct {
	config launcher.Config
	log    func(string)

	mu      sync.Mutex
	current *jobs       // nil while no sandbox is open
	timer   *idle.Timer // nil before the first call
	lost    bool        // the sandbox was closed, and the model has yet to be told
}

func newSession(spec launcher.Spec, log func(string)) *session {
	return &session{log: log, config: launcher.Config{
		Name:         spec.Session,
		Tool:         shellName,
		Policy:       spec.Policy,
		Workdir:      spec.Workdir,
		Env:          spec.Env,
		Hosts:        spec.Hosts,
		Records:      spec.Records,
		Reload:       spec.Reload,
		Grants:       spec.Grants,
		CgroupParent: spec.CgroupParent,
		FixedWorkdir: spec.FixedWorkdir,
		NoFallback:   spec.NoFallback,
	}}
}

func (s *session) idleLimit() time.Duration { return s.config.Policy.Limits.IdleLimit() }

// hold keeps the sandbox open for the length of a call.
func (s *session) hold() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.timer == nil || !s.timer.Begin() {
		s.lose()
		s.startTimer()
	}
	return s.timer.End
}

func (s *session) startTimer() {
	var timer *idle.Timer
	timer = idle.NewTimer(s.idleLimit(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.timer == timer { // or a call has seen to it, and may have opened the next sandbox
			s.lose()
		}
	})
	s.timer = timer
}

func (s *session) lose() {
	if s.current != nil {
		s.closeSandbox()
		s.lost = true
	}
}

// open returns the sandbox's jobs, having opened it if need be. After a loss it
// fails once: a command meant for another directory could do harm in this one.
func (s *session) open() (*jobs, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost {
		s.lost = false
		return nil, errors.New(s.loss() + ". The next command starts afresh, in the working directory")
	}
	if s.current != nil {
		return s.current, nil
	}
	sandbox, err := launcher.Open(s.config)
	if err != nil {
		return nil, err
	}
	s.current = newJobs(sandbox)
	return s.current, nil
}

func (s *session) loss() string {
	return fmt.Sprintf("the shell's state was lost, as no call came for %s (limits.idle): its processes, directory, variables, HOME and TMPDIR are gone", s.idleLimit())
}

// sandbox returns nil if none is open.
func (s *session) sandbox() *launcher.Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return s.current.sandbox
}

// isPrivate reports whether a resolved path is among the open sandbox's own directories.
func (s *session) isPrivate(path string) bool {
	sandbox := s.sandbox()
	return sandbox != nil && paths.Within(path, fsrules.Resolve(filepath.Dir(sandbox.Home())))
}

// news returns what has happened outside any call, for the next result.
func (s *session) news() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.lost:
		return "sandboxd: " + s.loss() + "."
	case s.current != nil:
		return s.current.takeViolations()
	}
	return ""
}

func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.closeSandbox()
	}
}

func (s *session) closeSandbox() {
	err := s.current.sandbox.Close()
	if err != nil {
		s.log("warning: could not clear up: " + err.Error())
	}
	s.current = nil
}
