package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/netrules"
)

const (
	dialTimeout = time.Minute
	// headStart is how long one address gets before the next is tried beside it.
	headStart = 250 * time.Millisecond
)

// Dialer reaches upstream servers.
type Dialer struct {
	// Pins replaces the lookup of some names.
	Pins map[netrules.Host][]netip.Addr
	// Lookup resolves the rest. Nil means the host's resolver.
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)
	// Proxy picks the company's proxy. Nil means none.
	Proxy ProxyFunc
	// Budget pays for every socket, and OverBudget hears when it cannot.
	Budget     *descriptors.Account
	OverBudget func()

	// connect lets tests of the address rules run with no way to dial.
	connect func(ctx context.Context, addrs []netip.Addr, port uint16) (*net.TCPConn, error)
}

// Denied is the error for a connection that the address rules refuse.
type Denied struct{ netrules.Decision }

func (d Denied) Error() string { return d.Reason }

// Dial resolves an allowed host once, checks every address, and dials only
// what it checked. A name that answers differently next time gains nothing.
func (d Dialer) Dial(ctx context.Context, host netrules.Host, port uint16, allowed netrules.Decision) (*net.TCPConn, error) {
	lasting := d.Budget.Take(1)
	spare := d.Budget.Take(1) // a lookup asks two questions at once
	defer spare.Release()
	if lasting == nil || spare == nil {
		lasting.Release()
		d.OverBudget()
		return nil, unix.ENOBUFS
	}
	conn, err := d.dial(ctx, host, port, allowed)
	// Afterwards, as a console marks its port before it listens: none can start in between.
	if conn != nil && isConsole(conn) {
		conn.Close()
		conn = nil
		err = Denied{ConsoleDenial(port)}
	}
	if conn == nil {
		lasting.Release()
	} else {
		lasting.TieTo(conn)
	}
	return conn, err
}

func (d Dialer) dial(ctx context.Context, host netrules.Host, port uint16, allowed netrules.Decision) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	route, err := d.Route(allowed)
	if err != nil {
		return nil, err
	}
	if route.Proxy != nil {
		return d.dialThrough(ctx, route, host, port, allowed)
	}
	addrs, err := d.checkedAddresses(ctx, host, allowed)
	switch {
	case err != nil:
		return nil, err
	case d.connect != nil:
		return d.connect(ctx, addrs, port)
	}
	return d.dialFirst(ctx, addrs, port)
}

func (d Dialer) checkedAddresses(ctx context.Context, host netrules.Host, allowed netrules.Decision) (addrs []netip.Addr, err error) {
	addrs, pinned := d.Pins[host]
	literal, isLiteral := host.Addr()
	switch {
	case pinned:
	case isLiteral:
		addrs = []netip.Addr{literal}
	case allowed.Local():
		addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	default:
		addrs, err = d.lookup(ctx, host.String())
		if err != nil {
			return nil, err
		}
	}
	if checked := allowed.CheckAddresses(addrs, pinned); !checked.Allowed {
		return nil, Denied{checked}
	}
	return addrs, nil
}

// StaysLocal reports whether every direct connection to the host is over loopback.
func (d Dialer) StaysLocal(allowed netrules.Decision) bool {
	if addrs, pinned := d.Pins[allowed.Connection().Host]; pinned {
		return !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !addr.IsLoopback() })
	}
	return allowed.Local()
}

// Recheck narrows a new policy's decision by the address that conn has reached.
func (d Dialer) Recheck(conn *net.TCPConn, allowed netrules.Decision) netrules.Decision {
	// Behind a proxy the address is not known, so allowed_ips cannot be shown to hold.
	if route, _ := d.Route(allowed); route.Proxy != nil && !allowed.BindsAddresses() {
		return allowed
	}
	_, pinned := d.Pins[allowed.Connection().Host]
	reached := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	return allowed.CheckAddresses([]netip.Addr{reached}, pinned)
}

func (d Dialer) lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	if d.Lookup != nil {
		return d.Lookup(ctx, name)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

// dialFirst returns the first connection that succeeds. net.Dialer does the
// same only for a name that it resolves itself, after our check.
func (d Dialer) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (*net.TCPConn, error) {
	dial := func(addr netip.Addr) (*net.TCPConn, error) {
		return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr.Unmap(), port))
	}
	if len(addrs) == 1 {
		return dial(addrs[0])
	}
	won := make(chan *net.TCPConn)
	failed := make(chan error, len(addrs))
	attempt := func(addr netip.Addr, lease *descriptors.Lease) {
		defer lease.Release()
		conn, err := dial(addr)
		if err != nil {
			failed <- err
			return
		}
		select {
		case won <- conn:
		case <-ctx.Done():
			conn.Close()
			failed <- ctx.Err()
		}
	}
	var errs []error
	for started := 0; len(errs) < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			next = time.After(headStart)
			// A name can have any number of addresses that never answer. Dial has paid for two at once.
			var lease *descriptors.Lease
			paid := started-len(errs) < 2
			if !paid {
				lease = d.Budget.Take(1)
			}
			if paid || lease != nil {
				go attempt(addrs[started], lease)
				started++
			}
		}
		select {
		case conn := <-won:
			return conn, nil
		case err := <-failed:
			errs = append(errs, err)
		case <-next:
		}
	}
	return nil, errors.Join(append(errs, errors.New("no address answered"))...)
}
