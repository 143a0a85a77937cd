package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
)

// signalRelay makes a dedicated supervisor transparent to signals. In a program
// that has other work, it leaves signals alone.
type signalRelay struct {
	caught  chan os.Signal // nil unless dedicated
	ready   chan struct{}
	witness *spawn.Witness // set where we share a terminal's job with the tool

	hadTerminal  bool // we started in the foreground
	sawInterrupt bool
	passedEnd    bool             // the tool has had a signal that asks it to end
	resumed      time.Time        // when we were last stopped and continued
	retry        <-chan time.Time // when to resume a tool that stopped for want of the terminal
}

const (
	terminalRetry = 200 * time.Millisecond
	staleFor      = time.Second
)

func catchSignals(dedicated bool) *signalRelay {
	s := &signalRelay{ready: make(chan struct{})}
	if !dedicated {
		close(s.ready)
		return s
	}
	s.caught = make(chan os.Signal, 32)
	// Each signal costs a round trip to a runtime thread, so this overlaps with planning.
	go func() {
		defer close(s.ready)
		for _, sig := range [...]unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2,
			unix.SIGALRM, unix.SIGWINCH, unix.SIGPIPE, unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
			if !signal.Ignored(sig) {
				signal.Notify(s.caught, sig)
			}
		}
	}()
	return s
}

// until returns a context that ends when we are told to. Other signals are
// dropped until stop, as there is no tool to take them.
func (s *signalRelay) until(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for ctx.Err() == nil {
			select {
			case sig := <-s.caught:
				if asksToEnd(sig) {
					cancel()
				}
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		cancel()
		reader.Wait()
	}
}

func asksToEnd(sig os.Signal) bool {
	return sig == unix.SIGTERM || sig == unix.SIGINT || sig == unix.SIGHUP || sig == unix.SIGQUIT
}

// prepare reports whether the tool should share our process group, which it
// must to use our terminal.
func (s *signalRelay) prepare() (share bool, err error) {
	self, err := proc.ReadStat(os.Getpid())
	if err != nil {
		return false, fmt.Errorf("sandboxd needs /proc: %w", err)
	}
	share = self.Terminal != 0
	if s.caught == nil {
		return share, nil
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return false, fmt.Errorf("become a subreaper: %w", err)
	}
	if share {
		s.hadTerminal = foreground() == unix.Getpgrp()
		s.witness, err = spawn.StartWitness()
	}
	return share, err
}

// pass hands a signal to the tool, unless it went to the job and the tool has it.
func (s *signalRelay) pass(tree proc.Tree, tool int, sig unix.Signal) {
	s.passedEnd = s.passedEnd || asksToEnd(sig)
	switch {
	case sig == unix.SIGPIPE: // about a write of our own
	case s.wentToJob(sig):
		s.sawInterrupt = s.sawInterrupt || sig == unix.SIGINT
		s.dropRepeats(sig)
		// Run directly, a program such as timeout would lead the job, and making
		// a group of its own would not take it out of the terminal's reach.
		if group := ownGroup(tool); group != 0 {
			signalGroup(tree, group, sig)
		}
	case unix.SIGCONT <= sig && sig <= unix.SIGTTOU && time.Since(s.resumed) < staleFor:
		// Stopping and continuing wipe each other from the witness, so this is
		// the job's, read late. Passing it on would undo what came after it.
	default:
		_ = tree.Signal(tool, sig)
	}
}

func (s *signalRelay) wentToJob(sig unix.Signal) bool { return s.witness != nil && s.witness.Saw(sig) }

// dropRepeats forgets the copies of a job's signal that we have caught so far.
// The witness holds one for them all, so the next would pass for our own, and
// the tool would get it once more than it was sent.
func (s *signalRelay) dropRepeats(sig unix.Signal) {
	if unix.SIGCONT <= sig && sig <= unix.SIGTTOU {
		return // their order counts; see pass
	}
	for s.dropCaught(sig) && s.wentToJob(sig) {
		continue
	}
}

func (s *signalRelay) dropCaught(sig unix.Signal) (dropped bool) {
	takePending(sig)
	// Stop returns only once the runtime has delivered all that it holds.
	flush := make(chan os.Signal, 1)
	signal.Notify(flush, sig)
	signal.Stop(flush)
	for range len(s.caught) {
		other := <-s.caught
		if other == sig {
			dropped = true
			continue
		}
		select {
		case s.caught <- other:
		default: // as os/signal does when we are this far behind
		}
	}
	return dropped
}

// takePending has this thread handle a signal that waits for another to be scheduled.
func takePending(sig unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var held, mask unix.Sigset_t
	held.Val[0] = 1 << (sig - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &held, &mask)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
}

// resume continues the tool after we have been, unless that came to it too.
func (s *signalRelay) resume(tree proc.Tree, tool, group int) {
	s.resumed = time.Now()
	switch {
	case s.witness.Saw(unix.SIGCONT):
		if group != 0 {
			signalGroup(tree, group, unix.SIGCONT)
		}
	case !slices.ContainsFunc([]unix.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}, s.witness.Saw):
		_ = tree.Signal(tool, unix.SIGCONT)
	}
}

// interrupted reports whether the job has had a Ctrl-C.
func (s *signalRelay) interrupted() bool { return s.sawInterrupt || s.wentToJob(unix.SIGINT) }

// toolStopped stops us too, so that the user's shell gets its terminal back.
// If we are needed to keep a limit, the tool is resumed instead: otherwise it
// could stop its first process and let the others run on unwatched.
func (s *signalRelay) toolStopped(tree proc.Tree, tool int, by unix.Signal, needed bool) {
	if stat, err := proc.ReadStat(tool); s.witness == nil || err != nil || stat.State != 'T' {
		return
	}
	group, wantsTerminal := ownGroup(tool), by == unix.SIGTTIN || by == unix.SIGTTOU
	switch {
	case group != 0 && wantsTerminal && foreground() == unix.Getpgrp():
		setForeground(group)
		signalGroup(tree, group, unix.SIGCONT)
	case by == unix.SIGTSTP && !underJobControl():
		// The kernel would have ignored the signal, but for the guardian, which it
		// takes for a shell. The rest of our group has stopped too.
		_ = unix.Kill(0, unix.SIGCONT)
	case !needed:
		held := group != 0 && (wantsTerminal || foreground() == group)
		for _, earlier := range [...]unix.Signal{unix.SIGCONT, by} {
			s.witness.Saw(earlier)
		}
		stopSelf(by)
		if held && foreground() == unix.Getpgrp() {
			setForeground(group)
		}
		s.resume(tree, tool, group)
	case wantsTerminal:
		// The shell takes the job to be running, so fg will send no SIGCONT.
		s.retry = time.After(terminalRetry)
	case by == unix.SIGTSTP:
		tree.SignalAll(unix.SIGCONT)
	}
}

func (s *signalRelay) release() {
	<-s.ready
	if s.witness == nil {
		return
	}
	s.witness.Close()
	// If caught, this would make a write to the terminal from the background spin.
	signal.Ignore(unix.SIGTTOU)
	// A shell that was killed could not give the terminal back to our caller.
	if group := foreground(); s.hadTerminal && group > 1 && errors.Is(unix.Kill(-group, 0), unix.ESRCH) {
		setForeground(unix.Getpgrp())
	}
}
