package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/policies"
)

// maxShownCommand bounds the command line that goes with a question.
const maxShownCommand = 2000

// openDesk comes last in opening a sandbox, since grants that are held already take effect.
func (s *Sandbox) openDesk() {
	if !s.mayWiden() {
		return
	}
	s.desk = &asking.Desk{
		State: s.Plan.Host.State, Grants: s.grants, Patience: s.Plan.Policy.Approvals.Patience(), Hide: s.secrets.Hide,
		Advise: s.Plan.Question, Prepare: s.prepareOffer, Keep: s.amend,
	}
	if s.asks() {
		s.noteVersions()
	}
	s.stopFollowing = s.grants.Follow(s.followGrants)
}

// prepareOffer is prepareGrant for what advice has offered.
func (s *Sandbox) prepareOffer(name string, offer grant.Grant) (*asking.Grant, error) {
	offer.Presets = nil // only a file needs one, to keep its default grants
	text := offer.Fix()
	if text == "" {
		return nil, errors.New("no policy could grant it")
	}
	g, err := s.prepareGrant(policies.Source{Name: name, Text: []byte(text)})
	if err != nil {
		return nil, err
	}
	// Advice judged these very paths, and not what a link made since may lead to.
	for _, extra := range g.Files {
		if !offer.Files.Names(extra.Path()) {
			return nil, fmt.Errorf("a path now leads to %q, through a symlink", extra.Path())
		}
	}
	return g, nil
}

// prepareGrant works out what a source adds to the written policy. It leans on no other
// grant, as that may end first.
func (s *Sandbox) prepareGrant(source policies.Source) (*asking.Grant, error) {
	now := s.current.Load()
	before := now.written
	addition, err := before.Addition(source)
	if err != nil {
		return nil, err
	}
	files := s.filesInForce()
	// A tool may have written the npmrc or pip.conf that a preset has just read.
	if err := addition.Clients.Check(files.Exposes); err != nil {
		return nil, err
	}
	extras, err := files.Locate(addition)
	if err != nil {
		return nil, err
	}
	after, err := before.With(addition)
	if err != nil {
		return nil, err
	}
	_, errBeside := now.policy.With(addition)
	_, errRules := now.network.With(addition.Network)
	if err := cmp.Or(errBeside, errRules, s.checkCeilings(after)); err != nil {
		return nil, err
	}
	wider := policydiff.Between(source.Name, before, after, s.Plan.Host.Workdir).Wider
	return &asking.Grant{Addition: addition, Files: extras, Widens: policydiff.Outline(wider)}, nil
}

// openAsker has the command's refused attempts put to a person, if the policy says so.
func (p *Process) openAsker() {
	if s := p.sandbox; s.desk != nil && s.asks() {
		p.asker = s.desk.For(p.handle, func() approvals.Request {
			request := p.request()
			request.PolicyFile = s.amendableFile()
			return request
		})
	}
}

// request says who asks, and not yet what for.
func (p *Process) request() approvals.Request {
	s := p.sandbox
	written, _ := s.current.Load().describeWritten() // the first record has shown that it encodes
	return approvals.Request{
		Agent: cmp.Or(p.command.Agent, s.config.Agent, s.Plan.Policy.Agent()), Workdir: s.Plan.Host.Workdir, PolicySHA256: written.sha256,
		Task: s.secrets.Hide(p.task()), Session: s.config.Session, RunID: p.id,
		Command: fmt.Sprintf("%.*s", maxShownCommand, s.secrets.Hide(strings.Join(p.command.Argv, " "))),
	}
}
