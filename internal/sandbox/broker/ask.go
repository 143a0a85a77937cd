package broker

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
)

// Under on_violation: ask, a call that a file rule refuses waits for a person. Once it is
// approved, it is judged again from the start. Nothing that was resolved before the wait
// is used after it, so a name that has come to mean another file gains nothing.

// maxQuestionsPerCall is enough for a rename, which has two names.
const maxQuestionsPerCall = 4

// approved is what a call has been granted so far.
type approved struct {
	questions int
	once      []fsrules.Extra
}

// dispatchOrAsk is dispatch, but may leave a refused call waiting. The caller has the turn.
func (a *Attached) dispatchOrAsk(c *syscalls.Call, rule *syscalls.Rule, soFar approved) trap.Reply {
	r := a.dispatch(c, rule)
	refusals := c.Files.Refusals()
	// A link that fails with EXDEV is no dead end: the program goes on to copy.
	isStopped := r.Proceeds() || r.Errno == unix.EACCES
	if len(refusals) == 0 || !isStopped || soFar.questions >= maxQuestionsPerCall || !c.StillWaits() {
		for _, v := range refusals {
			c.Report(v)
		}
		return r
	}

	c.Release() // all is resolved again afterwards
	if err := c.MakeRoomToWait(); err != nil {
		return trap.Result(err)
	}
	first := refusals[0]
	first.By = c.Caller().Process
	waiter := a.command.Asker.Ask(first)
	if waiter == nil {
		for _, v := range refusals {
			c.Report(v)
		}
		return r
	}
	return c.FinishLater(true, func() trap.Reply { return a.awaitAnswer(c, rule, waiter, soFar) })
}

func (a *Attached) awaitAnswer(c *syscalls.Call, rule *syscalls.Rule, waiter *asking.Waiter, soFar approved) trap.Reply {
	if err := c.WaitFor(waiter.Done()); err != nil {
		waiter.Leave()
		return trap.Result(err)
	}
	answer := waiter.Answer()
	if answer.Refusal != "" {
		return trap.Result(unix.EACCES)
	}
	soFar.questions++
	if answer.Once != nil {
		soFar.once = append(soFar.once, answer.Once.Files...)
	}
	a.answerAgain(&syscalls.Call{Call: c.Afresh()}, rule, soFar)
	return trap.Answered()
}

func (a *Attached) answerAgain(c *syscalls.Call, rule *syscalls.Rule, soFar approved) {
	c.Files = a.files.Handle(&c.Call)
	c.Process = a.process.Handle(&c.Files)
	b := a.broker
	b.turn.Lock()
	defer b.turn.Unlock()
	if a.detached {
		return
	}
	// No other call is being answered, so none sees these rules.
	lasting := b.files.Rules
	defer func() { b.files.Rules = lasting }()
	if wider, err := lasting.Widened(soFar.once); err == nil {
		b.files.Rules = wider
	}
	if r := a.dispatchOrAsk(c, rule, soFar); !r.IsAnswered() {
		c.Finish(r)
	}
}
