package broker

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

// answer answers a call. It returns where to receive the next, or nil if the
// command has been closed.
func (a *Attached) answer(c *syscalls.Call) *syscalls.Call {
	c.Name = syscalls.Name(c.Arch, c.Number)
	c.Files = a.files.Handle(&c.Call)
	c.Process = a.process.Handle(&c.Files)
	rule := a.broker.rules.Find(c.Name, &c.Args)
	if rule != nil && rule.Quick != nil && a.answerQuickly(c, rule) {
		c.Reset()
		return c
	}
	c.Release()

	a.broker.turn.Lock()
	defer a.broker.turn.Unlock()
	if a.detached {
		return nil
	}
	r := a.dispatchOrAsk(c, rule, approved{})
	if !r.IsAnswered() {
		c.Finish(r)
	}
	return &syscalls.Call{} // a goroutine may still have c
}

// answerQuickly tries the row's quick handler, which shares the turn.
func (a *Attached) answerQuickly(c *syscalls.Call, rule *syscalls.Rule) bool {
	if !rule.Quick.Suits(c) {
		return false
	}
	a.broker.turn.RLock()
	defer a.broker.turn.RUnlock()
	if a.detached || a.command.Halted() || a.broker.files.HasDrafts() || !c.Process.MayKeepRunning() {
		return false
	}
	r, answered := rule.Quick.Handle(c)
	if answered && !r.IsAnswered() {
		c.Finish(r)
	}
	return answered
}

// dispatch does as the call's row in the table says.
func (a *Attached) dispatch(c *syscalls.Call, rule *syscalls.Rule) trap.Reply {
	if a.command.Halted() {
		return trap.Result(unix.EPERM)
	}
	if c.Name == "" {
		return c.Refuse("foreign_abi", fmt.Sprintf("arch %#x call %#x", c.Arch, c.Number), unix.ENOSYS,
			"32-bit and x32 system calls are refused: their numbers differ, so they would pass the filter unjudged.")
	}
	c.Sockets = a.sockets.Handle(&c.Process)
	c.IPC = a.broker.ipc.Handle(&c.Call)

	a.broker.files.SettleClosedDrafts()
	if !c.Process.RunsAllowedProgram() {
		return trap.Result(unix.EACCES)
	}
	switch {
	case rule == nil:
		return trap.Result(unix.ENOSYS)
	case rule.Action == syscalls.Trap:
		return rule.Handle(c)
	case rule.Liftable && slices.Contains(a.broker.sandbox.Policy.Syscalls.Allow, c.Name):
		return trap.Proceed() // Landlock keeps these calls within its domain
	}
	c.Report(refusal(c.Name, rule))
	return trap.Result(rule.Errno)
}

func refusal(name string, rule *syscalls.Rule) events.Verdict {
	attempt := events.Syscall{Name: name, Detail: name}
	if len(rule.When) > 0 {
		last := rule.When[len(rule.When)-1]
		attempt.Detail = fmt.Sprintf("%s(%#x)", name, last.Value)
	}
	v := events.Verdict{Attempt: attempt, Reason: fmt.Sprintf("This use of %s is refused: %s.", name, rule.Why)}
	if rule.Liftable {
		v.Lacks.Syscalls = grant.Syscalls{Allow: []string{name}}
	}
	return v
}
