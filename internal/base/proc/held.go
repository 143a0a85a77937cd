package proc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// SocketIsHeld reports whether some process still has a descriptor for the TCP
// socket with these IPv4 addresses. A closed one lingers in the kernel, without an inode.
func SocketIsHeld(local, remote netip.AddrPort) bool {
	held, err := heldByNetlink(local, remote)
	if err != nil {
		// The socket is gone or the tcp_diag module is missing: both give ENOENT.
		return heldByProc(local, remote)
	}
	return held
}

func heldByNetlink(local, remote netip.AddrPort) (bool, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	// struct inet_diag_req_v2, after its header. It also finds an IPv6 socket with mapped addresses.
	var request struct {
		Header                unix.NlMsghdr
		Family, Protocol      uint8
		_                     [2]byte
		States                uint32
		LocalPort, RemotePort [2]byte
		Local, Remote         [16]byte
		Interface             uint32
		Cookie                uint64
	}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	request.Family = unix.AF_INET
	request.Protocol = unix.IPPROTO_TCP
	request.Interface = loopbackIndex // a socket that is tied to a device is found only by it
	request.Cookie = ^uint64(0)       // any
	binary.BigEndian.PutUint16(request.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.RemotePort[:], remote.Port())
	copy(request.Local[:], local.Addr().Unmap().AsSlice())
	copy(request.Remote[:], remote.Addr().Unmap().AsSlice())
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return false, err
	}
	if _, err := unix.Write(fd, message); err != nil {
		return false, err
	}
	const inodeAt = unix.SizeofNlMsghdr + 68 // in struct inet_diag_msg
	reply := make([]byte, 1024)
	n, err := unix.Read(fd, reply)
	if err != nil {
		return false, err
	}
	if n < inodeAt+4 || binary.NativeEndian.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return false, errors.ErrUnsupported
	}
	return binary.NativeEndian.Uint32(reply[inodeAt:]) != 0, nil
}

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

func heldByProc(local, remote netip.AddrPort) bool {
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile("/proc/net/" + name) // tcp6 is absent without IPv6
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) >= 10 && strings.HasSuffix(fields[1], inProcTable(local)) && strings.HasSuffix(fields[2], inProcTable(remote)) {
				return fields[9] != "0"
			}
		}
	}
	return false
}

// inProcTable spells an IPv4 address as /proc/net/tcp does, which is also how its mapped form ends.
func inProcTable(addr netip.AddrPort) string {
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(addr.Addr().Unmap().AsSlice()), addr.Port())
}
