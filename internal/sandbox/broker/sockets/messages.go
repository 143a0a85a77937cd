package sockets

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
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

type part struct{ address, size uint64 }

// message says where a datagram and its address are in the caller's memory.
type message struct {
	header       uint64 // 0 for sendto and recvfrom
	name         uint64
	nameLength   int
	nameLengthAt uint64
	parts        []part
}

func (c *Call) readMessage(at uint64) (message, error) {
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

func (c *Call) send(s *socket, m message) trap.Reply {
	var data []byte
	for _, p := range m.parts {
		if p.size > uint64(maxDatagramBytes-len(data)) {
			return trap.Result(unix.EMSGSIZE)
		}
		data = append(data, make([]byte, p.size)...)
		if err := c.Read(p.address, data[len(data)-int(p.size):]); err != nil {
			return trap.Result(err)
		}
	}
	s.standIn.board.mu.Lock()
	to := s.standIn.peer
	s.standIn.board.mu.Unlock()
	if m.name != 0 && m.nameLength != 0 {
		asked, err := c.readAddress(m.name, m.nameLength)
		if err != nil {
			return trap.Result(err)
		}
		var r trap.Reply
		to, r = c.destinationOf(s, asked)
		if r.Errno != 0 {
			return r
		}
		if to.outside != nil {
			defer to.outside.Close()
		}
	}
	if to.family == unix.AF_UNSPEC {
		return trap.Result(unix.EDESTADDRREQ)
	}
	sender := s.standIn.maker
	if s.standIn.command != c.command {
		sender = c.Caller() // it was handed the socket
	}
	if r := c.Perform(func() error { return c.sandbox.route(s.standIn, sender, to, data) }); r.Errno != 0 {
		return r
	}
	return trap.Succeed(len(data))
}

func (c *Call) sendBatch(s *socket, at, count uint64) trap.Reply {
	for sent := range count {
		m, err := c.readMessage(at + sent*batchEntrySize)
		r := trap.Result(err)
		if err == nil {
			r = c.send(s, m)
		}
		c.Release() // each message can name a file
		if r.Errno == 0 {
			r = trap.Result(c.Store(m.header+headerSize, binary.NativeEndian.AppendUint32(nil, uint32(r.Value))))
		}
		switch {
		case r.Errno != 0 && sent == 0:
			return r
		case r.Errno != 0:
			return trap.Succeed(int(sent))
		}
	}
	return trap.Succeed(int(count))
}

// receive supplies the source address, which resolvers check.
func (c *Call) receive(s *socket, m message, flags int) trap.Reply {
	if flags&unix.MSG_ERRQUEUE != 0 {
		return trap.Result(unix.EAGAIN) // no error is ever queued
	}
	far, err := c.CloseAtEnd(trap.Dup(s.fd))
	if err != nil {
		return trap.Result(err)
	}
	in := s.standIn
	r := c.receiveNow(in, far, m, flags)
	if r.Errno != unix.EAGAIN || flags&unix.MSG_DONTWAIT != 0 || !relay.Blocks(far) {
		return r
	}
	return c.Later(true, func() trap.Reply {
		if err := c.Wait(timeout(far, unix.SO_RCVTIMEO), func(pause time.Duration) bool {
			if trap.Readable(far, pause) {
				r = c.receiveNow(in, far, m, flags)
			}
			return r.Errno != unix.EAGAIN
		}); err != nil {
			return trap.Result(err)
		}
		return r
	})
}

func (c *Call) receiveNow(s *standIn, far int, m message, flags int) trap.Reply {
	var room uint64
	for _, p := range m.parts {
		room += min(p.size, maxDatagramBytes)
	}
	buf := make([]byte, min(room, maxDatagramBytes))
	size, from, err := s.receive(far, buf, flags&unix.MSG_PEEK != 0)
	if err != nil {
		return trap.Result(err)
	}
	data := buf[:min(size, len(buf))]
	rest := data
	for i := 0; len(rest) > 0; i++ {
		n := min(uint64(len(rest)), m.parts[i].size)
		err = errors.Join(err, c.Store(m.parts[i].address, rest[:n]))
		rest = rest[n:]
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
		err = errors.Join(err, c.Store(m.header+controlLengthOffset, tail[:]))
	}
	switch {
	case err != nil:
		return trap.Result(err)
	case flags&unix.MSG_TRUNC != 0:
		return trap.Succeed(size)
	}
	return trap.Succeed(len(data))
}
