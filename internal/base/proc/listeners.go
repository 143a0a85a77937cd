package proc

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const tcpListen = 10 // TCP_LISTEN

// Listener is a listening TCP socket of any process.
type Listener struct {
	Addr  netip.AddrPort
	Inode uint64
}

// Listeners lists the network namespace's TCP listeners.
func Listeners() ([]Listener, error) {
	if found, err := listenersByNetlink(); err == nil {
		return found, nil
	}
	// The tcp_diag module is missing. The files take milliseconds to read.
	return listenersFromProc()
}

func listenersByNetlink() ([]Listener, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// An nlmsghdr and an inet_diag_req, the request that covers both families.
	const (
		getSockets  = 18
		requestSize = unix.SizeofNlMsghdr + 60
		replySize   = 72
	)
	order := binary.NativeEndian
	request := make([]byte, requestSize)
	order.PutUint32(request, requestSize)
	order.PutUint16(request[4:], getSockets)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	order.PutUint32(request[unix.SizeofNlMsghdr+52:], 1<<tcpListen)
	if _, err := unix.Write(fd, request); err != nil {
		return nil, err
	}
	var found []Listener
	for buf := make([]byte, 8192); ; {
		n, err := unix.Read(fd, buf)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE && len(m.Data) >= 4 && order.Uint32(m.Data) == 0 {
				return found, nil
			}
			if m.Header.Type != getSockets || len(m.Data) < replySize {
				return nil, errors.ErrUnsupported
			}
			addr := netip.AddrFrom16([16]byte(m.Data[8:])).Unmap()
			if m.Data[0] == unix.AF_INET {
				addr = netip.AddrFrom4([4]byte(m.Data[8:]))
			}
			found = append(found, Listener{netip.AddrPortFrom(addr, binary.BigEndian.Uint16(m.Data[4:])), uint64(order.Uint32(m.Data[68:]))})
		}
	}
}

func listenersFromProc() ([]Listener, error) {
	var found []Listener
	for _, name := range []string{"tcp", "tcp6"} {
		table, err := os.ReadFile("/proc/net/" + name)
		if err != nil && (name == "tcp" || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) < 10 || fields[3] != "0A" {
				continue
			}
			hexAddr, hexPort, _ := strings.Cut(fields[1], ":")
			raw, _ := hex.DecodeString(hexAddr)
			for word := range slices.Chunk(raw, 4) {
				slices.Reverse(word) // printed as little-endian words
			}
			addr, ok := netip.AddrFromSlice(raw)
			port, errPort := strconv.ParseUint(hexPort, 16, 16)
			inode, errInode := strconv.ParseUint(fields[9], 10, 64)
			if !ok || errPort != nil || errInode != nil {
				return nil, fmt.Errorf("/proc/net/%s: cannot read %q", name, line)
			}
			found = append(found, Listener{netip.AddrPortFrom(addr.Unmap(), uint16(port)), inode})
		}
	}
	return found, nil
}
