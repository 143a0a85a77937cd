package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// redirectingSite redirects /go/PATH to PATH on b.test, and /to to the URL in its query.
func (b *box) redirectingSite() *site {
	var s *site
	s = b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, redirects := strings.CutPrefix(r.URL.Path, "/go/")
		switch {
		case redirects:
			http.Redirect(w, r, "https://"+s.at("b.test")+"/"+path, http.StatusFound)
		case r.URL.Path == "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		default:
			fmt.Fprint(w, mockGreeting)
		}
	}))
	return s
}

func TestFollowRedirectsFetchesOneURLAndOpensNoHost(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.redirectingSite()
		s.open("a.test", "access: full, follow_redirects: true")
		b.sh("curl -sS -H 'Authorization: mine' %s/go/go/file", s.url).clean().prints(mockGreeting)
		s.got("GET /go/go/file mine", "GET /go/file", "GET /file")
		b.sh("curl -sS https://%s/file", s.at("b.test")).blocked("network", "connect", s.at("b.test"))
		b.sh("curl -sSL -d x %s/go/file", s.url).blocked("network", "connect", s.at("b.test"))
		s.got("POST /go/file")

		// A server that only this machine can reach.
		local := b.mockHTTPS(nil, "localhost")
		for _, host := range []string{"localhost", "127.0.0.1"} {
			b.sh("%s '%s/to?https://%s/'", curlStatus, s.url, local.at(host)).prints("302 ")
		}
		b.egressUnreached(local)
		b.sh("%s %s%s/file", curlStatus, s.url, strings.Repeat("/go", 6)).prints("302 ")
		s.take()

		b.forbidMerging("true")
		b.sh("%s '%s/to?https://%s/1/merge'", curlStatus, s.url, s.at("b.test")).prints("403 ").blocked("http", "GET", "")
		s.got("GET /to?https://" + s.at("b.test") + "/1/merge")
	})
}

func TestRedirectsAreTheToolsToFollowUnlessThePolicySaysSo(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.redirectingSite()
		s.open("a.test", readOnlyREST)
		b.sh("curl -sSL %s/go/file", s.url).blocked("network", "connect", s.at("b.test"))
		s.open("a.test", readOnlyREST+", follow_redirects: true")
		s.open("b.test", "rules: [{allow: {method: GET, path: /other}}]")
		b.sh("curl -sSL %s/go/file", s.url).blocked("http", "GET", s.at("b.test")+"/file")
		s.got("GET /go/file", "GET /go/file")
	})
}

// socksProxy leads every connection to one site, and notes the login and the name asked for.
func (b *box) socksProxy(to *site) *site {
	p := &site{box: b}
	p.mock = b.mockTCP(func(client *net.TCPConn) {
		read := func(n int) []byte {
			data := make([]byte, n)
			_, _ = io.ReadFull(client, data)
			return data
		}
		counted := func() []byte { return read(int(read(1)[0])) }
		read(1)
		counted() // the ways to log in
		fmt.Fprint(client, "\x05\x02")
		read(1)
		login := fmt.Sprintf("%s:%s", counted(), counted())
		fmt.Fprint(client, "\x01\x00")
		read(4)
		name := counted()
		read(2)
		p.mu.Lock()
		p.seen = append(p.seen, fmt.Sprintf("%s %s", login, name))
		p.mu.Unlock()
		server, err := net.Dial("tcp", to.Addr().String())
		if err != nil {
			return
		}
		fmt.Fprint(client, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	})
	return p
}

func TestAllProxyIsFollowedInBothForms(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", readOnlyREST)
		socks := b.socksProxy(s)
		web := b.companyProxy(s, "")
		fetch := func(variable string) {
			b.Helper()
			b.env = append(b.env, variable)
			b.sh("curl -sS %s", s.url).clean().prints(mockGreeting)
		}
		fetch("all_proxy=" + web.at("127.0.0.1"))
		web.got("CONNECT " + s.at("a.test"))
		for _, scheme := range []string{"socks5", "socks5h", "socks"} {
			fetch("ALL_PROXY=" + scheme + "://me:pw@" + socks.at("127.0.0.1"))
			socks.got("me:pw a.test")
		}
		b.sh("curl -sS https://%s", s.at("b.test")).blocked("network", "connect", s.at("b.test"))
		fetch("HTTPS_PROXY=" + web.at("127.0.0.1"))
		web.got("CONNECT " + s.at("a.test"))
		b.env = append(b.env, "HTTPS_PROXY=")
		fetch("NO_PROXY=a.test")
		socks.got()
	})
}
