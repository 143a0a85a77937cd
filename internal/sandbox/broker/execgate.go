package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/proc"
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
func (c *call) passGate(programs []program, argvAddress uint64, first bool) reply {
	var err error
	words := c.command.Argv
	if !first {
		if words, err = c.arguments(argvAddress); err != nil {
			return result(err)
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
		if v := c.command.Gate.Judge(a); v.Decision == records.Deny {
			c.report(a.Record(v))
			return result(unix.EACCES)
		} else if v.Decision != records.Allow {
			if a.Dir, err = readlinkAt(unix.AT_FDCWD, proc.Path(c.tid(), "cwd")); err != nil {
				return result(err)
			}
			a.Caller, a.PID = c.binary(), c.pid()
			waiting = append(waiting, a)
		}
	}
	if waiting == nil {
		return proceed()
	}
	return c.later(false, func() reply { return c.awaitApproval(waiting) })
}

// awaitApproval withdraws the question if the caller dies or is signalled.
func (c *call) awaitApproval(attempts []gate.Attempt) reply {
	ctx, cancel := context.WithCancel(c.command.ctx)
	defer cancel()
	passed := false
	done := make(chan struct{})
	go func() {
		defer close(done)
		passed = !slices.ContainsFunc(attempts, func(a gate.Attempt) bool { return c.command.Gate.Pass(ctx, a).Decision != records.Allow })
	}()
	err := c.wait(0, func(pause time.Duration) bool {
		select {
		case <-done:
			return true
		case <-time.After(pause):
			return false
		}
	})
	cancel()
	switch <-done; {
	case passed:
		return proceed()
	case err != nil:
		return result(err)
	}
	return result(unix.EACCES)
}

func (c *call) arguments(address uint64) (words []string, err error) {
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
		words, room = append(words, arg), room-len(arg)-len(word)-1
	}
	return nil, nil
}
