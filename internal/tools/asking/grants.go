// Package asking puts what no rule grants to a person, and keeps what people have
// granted to a session.
//
// The tool chooses what is asked, so only what a fix would offer ever is. Answers come
// from the approvals store, which no tool can reach.
package asking

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/internal/tools/rates"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// maxGrants bounds those that one session holds at once.
	maxGrants = 256
	// watchInterval is how late a revocation can reach a command that is already running.
	watchInterval = 100 * time.Millisecond
)

// Grant is what one approval adds to a sandbox.
type Grant struct {
	*policies.Addition
	Files []fsrules.Extra
	// Commands need no further approval.
	Commands []Command
	// Widens says what it allows, as "policy diff" would.
	Widens string
}

// Command is a command line that an approved plan names.
type Command struct {
	Text   string
	Binary string // what its first word resolved to
}

// is takes no prefix for the whole: "make; rm -r ." starts as "make" does.
func (c Command) is(binary string, words []string) bool {
	isShell := slices.Contains(strings.Fields(argv.Shells), filepath.Base(binary))
	if isShell && len(words) == 3 && words[1] == "-c" {
		return strings.TrimSpace(words[2]) == c.Text
	}
	return binary == c.Binary && len(words) > 0 && slices.Equal(words[1:], strings.Fields(c.Text)[1:])
}

// Grants is what people have granted to one session, which may have several sandboxes.
// It is safe for concurrent use.
type Grants struct {
	// ID tells this session from any other of the same name.
	ID string
	// Rates is here since the session's sandboxes share that too.
	Rates rates.Meter

	mu        sync.Mutex
	held      []held
	answers   string // the store's, when the tickets were last read
	followers map[*follower]bool
	stop      context.CancelFunc // nil while nothing is watched
	closed    bool
}

type held struct {
	ticket *approvals.Ticket
	grant  *Grant // nil for an action of the tool policy's, which the ticket alone covers
}

type follower struct{ apply func([]*Grant) }

// NewGrants returns an empty set. Close it when the session ends.
func NewGrants() *Grants { return &Grants{ID: rand.Text()} }

// Follow has apply called with the grants, now if there are any and after each change,
// until stop. Calls come one at a time, and none after stop has returned.
func (g *Grants) Follow(apply func([]*Grant)) (stop func()) {
	f := &follower{apply}
	g.Refresh()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.followers == nil {
		g.followers = map[*follower]bool{}
	}
	g.followers[f] = true
	if all := g.list(); len(all) > 0 {
		apply(all)
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.followers, f)
	}
}

func (g *Grants) list() (all []*Grant) {
	for _, h := range g.held {
		if h.grant != nil {
			all = append(all, h.grant)
		}
	}
	return all
}

func (g *Grants) announce() {
	all := g.list()
	for f := range g.followers {
		f.apply(all)
	}
}

// Hold takes over an approved ticket, and has put the grant in force when it returns.
// That lasts until the approval expires or is revoked.
func (g *Grants) Hold(ticket *approvals.Ticket, grant *Grant) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return errors.Join(errors.New("the session has ended"), ticket.Close())
	case len(g.held) >= maxGrants:
		return errors.Join(fmt.Errorf("the session already holds %d approvals", maxGrants), ticket.Close())
	}
	g.held = append(g.held, held{ticket, grant})
	g.answers = "" // it may have been revoked already
	if grant != nil {
		g.announce()
	}
	if g.stop == nil {
		var watching context.Context
		watching, g.stop = context.WithCancel(context.Background())
		go g.watch(watching)
	}
	return nil
}

func (g *Grants) watch(ctx context.Context) {
	ticks := time.Tick(watchInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			g.Refresh()
		}
	}
}

// Refresh ends the grants that have expired or been revoked.
func (g *Grants) Refresh() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.held) == 0 {
		return
	}
	answers := g.held[0].ticket.Answers()
	unchanged := answers == g.answers
	g.answers = answers
	before := len(g.list())
	g.held = slices.DeleteFunc(g.held, func(h held) bool {
		until := h.ticket.Until
		if unchanged && (until.IsZero() || time.Now().Before(until)) || h.ticket.StillHolds() {
			return false
		}
		_ = h.ticket.Close() // it has ended, so what is left of it allows nothing
		return true
	})
	if len(g.list()) < before {
		g.announce()
	}
	if len(g.held) == 0 {
		g.stopWatching()
	}
}

func (g *Grants) stopWatching() {
	if g.stop != nil {
		g.stop()
		g.stop = nil
	}
}

// Approver returns who approved a plan that names a command, or "".
func (g *Grants) Approver(binary string, words []string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, h := range g.held {
		if h.grant != nil && slices.ContainsFunc(h.grant.Commands, func(c Command) bool { return c.is(binary, words) }) {
			return h.ticket.By
		}
	}
	return ""
}

// Close ends every grant. The session's sandboxes must have closed.
func (g *Grants) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.stopWatching()
	for _, h := range g.held {
		_ = h.ticket.Close() // without its holder's lock, it counts for nothing
	}
	g.held = nil
}
