// Package ipc answers the calls on System V shared memory, semaphores and
// message queues, which Landlock does not see.
//
// A sandbox has keys of its own. The broker makes each object under a random key
// of the host's, which later proves that an id still names that object. Every
// other call has the id in a register, so it may proceed if that is the sandbox's.
package ipc

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/sandbox/sysv"
)

// hostLimits is IPC_INFO, which every kind has.
const hostLimits = 3

// identifier is an id with its kind.
type identifier struct {
	kind sysv.Kind
	id   int
}

// object is one that the sandbox made.
type object struct {
	identifier
	toolKey, hostKey sysv.Key
	size             uint64 // in bytes or in semaphores
	// removed marks a segment that has lost its key. Linux lets it be attached
	// for as long as someone has it attached, and programs rely on that.
	removed bool
}

// exists reports whether the id still names this object, and not a later one of someone else's.
func (o *object) exists() bool {
	if o.removed {
		return sysv.SegmentMaker(o.id) == os.Getpid()
	}
	return o.hostKey.Names(o.id)
}

// Sandbox is one sandbox's objects. The broker's turn guards it.
type Sandbox struct {
	*trap.Sandbox
	ledger *scratch.Ledger
	byID   map[identifier]*object
	byKey  map[sysv.Key]*object // by the tool's key
}

// New returns the state for a sandbox.
func New(sandbox *trap.Sandbox, ledger *scratch.Ledger) *Sandbox {
	return &Sandbox{Sandbox: sandbox, ledger: ledger, byID: map[identifier]*object{}, byKey: map[sysv.Key]*object{}}
}

// Close removes the objects, once every process has ended. What it cannot remove
// stays in the ledger, whose own clearing up reports it.
func (sb *Sandbox) Close() {
	for _, o := range sb.byID {
		if !o.removed && o.hostKey.Discard(sb.UID) == nil {
			sb.forget(o)
		}
	}
}

func (sb *Sandbox) forget(o *object) {
	sb.dropKeys(o)
	delete(sb.byID, o.identifier)
}

func (sb *Sandbox) dropKeys(o *object) {
	if !o.removed {
		delete(sb.byKey, o.toolKey)
		sb.ledger.DropObject(o.hostKey)
	}
}

// ifExists returns o, or nil if it has gone.
func (sb *Sandbox) ifExists(o *object) *object {
	if o == nil || o.exists() {
		return o
	}
	sb.forget(o)
	return nil
}

// Call is a trapped call on a System V object.
type Call struct {
	*trap.Call
	sandbox *Sandbox
}

// Handle prepares to answer a call.
func (sb *Sandbox) Handle(trapped *trap.Call) Call { return Call{Call: trapped, sandbox: sb} }

func (c *Call) own(kind sysv.Kind, id int) *object {
	return c.sandbox.ifExists(c.sandbox.byID[identifier{kind, id}])
}

// Use answers a call that attaches, waits, sends or receives.
func (c *Call) Use(kind sysv.Kind, id int) trap.Reply {
	if c.own(kind, id) == nil {
		return c.refuseForeign(kind, id)
	}
	return trap.Proceed()
}

// Control answers shmctl, semctl and msgctl.
func (c *Call) Control(kind sysv.Kind, id, command int) trap.Reply {
	commands := kind.Commands()
	switch command {
	case hostLimits, commands.Info:
		return trap.Proceed()
	case commands.Stat, commands.StatAny:
		return c.describeSlot(kind, id)
	case unix.IPC_RMID:
		return c.remove(kind, id)
	}
	return c.Use(kind, id)
}

// describeSlot serves ipcs, which tries every slot. Those of others seem empty.
func (c *Call) describeSlot(kind sysv.Kind, slot int) trap.Reply {
	id, err := kind.InSlot(slot)
	if err != nil || c.own(kind, id) == nil {
		return trap.Result(unix.EINVAL)
	}
	return trap.Proceed()
}

func (c *Call) remove(kind sysv.Kind, id int) trap.Reply {
	o := c.own(kind, id)
	if o == nil {
		return c.refuseForeign(kind, id)
	}
	return c.Perform(func() error {
		if err := kind.Remove(id); err != nil {
			return err
		}
		if kind != sysv.Segment {
			c.sandbox.forget(o)
			return nil
		}
		c.sandbox.dropKeys(o)
		o.removed = true
		return nil
	})
}

// refuseForeign tells an id that names nothing from somebody else's. PostgreSQL
// needs that: it will not start while its last server's segment may be in use.
func (c *Call) refuseForeign(kind sysv.Kind, id int) trap.Reply {
	found, err := kind.InSlot(id)
	if err != nil || found != id {
		return trap.Result(unix.EINVAL)
	}
	return c.Refuse(c.Name, fmt.Sprintf("%s(%d)", c.Name, id), unix.EPERM,
		"A tool may use only the System V objects that its own sandbox made.")
}
