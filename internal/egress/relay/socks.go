package relay

import (
	"net"
	"net/url"

	"golang.org/x/net/proxy"
)

const socksPort = 1080

// isSOCKS also takes socks://, which desktops write for a SOCKS5 proxy.
func isSOCKS(u *url.URL) bool {
	return u.Scheme == "socks5" || u.Scheme == "socks5h" || u.Scheme == "socks"
}

// openSOCKS asks the proxy at the other end of conn to connect to target.
func openSOCKS(conn net.Conn, u *url.URL, target string) error {
	var login *proxy.Auth
	if u.User != nil {
		password, _ := u.User.Password()
		login = &proxy.Auth{User: u.User.Username(), Password: password}
	}
	dialer, err := proxy.SOCKS5("tcp", conn.RemoteAddr().String(), login, dialled{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", target)
	return err
}

// dialled is a dialer whose connection has been made already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
