package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/harness/session/idle"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

// session is a sandbox that lasts between requests.
type session struct {
	id         string
	policyName string
	created    time.Time
	// spec has the policy, workdir and task that the session started with.
	spec     launcher.Spec
	sections sections
	sandbox  *launcher.Sandbox
	room     *descriptors.Lasting
	idle     *idle.Timer
	// close returns once nothing of the session is left, whoever called it first.
	close func() error
}

// sessions are those that are open.
type sessions struct {
	max int

	mu   sync.Mutex
	byID map[string]*session
	// counted also covers those that are being opened or closed.
	counted int
}

func newSessions(limit int) *sessions { return &sessions{max: limit, byID: map[string]*session{}} }

// open makes a session from a Spec that has its policy and workdir.
func (all *sessions) open(policyName string, spec launcher.Spec) (*session, error) {
	described, err := sectionsOf(spec.Policy)
	if err != nil {
		return nil, err
	}
	s := &session{id: randomID(), policyName: policyName, created: time.Now(), spec: spec, sections: described}
	s.room, err = all.reserve()
	if err != nil {
		return nil, err
	}
	s.sandbox, err = launcher.Open(launcher.Config{
		Name:         s.id,
		Agent:        spec.Agent,
		Policy:       spec.Policy,
		Workdir:      spec.Workdir,
		FixedWorkdir: spec.FixedWorkdir,
		Hosts:        spec.Hosts,
		Rates:        spec.Rates,
		Records:      spec.Records,
		CgroupParent: spec.CgroupParent,
		NoFallback:   spec.NoFallback,
	})
	if err != nil {
		all.release(s)
		return nil, invalidPolicy.because("the session could not start: %v", err)
	}
	s.close = sync.OnceValue(func() error {
		defer all.release(s)
		return s.sandbox.Close()
	})
	all.mu.Lock()
	defer all.mu.Unlock()
	s.idle = idle.NewTimer(spec.Policy.Limits.IdleLimit(), func() {
		_ = s.close() // a later sandbox sweeps up what is left
	})
	all.byID[s.id] = s
	return s, nil
}

func (all *sessions) reserve() (*descriptors.Lasting, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.counted >= all.max {
		return nil, busy.because("the server has its most sessions, %d; stop one, or raise --max-sessions", all.max)
	}
	room := descriptors.ReserveLasting()
	if room == nil {
		return nil, outOfDescriptors(fmt.Sprintf("more than %d sessions", all.counted))
	}
	all.counted++
	return room, nil
}

func outOfDescriptors(what string) error {
	return busy.because("a limit of %d file descriptors has no room for %s; end some, or raise the server's `ulimit -Hn`", descriptors.Limit(), what)
}

func (all *sessions) release(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, s.id)
	all.counted--
	s.room.Release()
}

func noSession(id string) error {
	return notFound.because("there is no session %.128q; its state is lost if it was stopped, was idle for limits.idle, or the server has restarted", id)
}

func (all *sessions) find(id string) (*session, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byID[id]
	if s == nil {
		return nil, noSession(id)
	}
	return s, nil
}

// enter is find, and keeps the session from counting as idle until leave.
func (all *sessions) enter(id string) (*session, error) {
	s, err := all.find(id)
	if err != nil {
		return nil, err
	}
	if !s.idle.Begin() {
		return nil, noSession(id)
	}
	return s, nil
}

func (s *session) leave() { s.idle.End() }

func (s *session) stop() error {
	s.idle.Stop()
	return s.close()
}

// list returns them oldest first.
func (all *sessions) list() []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.SortedFunc(maps.Values(all.byID), func(a, b *session) int { return a.created.Compare(b.created) })
}

func (all *sessions) count() int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.byID)
}

func (all *sessions) stopAll() {
	// Removing a sandbox's files takes descriptors, so not all go at once.
	const atOnce = 16
	turns := make(chan struct{}, atOnce)
	var stopping sync.WaitGroup
	for _, s := range all.list() {
		turns <- struct{}{}
		stopping.Go(func() {
			_ = s.stop() // a later sandbox sweeps up what is left
			<-turns
		})
	}
	stopping.Wait()
}

// sections is a policy by its top-level keys.
type sections map[string]json.RawMessage

func sectionsOf(policy *policies.Policy) (sections, error) {
	text, err := policy.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var described sections
	err = json.Unmarshal(text, &described)
	return described, err
}

// differences names the keys whose values are not the same in both.
func (ours sections) differences(theirs sections) string {
	either := maps.Clone(ours)
	maps.Copy(either, theirs)
	maps.DeleteFunc(either, func(key string, _ json.RawMessage) bool { return bytes.Equal(ours[key], theirs[key]) })
	return strings.Join(slices.Sorted(maps.Keys(either)), ", ")
}
