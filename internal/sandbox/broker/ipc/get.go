package ipc

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/sysv"
)

// The host's tables are shared, and the objects hold memory that no process is
// seen to use. So one sandbox may have only so much at a time.
const (
	maxSegments      = 1024
	maxSemaphoreSets = 1024
	maxQueues        = 128
	maxSemaphores    = 65536
)

// Get answers shmget, semget and msgget. size is in bytes or in semaphores.
func (c *Call) Get(kind sysv.Kind, key int, size uint64, flags int) trap.Reply {
	if kind == sysv.Semaphores && size > math.MaxInt32 {
		return trap.Result(unix.EINVAL) // negative
	}
	toolKey := sysv.Key{Kind: kind, Value: int32(key)}
	o := c.sandbox.ifExists(c.sandbox.byKey[toolKey])
	switch {
	case o == nil && (key == unix.IPC_PRIVATE || flags&unix.IPC_CREAT != 0):
		return c.create(toolKey, size, flags)
	case o == nil:
		return trap.Result(unix.ENOENT)
	case flags&unix.IPC_CREAT != 0 && flags&unix.IPC_EXCL != 0:
		return trap.Result(unix.EEXIST)
	}
	// The kernel checks the size and the permissions.
	if _, err := o.hostKey.Get(size, flags&^unix.IPC_CREAT); err != nil {
		return trap.Result(err)
	}
	return trap.Succeed(o.id)
}

func (c *Call) create(toolKey sysv.Key, size uint64, flags int) trap.Reply {
	sb := c.sandbox
	// A removed segment is known only by its maker, which other sandboxes may
	// share. So it must be forgotten before the tool can bring its id round again.
	for _, o := range sb.byID {
		if o.removed {
			sb.ifExists(o)
		}
	}
	if reason := sb.lacksRoom(toolKey.Kind, size); reason != "" {
		c.Report(trap.LimitViolation("system_v", reason))
		return trap.Result(unix.ENOSPC)
	}
	if !c.StillWaits() {
		return trap.Result(unix.ESRCH)
	}
	hostKey, id, err := sb.makeOnHost(toolKey.Kind, size, flags)
	if err != nil {
		return trap.Result(err)
	}
	o := &object{identifier: identifier{toolKey.Kind, id}, toolKey: toolKey, hostKey: hostKey, size: size}
	if former := sb.byID[o.identifier]; former != nil {
		sb.forget(former) // someone outside removed it
	}
	sb.byID[o.identifier] = o
	if toolKey.Value != unix.IPC_PRIVATE {
		sb.byKey[toolKey] = o
	}
	return trap.Succeed(id)
}

func (sb *Sandbox) makeOnHost(kind sysv.Kind, size uint64, flags int) (sysv.Key, int, error) {
	for {
		key := sysv.Key{Kind: kind, Value: 1 + rand.Int32N(math.MaxInt32)}
		if _, err := key.Get(0, 0); err == nil {
			continue // the ledger must not list another program's key
		}
		// It is listed first, so that we cannot be killed with it unlisted.
		sb.ledger.AddObject(key, sb.UID)
		id, err := key.Get(size, flags|unix.IPC_CREAT|unix.IPC_EXCL)
		if err != nil {
			sb.ledger.DropObject(key)
		}
		if !errors.Is(err, unix.EEXIST) {
			return key, id, err
		}
	}
}

// lacksRoom says why the sandbox cannot have another object, or returns "".
func (sb *Sandbox) lacksRoom(kind sysv.Kind, size uint64) string {
	var count int
	var total uint64
	for _, o := range sb.byID {
		if o.kind == kind {
			count++
			total += o.size
		}
	}
	const full = "The sandbox may have at most %d System V %s at a time."
	memory := uint64(sb.Policy.Limits.Memory)
	switch {
	case kind == sysv.Segment && count >= maxSegments:
		return fmt.Sprintf(full, maxSegments, "shared memory segments")
	case kind == sysv.Segment && memory > 0 && size > memory-total:
		return "The sandbox's System V shared memory segments may not add up to more than limits.memory."
	case kind == sysv.Semaphores && count >= maxSemaphoreSets:
		return fmt.Sprintf(full, maxSemaphoreSets, "semaphore sets")
	case kind == sysv.Semaphores && total+size > maxSemaphores:
		return fmt.Sprintf(full, maxSemaphores, "semaphores")
	case kind == sysv.Queue && count >= maxQueues:
		return fmt.Sprintf(full, maxQueues, "message queues")
	}
	return ""
}
