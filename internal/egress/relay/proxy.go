package relay

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/sandboxd/sandboxd/netrules"
)

const (
	httpPort           = 80
	httpsPort          = 443
	maxProxyReplyBytes = 16 << 10
	// proxiedLookup is how long a name gets to resolve here, where often none does.
	proxiedLookup = 2 * time.Second
)

// ProxyFunc returns the company's proxy for a URL, as http.ProxyFromEnvironment does.
type ProxyFunc func(*http.Request) (*url.URL, error)

// ProxyFromEnvironment is net/http's, with ALL_PROXY for a scheme that has no
// variable of its own. It fails on a malformed variable, which net/http would
// pass over for a direct connection or read as some other host.
func ProxyFromEnvironment(r *http.Request) (*url.URL, error) {
	value := cmp.Or(eitherCase(r.URL.Scheme+"_proxy"), eitherCase("all_proxy"))
	if value == "" {
		return nil, nil //nolint:nilnil // no proxy, as in net/http
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	// A password with a bare slash, ? or # leaves the real host after the URL's.
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.ErrUnsupported
	}
	config := httpproxy.Config{HTTPProxy: value, HTTPSProxy: value, NoProxy: eitherCase("no_proxy")}
	return config.ProxyFunc()(r.URL)
}

func eitherCase(name string) string { return cmp.Or(os.Getenv(strings.ToUpper(name)), os.Getenv(name)) }

// ProxyError is a failure of the proxy itself, which the operator should hear of.
type ProxyError struct{ error }

// Route says how a connection leaves this machine.
type Route struct {
	Proxy *url.URL // nil means directly
	// Forwards means that the proxy is sent the requests. Most refuse to open
	// a tunnel to port 80.
	Forwards bool
}

// Route picks the proxy. The port stands in for the scheme, which is not known yet.
func (d Dialer) Route(allowed netrules.Decision) (Route, error) {
	conn := allowed.Connection()
	if d.Proxy == nil || allowed.Local() {
		return Route{}, nil
	}
	for _, scheme := range likelySchemes(conn.Port) {
		proxy, err := d.Proxy(&http.Request{URL: &url.URL{Scheme: scheme, Host: joinPort(conn.Host.String(), conn.Port)}})
		switch {
		// Neither message quotes the variable, which may hold a password.
		case err != nil:
			return Route{}, ProxyError{errors.New("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a valid URL")}
		case proxy != nil && isSOCKS(proxy):
			return Route{Proxy: proxy}, nil
		case proxy != nil && proxy.Scheme != "http":
			return Route{}, ProxyError{fmt.Errorf("the proxy's scheme is %q, and only http and socks5 are supported", proxy.Scheme)}
		case proxy != nil:
			forwards := conn.Port == httpPort && !allowed.Raw() && !allowed.BindsAddresses()
			return Route{Proxy: proxy, Forwards: forwards}, nil
		}
	}
	return Route{}, nil
}

func likelySchemes(port uint16) []string {
	switch port {
	case httpPort:
		return []string{"http"}
	case httpsPort:
		return []string{"https"}
	}
	return []string{"https", "http"}
}

func joinPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func (d Dialer) dialThrough(ctx context.Context, route Route, host netrules.Host, port uint16, allowed netrules.Decision) (*net.TCPConn, error) {
	name, err := d.nameForProxy(ctx, host, allowed)
	if err != nil {
		return nil, err
	}
	target := joinPort(name, port)
	conn, err := route.open(ctx, target)
	if err != nil {
		return nil, ProxyError{fmt.Errorf("the proxy at %s did not connect to %s: %w", route.proxyAddress(), target, err)}
	}
	return conn.(*net.TCPConn), nil
}

// nameForProxy returns the host, since the proxy's own rules go by name. Under
// allowed_ips it returns the address that was checked.
func (d Dialer) nameForProxy(ctx context.Context, host netrules.Host, allowed netrules.Decision) (string, error) {
	bound := allowed.BindsAddresses()
	if !bound && allowed.NamesExactly() {
		return host.String(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, proxiedLookup)
	defer cancel()
	addrs, err := d.checkedAddresses(ctx, host, allowed)
	_, denied := errors.AsType[Denied](err)
	switch {
	case denied, bound && err != nil:
		return "", err
	case bound:
		return addrs[0].Unmap().String(), nil
	}
	return host.String(), nil
}

func (r Route) proxyAddress() string {
	switch {
	case r.Proxy.Port() != "":
		return r.Proxy.Host
	case isSOCKS(r.Proxy):
		return joinPort(r.Proxy.Hostname(), socksPort)
	}
	return joinPort(r.Proxy.Hostname(), httpPort)
}

// open connects to the proxy, and through it to target unless the proxy forwards requests.
func (r Route) open(ctx context.Context, target string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.proxyAddress())
	if err != nil || r.Forwards {
		return conn, err
	}
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	if isSOCKS(r.Proxy) {
		err = openSOCKS(conn, r.Proxy, target)
	} else {
		err = openTunnel(conn, r.Proxy, target)
	}
	inTime := stopWatching()
	if err != nil || !inTime {
		conn.Close()
		return nil, cmp.Or(err, ctx.Err())
	}
	return conn, nil
}

// byteByByte keeps a bufio.Reader from reading past the proxy's reply, into the
// server's own greeting. See TestProxyLetsTheServerSpeakFirst.
type byteByByte struct{ from io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.from.Read(p[:min(len(p), 1)]) }

func openTunnel(conn net.Conn, proxy *url.URL, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": {"sandboxd"}}}
	if password, _ := proxy.User.Password(); proxy.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxProxyReplyBytes)}), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return errors.New("its reply is not HTTP")
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
