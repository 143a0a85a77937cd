package trap

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// smallestPage bounds one read of a string, which may end just before an
// unmapped page.
const smallestPage = 4096

type transfer func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error)

func (n *Notification) copy(move transfer, address uint64, buf []byte) error {
	if len(buf) == 0 {
		return nil
	}
	local := [1]unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}
	remote := [1]unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}
	moved, err := move(int(n.Thread), local[:], remote[:], 0)
	if err == nil && moved < len(buf) {
		return unix.EFAULT
	}
	return err
}

// Read fills buf from the caller's memory.
func (n *Notification) Read(address uint64, buf []byte) error {
	return n.copy(unix.ProcessVMReadv, address, buf)
}

// Write copies buf to the caller's memory.
func (n *Notification) Write(address uint64, buf []byte) error {
	return n.copy(unix.ProcessVMWritev, address, buf)
}

// String reads a NUL-terminated string that is shorter than limit.
func (n *Notification) String(address uint64, limit int) (string, error) {
	var chunk [256]byte
	var text []byte
	for len(text) < limit {
		part := chunk[:min(len(chunk), limit-len(text), int(smallestPage-address%smallestPage))]
		if err := n.Read(address, part); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(part, 0); end >= 0 {
			return string(text) + string(part[:end]), nil
		}
		text = append(text, part...)
		address += uint64(len(part))
	}
	return "", unix.ENAMETOOLONG
}
