package sockets

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/netrules"
)

// address is our copy of a struct sockaddr.
type address struct {
	family int
	ip     netip.AddrPort // never IPv4-mapped, so that one address has one form
	name   string         // a Unix path, or a NUL and an abstract name
}

const (
	maxAddressBytes = 128 // struct sockaddr_storage
	minInet6Bytes   = 24  // without the scope
)

func (c *Call) readAddress(at uint64, size int) (address, error) {
	if size < 2 || size > maxAddressBytes {
		return address{}, unix.EINVAL
	}
	raw := make([]byte, size)
	if err := c.Read(at, raw); err != nil {
		return address{}, err
	}
	return parseAddress(raw)
}

func parseAddress(raw []byte) (address, error) {
	if len(raw) < 2 {
		return address{}, unix.EINVAL
	}
	a := address{family: int(binary.NativeEndian.Uint16(raw))}
	switch {
	case a.family == unix.AF_INET && len(raw) >= unix.SizeofSockaddrInet4:
		a.ip = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), binary.BigEndian.Uint16(raw[2:]))
	case a.family == unix.AF_INET6 && len(raw) >= minInet6Bytes:
		a.ip = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])).Unmap(), binary.BigEndian.Uint16(raw[2:]))
	case a.family == unix.AF_UNIX && len(raw) <= unix.SizeofSockaddrUnix:
		a.name = string(raw[2:])
		if !a.abstract() {
			a.name, _, _ = strings.Cut(a.name, "\x00")
		}
	case a.family == unix.AF_INET || a.family == unix.AF_INET6 || a.family == unix.AF_UNIX:
		return a, unix.EINVAL
	}
	return a, nil
}

func (a address) abstract() bool { return strings.HasPrefix(a.name, "\x00") }

// bytes encodes the address as a socket of its family would report it.
func (a address) bytes() []byte {
	raw := binary.NativeEndian.AppendUint16(nil, uint16(a.family))
	if a.family == unix.AF_UNIX {
		raw = append(raw, a.name...)
		if a.name != "" && !a.abstract() {
			raw = append(raw, 0)
		}
		return raw
	}
	raw = binary.BigEndian.AppendUint16(raw, a.ip.Port())
	ip := a.ip.Addr().As16()
	if a.family == unix.AF_INET {
		return append(append(raw, ip[12:]...), make([]byte, 8)...)
	}
	return append(append(append(raw, 0, 0, 0, 0), ip[:]...), 0, 0, 0, 0)
}

// storeAddress writes a to the caller's buffer and its length beside it.
func (c *Call) storeAddress(raw []byte, buffer, lengthAt uint64) error {
	var length [4]byte
	if err := c.Read(lengthAt, length[:]); err != nil {
		return err
	}
	if err := c.Store(buffer, raw[:min(len(raw), int(binary.NativeEndian.Uint32(length[:])))]); err != nil {
		return err
	}
	return c.Store(lengthAt, binary.NativeEndian.AppendUint32(nil, uint32(len(raw))))
}

// destination is where a connection to a goes: the wildcard means this host.
func (a address) destination() netip.AddrPort {
	if a.ip.Addr().IsUnspecified() {
		return netip.AddrPortFrom(loopbackLike(a.ip.Addr()), a.ip.Port())
	}
	return a.ip
}

func loopbackLike(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

func wildcard(family int) netip.Addr {
	if family == unix.AF_INET {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// covers reports whether a socket bound to local could receive what is sent to addr.
func covers(local, addr netip.Addr) bool {
	return local == addr || local.IsUnspecified() && (local.Is6() || addr.Is4())
}

func hostPort(host netrules.Host, port uint16) string {
	return net.JoinHostPort(host.String(), strconv.Itoa(int(port)))
}
