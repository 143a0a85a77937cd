package process

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// maxArgvBytes is the most that the kernel takes, pointers included.
const maxArgvBytes = 6 << 20

// program is a file that an execve starts: the one named, or an interpreter.
type program struct {
	path, name string
	head       []byte // the start of the file
}

// passGate judges an execve by the tool policy. The tool can still rewrite its
// arguments afterwards, so this catches mistakes and stops no attacker.
// start answers one that passes.
func (c *Call) passGate(programs []program, argvAddress uint64, first bool, start func() trap.Reply) trap.Reply {
	var err error
	words := c.command.Argv
	if !first {
		words, err = c.arguments(argvAddress)
		if err != nil {
			return trap.Result(err)
		}
	}
	var waiting []gate.Attempt
	for i, p := range programs {
		if i > 0 {
			words = argv.ForInterpreter(argv.Shebang(programs[i-1].head), programs[i-1].name, words)
		} else if first {
			continue // it passed before the run began
		}
		a := gate.Attempt{Action: toolrules.Action{Kind: toolrules.Exec, Binary: p.path, Argv: words}, Nested: true}
		v := c.command.Gate.Judge(a)
		if v.Decision == records.Deny {
			c.Report(a.Event(v))
			return trap.Result(unix.EACCES)
		}
		if v.Decision != records.Allow {
			a.Dir, err = trap.ReadlinkAt(unix.AT_FDCWD, proc.Path(c.TID(), "cwd"))
			if err != nil {
				return trap.Result(err)
			}
			a.Caller = c.Binary()
			a.PID = c.PID()
			waiting = append(waiting, a)
		}
	}
	if waiting == nil {
		return start()
	}
	return c.Later(false, func() trap.Reply { return c.awaitApproval(waiting, start) })
}

// awaitApproval withdraws the question if the caller dies or is signalled.
func (c *Call) awaitApproval(attempts []gate.Attempt, start func() trap.Reply) trap.Reply {
	ctx, cancel := context.WithCancel(c.command.Context)
	defer cancel()
	passed := false
	done := make(chan struct{})
	go func() {
		defer close(done)
		passed = !slices.ContainsFunc(attempts, func(a gate.Attempt) bool { return c.command.Gate.Pass(ctx, a).Decision != records.Allow })
	}()
	err := c.Wait(0, func(pause time.Duration) bool {
		select {
		case <-done:
			return true
		case <-time.After(pause):
			return false
		}
	})
	cancel()
	<-done
	switch {
	case passed:
		return start()
	case err != nil:
		return trap.Result(err)
	}
	return trap.Result(unix.EACCES)
}

func (c *Call) arguments(address uint64) (words []string, err error) {
	var word [8]byte
	for room := maxArgvBytes; address != 0; address += 8 {
		if err := c.Read(address, word[:]); err != nil || word == [8]byte{} {
			return words, err
		}
		arg, err := c.String(binary.NativeEndian.Uint64(word[:]), room)
		if errors.Is(err, unix.ENAMETOOLONG) {
			err = unix.E2BIG
		}
		if err != nil {
			return nil, err
		}
		words = append(words, arg)
		room = room - len(arg) - len(word) - 1
	}
	return nil, nil
}
