package spawn

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// arena is one mapping that holds all that a fork reads, outside Go's heap.
// What is put there may point only into it, or at constants.
type arena struct {
	all  []byte
	used uintptr
}

func newArena(size int) (*arena, error) { return mapArena(size, unix.MAP_POPULATE) }

// reserveArena takes no memory until it is used.
func reserveArena(size int) (*arena, error) { return mapArena(size, unix.MAP_NORESERVE) }

func mapArena(size, flags int) (*arena, error) {
	all, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|flags)
	if err != nil {
		return nil, fmt.Errorf("plan the fork: %w", err)
	}
	return &arena{all: all}, nil
}

// reset makes the arena empty and zero again.
func (a *arena) reset() {
	const worthKeeping = 64 << 10
	if a.used <= worthKeeping || unix.Madvise(a.all, unix.MADV_DONTNEED) != nil {
		clear(a.all[:a.used])
	}
	a.used = 0
}

// toFile returns a descriptor of a copy of what the arena holds.
func (a *arena) toFile() (int, error) {
	fd, err := unix.MemfdCreate("plan", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	written, err := unix.Write(fd, a.all[:a.used])
	if err == nil && written < int(a.used) {
		err = io.ErrShortWrite
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (a *arena) free() { _ = unix.Munmap(a.all) } // it is a mapping of ours

// placeAll copies values into the arena, and leaves a zero after them.
func placeAll[T any](a *arena, values []T) []T {
	size := (uintptr(len(values)+1)*unsafe.Sizeof(values[0]) + 7) &^ 7
	room := a.all[a.used : a.used+size]
	a.used += size
	placed := unsafe.Slice((*T)(unsafe.Pointer(&room[0])), len(values)+1)
	return placed[:copy(placed, values)]
}

func place[T any](a *arena, value T) *T { return &placeAll(a, []T{value})[0] }

func addressOf[T any](values []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(values))) }

var lean struct {
	sync.Mutex // from marking memory until the fork
	on         bool
}

// OwnProcess says that nothing else in this program forks, except through
// os/exec, which copies no memory. Our forks then leave the heap behind. That
// spares the supervisor a fault on each page that it next writes, and keeps its
// credentials out of the guardian. Call it at the start of main.
func OwnProcess() {
	startingLimit.once.Do(readLimitInPlace)
	const loaderBase = 7 // AT_BASE; libc's loader starts a PIE even without cgo
	vector, err := unix.Auxv()
	lean.on = !linksLibc && err == nil && slices.Contains(vector, [2]uintptr{loaderBase, 0})
}

// leaveAllBehindBut marks all memory as not to be forked, but for the program's
// own image and some arenas. The fork keeps its stack by itself: see plan.fork.
func leaveAllBehindBut(arenas []*arena) error {
	const page, imageReach, top = 1 << 16, 64 << 20, 1 << 56
	code := reflect.ValueOf(OwnProcess).Pointer() &^ (page - 1)
	// Both report the gaps between mappings, and mark all the rest.
	_, _ = call(unix.SYS_MADVISE, 0, max(code, imageReach)-imageReach, unix.MADV_DONTFORK, 0)
	_, _ = call(unix.SYS_MADVISE, code+imageReach, top, unix.MADV_DONTFORK, 0)
	for _, a := range arenas {
		if err := unix.Madvise(a.all, unix.MADV_DOFORK); err != nil {
			return err
		}
	}
	return nil
}
