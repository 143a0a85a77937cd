package sockets

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const (
	// maxCopies bounds the sockets that are open but neither connected nor listening.
	maxCopies = 4096
	// firstSweep is how many copies may pile up before we look for closed ones.
	firstSweep = 64
)

// keeper holds our copy of each socket that we may have
// to act on. We make them for the tool, because fetching one from it takes
// pidfd_getfd, which Docker refuses. A copy outlives the tool's close, so
// sweep finds those that the tool no longer has.
type keeper struct {
	sandbox *trap.Sandbox

	mu      sync.Mutex
	sockets map[uint64]*socket // by inode
	sweepAt int
}

type socketKind uint8

const (
	tcpSocket socketKind = iota
	unixSocket
	datagramSocket
)

// socket is our copy of one of the tool's. The broker's turn guards it.
type socket struct {
	fd      int                // -1 once only the outcome of its attempt is left
	lease   *descriptors.Lease // goes with fd
	inode   uint64
	kind    socketKind
	family  int
	bound   bool
	path    string    // where a Unix socket was bound
	made    time.Time // and no later than when
	attempt *attempt
	standIn *standIn
}

func (k *keeper) init(sandbox *trap.Sandbox) {
	k.sandbox = sandbox
	k.sockets = map[uint64]*socket{}
	k.sweepAt = firstSweep
}

// add takes over s.fd, or closes it if there is no room.
func (k *keeper) add(s *socket) error {
	if k.count() >= k.sweepAt {
		k.sweep()
	}
	var stat unix.Stat_t
	err := unix.Fstat(s.fd, &stat)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil || len(k.sockets) >= maxCopies {
		s.close()
		return unix.EMFILE
	}
	s.inode = stat.Ino
	k.sockets[s.inode] = s
	return nil
}

func (k *keeper) count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.sockets)
}

// find returns a copy that match accepts, or nil.
func (k *keeper) find(match func(*socket) bool) *socket {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sockets {
		if match(s) {
			return s
		}
	}
	return nil
}

func (s *socket) close() {
	trap.CloseAll(s.fd)
	s.fd = -1
	s.lease.Release()
	if s.standIn != nil {
		s.standIn.close()
	}
}

func (k *keeper) release(s *socket) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.sockets, s.inode)
	s.close()
}

// socketInode identifies the socket behind one of the caller's descriptors.
func (c *Call) socketInode(fd int) (uint64, error) {
	link, err := trap.ReadlinkAt(unix.AT_FDCWD, c.FDPath(fd))
	if errors.Is(err, unix.EACCES) {
		return 0, err // the process has closed its /proc entry to us
	}
	if err != nil {
		return 0, unix.EBADF
	}
	if id, ok := parseSocketLink(link); ok {
		return id, nil
	}
	return 0, unix.ENOTSOCK
}

func parseSocketLink(link string) (uint64, bool) {
	number, ok := strings.CutPrefix(link, "socket:[")
	if !ok {
		return 0, false
	}
	id, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	return id, err == nil
}

// keptSocket returns our copy of the call's first argument, or nil. If the tool
// swaps the descriptor meanwhile, we still act on the socket that we judged.
func (c *Call) keptSocket() (*socket, uint64, error) {
	id, err := c.socketInode(c.Int(0))
	c.sandbox.copies.mu.Lock()
	defer c.sandbox.copies.mu.Unlock()
	return c.sandbox.copies.sockets[id], id, err
}

func (k *keeper) sweep() {
	open := map[uint64]bool{}
	k.sandbox.EachDescriptor(func(_ int, _, link string) {
		if id, ok := parseSocketLink(link); ok {
			open[id] = true
		}
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	for id, s := range k.sockets {
		if !open[id] {
			delete(k.sockets, id)
			s.close()
		}
	}
	// A sweep costs as much as the tool has open, so space them by that.
	k.sweepAt = min(2*len(k.sockets)+firstSweep+len(open)/8, maxCopies)
}

func (k *keeper) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sockets {
		s.close()
	}
}
