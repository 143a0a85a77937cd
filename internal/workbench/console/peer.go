package console

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/user"
	"strconv"
	"strings"
)

// peer is the local user whose program sent a request.
type peer struct {
	uid  int
	name string
}

// peerOf asks the kernel who owns the other end of the request's connection.
func peerOf(r *http.Request) (peer, error) {
	theirs, err := netip.ParseAddrPort(r.RemoteAddr)
	ours, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || !isTCP {
		return peer{}, errors.New("the request did not come over TCP")
	}
	// Java and others reach an IPv4 address through an IPv6 socket.
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile("/proc/net/" + table) // there is no tcp6 without IPv6
		local := spellAddress(theirs, table == "tcp6")
		remote := spellAddress(ours.AddrPort(), table == "tcp6")
		for line := range strings.Lines(string(text)) {
			const established = "01" // a socket that has closed is listed as root's
			row := strings.Fields(line)
			if len(row) > 7 && row[1] == local && row[2] == remote && row[3] == established {
				return peerWithID(row[7])
			}
		}
	}
	return peer{}, errors.New("the kernel does not say who sent the request")
}

// spellAddress writes an address as /proc/net does: in words of the machine's own byte order.
func spellAddress(address netip.AddrPort, asIPv6 bool) string {
	raw := address.Addr().Unmap().AsSlice()
	if asIPv6 {
		whole := address.Addr().As16()
		raw = whole[:]
	}
	var text strings.Builder
	for ; len(raw) > 0; raw = raw[4:] {
		fmt.Fprintf(&text, "%08X", binary.NativeEndian.Uint32(raw))
	}
	return fmt.Sprintf("%s:%04X", &text, address.Port())
}

func peerWithID(id string) (peer, error) {
	uid, err := strconv.Atoi(id)
	if account, unknown := user.LookupId(id); unknown == nil {
		return peer{uid, account.Username}, err
	}
	return peer{uid, id}, err
}
