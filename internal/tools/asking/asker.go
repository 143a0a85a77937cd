package asking

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
)

const (
	// maxOpen bounds a sandbox's open questions.
	maxOpen = 16
	// maxAsked bounds the questions of one command, so that a tool cannot wear a person down.
	maxAsked = 256
)

// Asker asks for one command. A nil Asker asks nothing.
type Asker struct {
	desk   *Desk
	events events.Sink
	// about returns a request that says who asks, and not yet what for.
	about func() approvals.Request

	// refused has why each attempt was. Programs retry, and a person has said no once.
	refused map[subject]string
	// unclaimed are single approvals that came while their call was not waiting, as
	// when a signal had interrupted it.
	unclaimed map[subject]*Grant
	// written are the files that one write was approved for. Setting their mode and
	// times is part of that: touch, cp -p and install would otherwise ask again.
	written map[string]*Grant
	asked   int
	closed  bool
}

// For returns the asker of a command.
func (d *Desk) For(sink events.Sink, about func() approvals.Request) *Asker {
	return &Asker{desk: d, events: sink, about: about, refused: map[subject]string{}, unclaimed: map[subject]*Grant{}, written: map[string]*Grant{}}
}

// Answer is what came of asking.
type Answer struct {
	// Refusal is the violation's whole reason. It is empty if the attempt is approved.
	Refusal string
	// Once is for this attempt alone. It is nil if the grant has been put in force.
	Once *Grant
}

// Waiter is an attempt that waits for its answer.
type Waiter struct {
	asker   *Asker
	verdict events.Verdict
	subject subject
	left    bool

	done   chan struct{}
	answer Answer // set before done closes
}

// Done is closed once there is an answer, which is so when the command closes at the latest.
func (w *Waiter) Done() <-chan struct{} { return w.done }

// Answer waits for it.
func (w *Waiter) Answer() Answer {
	<-w.done
	return w.answer
}

// Leave says that the attempt has stopped waiting. The question stays, as it may come again.
func (w *Waiter) Leave() {
	w.asker.desk.mu.Lock()
	defer w.asker.desk.mu.Unlock()
	w.left = true
	if w.answer.Once != nil {
		w.asker.unclaimed[w.subject] = w.answer.Once
	}
}

// Ask puts a refused attempt to a person, and does not wait. It returns nil for one that
// nobody may be asked about, which the caller must record. Any other is recorded here,
// if it stays refused.
func (a *Asker) Ask(v events.Verdict) *Waiter {
	if a == nil || v.Lacks.Empty() {
		return nil
	}
	w := &Waiter{asker: a, verdict: v, subject: subjectOf(v), done: make(chan struct{})}
	if a.withLock(func() bool { return a.answerAsBefore(w) }) {
		return w
	}
	// This can look through a whole tree, so other calls do not wait for it.
	offer := a.desk.Advise(v)
	if offer.Grant.Empty() {
		return nil
	}
	a.withLock(func() bool {
		if !a.answerAsBefore(w) {
			a.add(w, item{w.subject, v, offer})
		}
		return true
	})
	return w
}

func (a *Asker) withLock(work func() bool) bool {
	a.desk.mu.Lock()
	defer a.desk.mu.Unlock()
	return work()
}

// answerAsBefore reports whether the attempt needs no new question.
func (a *Asker) answerAsBefore(w *Waiter) bool {
	file, _ := w.verdict.Attempt.(events.File)
	switch {
	case a.closed:
		w.refuse(approvals.GivenUp)
	case a.refused[w.subject] != "":
		w.refuse(a.refused[w.subject])
	case a.unclaimed[w.subject] != nil:
		w.allow(a.unclaimed[w.subject])
		delete(a.unclaimed, w.subject)
	case file.Op == fsrules.Metadata && a.written[file.Path] != nil:
		w.allow(a.written[file.Path])
	default:
		i := slices.IndexFunc(a.desk.open, func(q *question) bool { return q.covers(w.subject) })
		if i < 0 {
			return false
		}
		a.desk.open[i].join(w)
	}
	return true
}

// add puts the attempt in a question with others like it, or else in a new one.
func (a *Asker) add(w *Waiter, it item) {
	d := a.desk
	var last *question
	for _, q := range d.open {
		if q.likeness == it.subject.likeness {
			last = q
		}
	}
	switch {
	case last != nil && last.takesMore():
	case len(d.open) >= maxOpen:
		w.refuse(approvals.CouldNotAsk(fmt.Errorf("this sandbox already has %d questions open", maxOpen)))
		return
	case a.asked >= maxAsked:
		w.refuse(approvals.CouldNotAsk(errors.New("this command has asked too often; ask for a plan instead")))
		return
	default:
		a.asked++
		last = d.newQuestion(a, it.subject.likeness, last)
	}
	last.add(it)
	last.join(w)
}

func (w *Waiter) refuse(why string) {
	v := w.verdict
	v.Reason = strings.TrimSuffix(v.Reason, ".") + ". " + why
	w.asker.events(v)
	w.answer.Refusal = v.Reason
	close(w.done)
}

func (w *Waiter) allow(once *Grant) {
	w.answer.Once = once
	if file, isFile := w.verdict.Attempt.(events.File); isFile && file.Op != fsrules.Read && once != nil {
		w.asker.written[file.Path] = once
	}
	close(w.done)
}

// Close refuses what the command still waits for. Its processes have ended, or are about to.
func (a *Asker) Close() {
	if a == nil {
		return
	}
	var withdrawn []*question
	a.withLock(func() bool {
		a.closed = true
		for _, q := range a.desk.open {
			if q.part(a) {
				withdrawn = append(withdrawn, q)
			}
		}
		return true
	})
	// The store must not go on listing what nobody waits for.
	for _, q := range withdrawn {
		<-q.ended
	}
}
