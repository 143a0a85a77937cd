package relay

import (
	"fmt"
	"net"
	"slices"

	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/netrules"
)

// isConsole goes by the address that was reached, whatever name or pin led there.
func isConsole(conn *net.TCPConn) bool {
	reached := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	return control.PortMarked(reached.Port()) && staysOnThisMachine(conn)
}

// staysOnThisMachine says yes if it cannot tell. A connection to one of our addresses mostly
// comes from that address, but to an interface's second one it comes from the first.
func staysOnThisMachine(conn *net.TCPConn) bool {
	reached := conn.RemoteAddr().(*net.TCPAddr).IP
	if reached.IsLoopback() || reached.Equal(conn.LocalAddr().(*net.TCPAddr).IP) {
		return true
	}
	ours, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(ours, func(own net.Addr) bool {
		network, isIP := own.(*net.IPNet)
		return isIP && network.IP.Equal(reached)
	})
}

// ConsoleDenial refuses a connection to a console.
func ConsoleDenial(port uint16) netrules.Decision {
	return netrules.Decision{Policies: []string{"sandboxd"},
		Reason: fmt.Sprintf("Port %d of this machine is sandboxd's console or another of its own listeners, so no policy lets a tool reach it.", port)}
}
