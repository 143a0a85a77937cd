// Package sysv makes, finds and removes System V objects on the host. It decides
// nothing: the broker does, and the ledger uses it to clear up.
package sysv

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Kind is a kind of object, named as ipcs and the system calls name it.
type Kind string

// Each kind has keys and ids of its own.
const (
	Segment    Kind = "shm"
	Semaphores Kind = "sem"
	Queue      Kind = "msg"
)

// Key names an object on the host.
type Key struct {
	Kind  Kind
	Value int32
}

// Get is shmget, semget or msgget. size is in bytes or in semaphores.
func (k Key) Get(size uint64, flags int) (id int, err error) {
	switch k.Kind {
	case Segment:
		return result(unix.Syscall(unix.SYS_SHMGET, uintptr(k.Value), uintptr(size), uintptr(flags)))
	case Semaphores:
		return result(unix.Syscall(unix.SYS_SEMGET, uintptr(k.Value), uintptr(size), uintptr(flags)))
	case Queue:
		return result(unix.Syscall(unix.SYS_MSGGET, uintptr(k.Value), uintptr(flags), 0))
	}
	return -1, unix.EINVAL
}

// Names reports whether the key still leads to the object with this id.
func (k Key) Names(id int) bool {
	found, err := k.Get(0, 0)
	return err == nil && found == id
}

// Remove removes an object. A segment lasts until its last user detaches.
func (k Kind) Remove(id int) error {
	_, err := k.control(id, unix.IPC_RMID, nil)
	return err
}

// Commands is the numbers of a kind's control commands that take no id.
type Commands struct {
	// Stat and StatAny take a slot of the host's table.
	Stat, StatAny int
	// Info gives the host's totals.
	Info int
}

// Commands returns the numbers that linux/shm.h, sem.h and msg.h give.
func (k Kind) Commands() Commands {
	switch k {
	case Segment:
		return Commands{Stat: 13, Info: 14, StatAny: 15}
	case Semaphores:
		return Commands{Stat: 18, Info: 19, StatAny: 20}
	}
	return Commands{Stat: 11, Info: 12, StatAny: 13}
}

// status has room for the description of any kind. Only a segment's is read.
type status struct {
	segment unix.SysvShmDesc
	_       [64]byte
}

// InSlot returns the id of the object in a slot of the host's table. An id also
// serves as the number of its own slot.
func (k Kind) InSlot(slot int) (id int, err error) {
	return k.control(slot, k.Commands().StatAny, &status{})
}

// SegmentMaker returns the process that made a segment, or 0 if the segment has gone.
func SegmentMaker(id int) (pid int) {
	var described status
	found, err := Segment.control(id, Segment.Commands().StatAny, &described)
	if err != nil || found != id {
		return 0
	}
	return int(described.segment.Cpid)
}

func (k Kind) control(id, command int, out *status) (int, error) {
	switch k {
	case Segment:
		return result(unix.Syscall(unix.SYS_SHMCTL, uintptr(id), uintptr(command), uintptr(unsafe.Pointer(out))))
	case Semaphores:
		return result(unix.Syscall6(unix.SYS_SEMCTL, uintptr(id), 0, uintptr(command), uintptr(unsafe.Pointer(out)), 0, 0))
	case Queue:
		return result(unix.Syscall(unix.SYS_MSGCTL, uintptr(id), uintptr(command), uintptr(unsafe.Pointer(out))))
	}
	return -1, unix.EINVAL
}

func result(value, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(value), nil
}

// Discard removes the object that has the key, if there is one. maker is the uid that made it.
func (k Key) Discard(maker int) error {
	id, err := k.Get(0, 0)
	if err != nil {
		return nil //nolint:nilerr // it has gone already
	}
	err = k.Kind.Remove(id)
	if errors.Is(err, unix.EPERM) {
		// In a container, root may not remove another user's object, but may become that user.
		err = asUser(maker, func() error { return k.Kind.Remove(id) })
	}
	if err != nil {
		return fmt.Errorf("remove the System V object %s %d: %w", k.Kind, id, err)
	}
	return nil
}

// asUser runs work with another effective uid, on this thread alone.
func asUser(uid int, work func() error) error {
	const keep = ^uintptr(0)
	runtime.LockOSThread()
	own := unix.Geteuid()
	_, err := result(unix.RawSyscall(unix.SYS_SETRESUID, keep, uintptr(uid), keep))
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	workErr := work()
	_, err = result(unix.RawSyscall(unix.SYS_SETRESUID, keep, uintptr(own), keep))
	if err != nil {
		return err // the thread stays locked, so nothing else runs as that user
	}
	runtime.UnlockOSThread()
	return workErr
}
