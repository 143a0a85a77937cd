package broker

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
)

// Offsets in struct msghdr and struct mmsghdr, equal on amd64 and arm64.
const (
	nameLengthOffset    = 8
	vectorOffset        = 16
	controlLengthOffset = 40
	flagsOffset         = 48
	headerSize          = 56
	batchEntrySize      = 64
	maxVectors          = 1024
)

// standInCall makes a stand-in behave like the socket that the tool asked for.
// On any other socket these calls proceed, and one that gets past us does no
// harm: no socket in the sandbox heeds a destination that is given with its data.
func (c *call) standInCall() reply {
	if c.b.kept.count() == 0 {
		return proceed()
	}
	s, _, _ := c.keptSocket()
	if s == nil || s.standIn == nil {
		return proceed()
	}
	s.standIn.board.mu.Lock()
	local, peer := s.standIn.local, s.standIn.peer.address
	s.standIn.board.mu.Unlock()
	switch a := &c.Args; c.name {
	case "getsockname":
		return result(c.storeAddress(local.bytes(), a[1], a[2]))
	case "getpeername":
		if peer.family == unix.AF_UNSPEC {
			return result(unix.ENOTCONN)
		}
		return result(c.storeAddress(peer.bytes(), a[1], a[2]))
	case "getsockopt":
		return result(c.storeAddress(binary.NativeEndian.AppendUint32(nil, s.standIn.option(c.int(2))), a[3], a[4]))
	case "setsockopt":
		return result(c.setOption(s.standIn, c.int(1), c.int(2)))
	case "sendto":
		return c.send(s, message{name: a[4], nameLength: c.int(5), parts: []part{{a[1], a[2]}}})
	case "recvfrom":
		return c.receive(s, message{name: a[4], nameLengthAt: a[5], parts: []part{{a[1], a[2]}}}, c.int(3))
	case "sendmsg", "recvmsg":
		m, err := c.readMessage(a[1])
		if err != nil {
			return result(err)
		}
		if c.name == "recvmsg" {
			return c.receive(s, m, c.int(2))
		}
		return c.send(s, m)
	case "sendmmsg":
		return c.sendBatch(s, a[1], min(uint64(uint32(a[2])), maxVectors))
	}
	return result(unix.ENOSYS)
}

// option answers for the socket that the tool asked for, since runtimes check
// what a descriptor is before they wrap it.
func (s *standIn) option(name int) uint32 {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	switch {
	case name == unix.SO_TYPE:
		return unix.SOCK_DGRAM
	case name == unix.SO_DOMAIN:
		return uint32(s.family)
	case name == unix.SO_PROTOCOL && s.family != unix.AF_UNIX:
		return unix.IPPROTO_UDP
	case name == unix.SO_REUSEPORT && s.shares:
		return 1
	}
	return 0
}

// setOption keeps the options that decide who gets a datagram.
func (c *call) setOption(s *standIn, level, name int) error {
	var flag *bool
	switch {
	case level == unix.SOL_SOCKET && name == unix.SO_REUSEPORT:
		flag = &s.shares
	case level == unix.SOL_IPV6 && name == unix.IPV6_V6ONLY:
		flag = &s.v6only
	default:
		return nil // an IP option, with nothing to act on
	}
	var value [4]byte
	if c.int(4) < len(value) {
		return unix.EINVAL
	}
	if err := c.Read(c.Args[3], value[:]); err != nil {
		return err
	}
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	*flag = value != [4]byte{}
	return nil
}

type part struct{ address, size uint64 }

// message says where a datagram and its address are in the caller's memory.
type message struct {
	header       uint64 // 0 for sendto and recvfrom
	name         uint64
	nameLength   int
	nameLengthAt uint64
	parts        []part
}

func (c *call) readMessage(at uint64) (message, error) {
	var header [headerSize]byte
	if err := c.Read(at, header[:]); err != nil {
		return message{}, err
	}
	order := binary.NativeEndian
	m := message{header: at, name: order.Uint64(header[:]), nameLength: int(order.Uint32(header[nameLengthOffset:])), nameLengthAt: at + nameLengthOffset}
	count := order.Uint64(header[vectorOffset+8:])
	if count > maxVectors {
		return m, unix.EMSGSIZE
	}
	vectors := make([]byte, 16*count)
	if err := c.Read(order.Uint64(header[vectorOffset:]), vectors); err != nil {
		return m, err
	}
	for vector := range slices.Chunk(vectors, 16) {
		m.parts = append(m.parts, part{order.Uint64(vector), order.Uint64(vector[8:])})
	}
	return m, nil
}

// destinationOf judges a Unix destination now; route judges an IP one, since
// programs connect UDP sockets just to learn a source address.
func (c *call) destinationOf(s *socket, to address) (destination, reply) {
	d := destination{address: to, key: to.name}
	switch {
	case to.family != s.family && (to.family != unix.AF_INET || s.family != unix.AF_INET6):
		return d, result(unix.EAFNOSUPPORT)
	case to.family != unix.AF_UNIX:
		d.family = s.family
		return d, reply{}
	case to.abstract():
		if c.b.net.datagrams.named(d.key) {
			return d, reply{}
		}
		if !c.mayReachAbstract(to) {
			return d, c.denyAbstract(to)
		}
	default:
		f, err := c.findNamed(unix.AT_FDCWD, to.name, 0)
		if err != nil {
			return d, c.unresolved(fsrules.Read, err)
		}
		if d.key = f.path; c.b.net.datagrams.named(d.key) {
			return d, reply{}
		}
		if !c.mayReachSocket(&f) {
			return d, c.denyUnix(&f)
		}
		to.name = ownLink(f.fd)
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|socketFlags, 0)
	if err != nil {
		return d, result(err)
	}
	if err := withAddress(unix.SYS_CONNECT, fd, to); err != nil {
		unix.Close(fd)
		return d, result(err)
	}
	d.outside = os.NewFile(uintptr(fd), "datagrams")
	return d, reply{}
}

func (c *call) connectStandIn(s *socket, to address) (r reply) {
	var peer destination
	if to.family != unix.AF_UNSPEC {
		peer, r = c.destinationOf(s, to)
	}
	if r.errno == 0 {
		s.standIn.board.setPeer(s.standIn, peer)
	}
	return r
}

func (c *call) send(s *socket, m message) reply {
	var data []byte
	for _, p := range m.parts {
		if p.size > uint64(maxDatagramBytes-len(data)) {
			return result(unix.EMSGSIZE)
		}
		data = append(data, make([]byte, p.size)...)
		if err := c.Read(p.address, data[len(data)-int(p.size):]); err != nil {
			return result(err)
		}
	}
	s.standIn.board.mu.Lock()
	to := s.standIn.peer
	s.standIn.board.mu.Unlock()
	if m.name != 0 && m.nameLength != 0 {
		asked, err := c.readAddress(m.name, m.nameLength)
		if err != nil {
			return result(err)
		}
		var r reply
		if to, r = c.destinationOf(s, asked); r.errno != 0 {
			return r
		}
		if to.outside != nil {
			defer to.outside.Close()
		}
	}
	if to.family == unix.AF_UNSPEC {
		return result(unix.EDESTADDRREQ)
	}
	sender := s.standIn.maker
	if sender.command != c.command {
		sender = c.caller() // it was handed the socket
	}
	if r := c.perform(func() error { return c.b.route(s.standIn, sender, to, data) }); r.errno != 0 {
		return r
	}
	return succeed(len(data))
}

func (c *call) sendBatch(s *socket, at, count uint64) reply {
	for sent := range count {
		m, err := c.readMessage(at + sent*batchEntrySize)
		r := result(err)
		if err == nil {
			r = c.send(s, m)
		}
		c.release() // each message can name a file
		if r.errno == 0 {
			r = result(c.store(m.header+headerSize, binary.NativeEndian.AppendUint32(nil, uint32(r.value))))
		}
		switch {
		case r.errno != 0 && sent == 0:
			return r
		case r.errno != 0:
			return succeed(int(sent))
		}
	}
	return succeed(int(count))
}

// receive supplies the source address, which resolvers check.
func (c *call) receive(s *socket, m message, flags int) reply {
	if flags&unix.MSG_ERRQUEUE != 0 {
		return result(unix.EAGAIN) // no error is ever queued
	}
	far, err := c.keep(dup(s.fd))
	if err != nil {
		return result(err)
	}
	in := s.standIn
	r := c.receiveNow(in, far, m, flags)
	if r.errno != unix.EAGAIN || flags&unix.MSG_DONTWAIT != 0 || !relay.Blocks(far) {
		return r
	}
	return c.later(true, func() reply {
		if err := c.wait(timeout(far, unix.SO_RCVTIMEO), func(pause time.Duration) bool {
			if readable(far, pause) {
				r = c.receiveNow(in, far, m, flags)
			}
			return r.errno != unix.EAGAIN
		}); err != nil {
			return result(err)
		}
		return r
	})
}

func (c *call) receiveNow(s *standIn, far int, m message, flags int) reply {
	var room uint64
	for _, p := range m.parts {
		room += min(p.size, maxDatagramBytes)
	}
	buf := make([]byte, min(room, maxDatagramBytes))
	size, from, err := s.receive(far, buf, flags&unix.MSG_PEEK != 0)
	if err != nil {
		return result(err)
	}
	data := buf[:min(size, len(buf))]
	for i, rest := 0, data; len(rest) > 0; i++ {
		n := min(uint64(len(rest)), m.parts[i].size)
		err, rest = errors.Join(err, c.store(m.parts[i].address, rest[:n])), rest[n:]
	}
	if m.name != 0 {
		var raw []byte
		if from.ip.IsValid() && from.family != unix.AF_UNIX || from.name != "" {
			raw = from.bytes()
		}
		err = errors.Join(err, c.storeAddress(raw, m.name, m.nameLengthAt))
	}
	if m.header != 0 {
		var tail [flagsOffset + 4 - controlLengthOffset]byte
		if size > len(data) {
			binary.NativeEndian.PutUint32(tail[flagsOffset-controlLengthOffset:], unix.MSG_TRUNC)
		}
		err = errors.Join(err, c.store(m.header+controlLengthOffset, tail[:]))
	}
	switch {
	case err != nil:
		return result(err)
	case flags&unix.MSG_TRUNC != 0:
		return succeed(size)
	}
	return succeed(len(data))
}
