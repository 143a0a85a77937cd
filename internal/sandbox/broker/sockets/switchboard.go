package sockets

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// switchboard routes datagrams among a sandbox's stand-ins and to the DNS stub.
type switchboard struct {
	readers sync.WaitGroup

	mu       sync.Mutex
	byPort   map[uint16][]*standIn
	byName   map[string]*standIn
	everUsed [1 << 16 / 8]byte // the ports that the sandbox has bound
	lastPort uint16
}

func (w *switchboard) setPeer(s *standIn, peer destination) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.peer.outside != nil {
		s.peer.outside.Close()
	}
	// getaddrinfo connects one socket to each address in turn, and aborts if an
	// IPv4 peer is left with the IPv6 source of the one before.
	if s.chosen {
		s.local.ip = netip.AddrPortFrom(wildcard(s.family), s.local.ip.Port())
		s.chosen = false
	}
	s.peer = peer
	if peer.ip.IsValid() {
		w.autobind(s)
		s.chosen = s.local.ip.Addr().IsUnspecified()
		if s.chosen {
			s.local.ip = netip.AddrPortFrom(loopbackLike(peer.ip.Addr()), s.local.ip.Port())
		}
	}
}

func (w *switchboard) bind(s *standIn, local address) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case s.local.ip.Port() != 0 || s.key != "":
		return unix.EINVAL
	case s.family == unix.AF_UNIX && local.name == "":
		w.lastPort++
		local.name = fmt.Sprintf("\x00%05x", w.lastPort)
		fallthrough
	case s.family == unix.AF_UNIX:
		if w.byName[local.name] != nil {
			return unix.EADDRINUSE
		}
		w.name(s, local, local.name)
	case local.ip.Port() == 0:
		s.local = local
		w.autobind(s)
	case slices.ContainsFunc(w.byPort[local.ip.Port()], func(other *standIn) bool {
		return other.local.ip == local.ip && (!s.shares || !other.shares)
	}):
		return unix.EADDRINUSE
	default:
		w.occupy(s, local.ip)
	}
	return nil
}

func (w *switchboard) bindPath(s *standIn, local address, resolved string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.key == "" {
		w.name(s, local, resolved)
	}
}

func (w *switchboard) name(s *standIn, local address, key string) {
	if w.byName == nil {
		w.byName = map[string]*standIn{}
	}
	s.local = local
	s.key = key
	w.byName[key] = s
}

func (w *switchboard) named(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byName[key] != nil
}

func (w *switchboard) occupy(s *standIn, local netip.AddrPort) {
	if w.byPort == nil {
		w.byPort = map[uint16][]*standIn{}
	}
	port := local.Port()
	s.local.ip = local
	w.byPort[port] = append(w.byPort[port], s)
	w.everUsed[port/8] |= 1 << (port % 8)
}

// autobind always finds a port, as there are far more than maxCopies.
func (w *switchboard) autobind(s *standIn) {
	for !s.closed && s.family != unix.AF_UNIX && s.local.ip.Port() == 0 {
		w.lastPort = max(w.lastPort+1, firstEphemeral)
		if len(w.byPort[w.lastPort]) == 0 {
			w.occupy(s, netip.AddrPortFrom(s.local.ip.Addr(), w.lastPort))
		}
	}
}

func (w *switchboard) routeInside(s *standIn, to destination, data []byte) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.autobind(s)
	if to.family == unix.AF_UNIX {
		if receiver := w.byName[to.key]; receiver != nil {
			receiver.deliver(s.local, data)
			return true, nil
		}
		return true, unix.ECONNREFUSED
	}
	dest := to.destination()
	if !dest.Addr().IsLoopback() {
		return false, nil
	}
	from := s.local
	if from.ip.Addr().IsUnspecified() {
		from.ip = netip.AddrPortFrom(loopbackLike(dest.Addr()), from.ip.Port())
	}
	for _, receiver := range w.byPort[dest.Port()] {
		if receiver.takes(dest.Addr()) && (!receiver.peer.ip.IsValid() || receiver.peer.destination() == from.ip) {
			receiver.deliver(from, data)
			break
		}
	}
	return w.everUsed[dest.Port()/8]&(1<<(dest.Port()%8)) != 0, nil
}
