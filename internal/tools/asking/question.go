package asking

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/records"
)

// What a person is shown never changes, since the answer is bound to it. So a question
// first gathers the attempts of a burst. Those that come later wait for its answer: they
// share a refusal, and otherwise become the next question.
const (
	// A question is put once no attempt has joined it for quiet, or after longestGathering.
	quiet            = 150 * time.Millisecond
	longestGathering = time.Second
	maxItems         = 64
	// maxWaiters bounds the attempts that one question remembers. A call that a timer
	// keeps interrupting comes back as a new one each time.
	maxWaiters = 4096
	// afterglow is how long a lasting approval still answers requests that were judged
	// just before it was put in force. The broker's calls cannot be, as they take turns with that.
	afterglow = 100 * time.Millisecond
)

// question is one prompt. The desk's lock guards it.
type question struct {
	desk     *Desk
	first    *Asker
	likeness likeness
	items    []item
	lastItem time.Time
	sealed   bool

	waiters []*Waiter
	// members are the commands that wait, each of which gets the question's records.
	members  []*Asker
	pending  *records.Approval // nil until a person is asked
	withdraw context.CancelFunc

	ended   chan struct{}
	refusal string // by a person, or for want of one
	inForce bool   // it has been approved for more than one use
}

func (d *Desk) newQuestion(first *Asker, like likeness, after *question) *question {
	ctx, withdraw := context.WithCancel(context.Background())
	q := &question{desk: d, first: first, likeness: like, withdraw: withdraw, ended: make(chan struct{})}
	d.open = append(d.open, q)
	go q.run(ctx, after)
	return q
}

func (q *question) takesMore() bool { return !q.sealed && len(q.items) < maxItems }

func (q *question) covers(s subject) bool {
	isLive := len(q.members) > 0 || q.inForce
	return isLive && slices.ContainsFunc(q.items, func(it item) bool { return it.subject == s })
}

func (q *question) add(it item) {
	q.items = append(q.items, it)
	q.lastItem = time.Now()
}

func (q *question) join(w *Waiter) {
	if q.inForce {
		w.allow(nil)
		return
	}
	q.waiters = slices.DeleteFunc(q.waiters, func(old *Waiter) bool { return old.left && old.asker == w.asker && old.subject == w.subject })
	if len(q.waiters) >= maxWaiters {
		w.refuse(approvals.CouldNotAsk(fmt.Errorf("%d attempts already wait for this answer", maxWaiters)))
		return
	}
	q.waiters = append(q.waiters, w)
	if slices.Contains(q.members, w.asker) {
		return
	}
	q.members = append(q.members, w.asker)
	if q.pending != nil {
		w.asker.events(events.Approval{Approval: *q.pending})
	}
}

// part takes a command out of the question. It reports whether that withdraws it.
func (q *question) part(a *Asker) bool {
	if !slices.Contains(q.members, a) {
		return false
	}
	q.members = slices.DeleteFunc(q.members, func(member *Asker) bool { return member == a })
	if q.pending != nil {
		withdrawn := *q.pending
		withdrawn.Outcome = records.Withdrawn
		a.events(events.Approval{Approval: withdrawn})
	}
	q.waiters = slices.DeleteFunc(q.waiters, func(w *Waiter) bool {
		if w.asker == a {
			w.refuse(approvals.GivenUp)
		}
		return w.asker == a
	})
	if len(q.members) > 0 {
		return false
	}
	q.sealed = true
	q.withdraw()
	return true
}

func (q *question) run(ctx context.Context, after *question) {
	defer q.withdraw()
	inherited := q.gather(ctx, after)
	switch {
	case ctx.Err() != nil:
		q.settle(nil, nil, "")
	case inherited != "":
		q.settle(nil, nil, inherited)
	default:
		q.put(ctx)
	}
}

// gather seals the question. It returns the refusal of the one before it, if there is one.
func (q *question) gather(ctx context.Context, after *question) (refusal string) {
	if after != nil {
		select {
		case <-after.ended:
			refusal = after.refusal
		case <-ctx.Done():
		}
	}
	deadline := time.Now().Add(longestGathering)
	for {
		q.desk.mu.Lock()
		wait := min(time.Until(q.lastItem.Add(quiet)), time.Until(deadline))
		q.sealed = q.sealed || wait <= 0 || refusal != ""
		sealed := q.sealed
		q.desk.mu.Unlock()
		if sealed {
			return refusal
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (q *question) put(ctx context.Context) {
	var wanted grant.Grant
	for _, it := range q.items {
		wanted = wanted.Join(it.offer.Grant)
	}
	request := q.first.about()
	request.ID = approvals.NewID()
	g, err := q.desk.Prepare("approval "+request.ID, wanted)
	var outcome *approvals.Entry
	if err == nil {
		q.describe(&request, wanted, g)
		outcome, err = q.desk.Put(ctx, request, g, q.announce)
	}
	if err != nil {
		q.settle(nil, nil, approvals.CouldNotAsk(err))
		return
	}
	if outcome.For == approvals.ForGood {
		if err := q.desk.Keep(wanted); err != nil {
			q.first.events(events.Warning{Text: fmt.Sprintf("approval %s holds for this session only, as the policy's file could not be changed: %v", outcome.ID, err)})
		}
	}
	q.settle(outcome, g, outcome.WhyNot())
}

func (q *question) announce(e *approvals.Entry) {
	q.desk.mu.Lock()
	defer q.desk.mu.Unlock()
	q.pending = new(e.Record())
	for i, member := range q.members {
		member.events(events.Approval{Approval: *q.pending, IsNew: i == 0, Summary: e.Summary})
	}
}

// settle answers every attempt. outcome is nil if nobody was asked.
func (q *question) settle(outcome *approvals.Entry, g *Grant, refusal string) {
	d := q.desk
	d.mu.Lock()
	defer d.mu.Unlock()
	defer close(q.ended)
	var once *Grant
	if outcome != nil {
		for _, member := range q.members {
			member.events(events.Approval{Approval: outcome.FinalRecord()})
		}
		q.inForce = refusal == "" && outcome.State != approvals.Approved
		if !q.inForce {
			once = g
		}
	}
	if refusal != approvals.GivenUp {
		q.refusal = refusal
	}
	for _, w := range q.waiters {
		w.settle(once, refusal)
	}
	q.waiters = nil
	q.members = nil
	if _, isRequest := q.items[0].verdict.Attempt.(events.Request); !q.inForce || !isRequest {
		q.remove()
		return
	}
	time.AfterFunc(afterglow, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		q.remove()
	})
}

func (w *Waiter) settle(once *Grant, refusal string) {
	if refusal != "" {
		w.asker.refused[w.subject] = refusal
		w.refuse(refusal)
		return
	}
	if w.left && once != nil {
		w.asker.unclaimed[w.subject] = once
	}
	w.allow(once)
}

func (q *question) remove() {
	q.desk.open = slices.DeleteFunc(q.desk.open, func(other *question) bool { return other == q })
}
