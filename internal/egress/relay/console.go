package relay

import (
	"fmt"
	"net"

	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/netrules"
)

// isConsole goes by the address that was reached, whatever name or pin led there.
func isConsole(conn *net.TCPConn) bool {
	reached := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	// A connection to one of this machine's own addresses comes from that address.
	isOurs := reached.Addr().Unmap().IsLoopback() || reached.Addr() == conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr()
	return isOurs && control.PortMarked(reached.Port())
}

// ConsoleDenial refuses a connection to a console.
func ConsoleDenial(port uint16) netrules.Decision {
	return netrules.Decision{Policies: []string{"sandboxd"},
		Reason: fmt.Sprintf("Port %d of this machine is sandboxd's console or another of its own listeners, so no policy lets a tool reach it.", port)}
}
