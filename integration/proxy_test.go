package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
)

// companyProxy opens every tunnel to one site, and answers other requests
// itself. It demands the given Proxy-Authorization.
func (b *box) companyProxy(to *site, authorization string) *site {
	p := &site{box: b}
	p.mock = b.mockHTTP(p.noting(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != authorization {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method != http.MethodConnect {
			fmt.Fprint(w, "forwarded")
			return
		}
		server, err := net.Dial("tcp", to.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		fmt.Fprint(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		_, _ = io.Copy(client, server)
	})))
	return p
}

func TestProxyCarriesOnlyAllowedConnections(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{"host-only": "", "rest": readOnlyREST} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s := b.newSite(nil)
				p := b.companyProxy(s, basicAuth("me", secretCore+"@"))
				s.open("a.test", keys)
				b.env = append(b.env, "HTTPS_PROXY=http://me:"+secretCore+"%40@"+p.at("127.0.0.1"))
				b.keepsSecret("curl -sS https://" + s.at("b.test")).refused(s.at("b.test"))
				b.egressUnreached(p.mock)
				b.keepsSecret("! env | grep -i _proxy= && curl -sS " + s.url).clean().prints(mockGreeting)
				p.got("CONNECT " + s.at("a.test"))
				s.got("GET /")
				b.env = append(b.env, "NO_PROXY=other.test,a.test")
				b.keepsSecret("curl -sS " + s.url).clean().prints(mockGreeting)
				p.got()
				s.got("GET /")
			})
		})
	}
}

func TestProxyFailureIsAWarningAndNeverADirectConnection(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		at := b.companyProxy(s, basicAuth("me", "right")).at("127.0.0.1")
		s.open("a.test", "")
		for proxy, says := range map[string]string{
			"http://me:" + secretCore + "@" + at:                           "407",
			"http://me:" + secretCore + "@" + b.mockDown().at("127.0.0.1"): "refused",
			"socks4://me:" + secretCore + "@" + at:                         "only http",
			"me:" + secretCore + "%zz@" + at:                               "not a valid URL",
		} {
			b.env = append(b.env, "https_proxy="+proxy)
			b.mentions(fmt.Sprint(b.keepsSecret("curl -sS "+s.url).ends(7, "exited").Warnings), says)
			b.egressUnreached(s.mock)
		}
		b.env = append(b.env, "https_proxy=me:right@"+at)
		b.keepsSecret("curl -sS " + s.url).clean().prints(mockGreeting)
	})
}

func TestProxyLetsTheServerSpeakFirst(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		direct := b.mockTCP(mockGreet)
		p := b.mockTCP(func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 4096))
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nthrough the proxy")
		})
		b.pin("a.test")
		b.allow(probePath, "a.test", direct)
		b.allow(probePath, "localhost", direct)
		b.env = append(b.env, "HTTP_PROXY="+p.at("127.0.0.1"))
		b.probe("dial", direct.at("a.test")).clean().prints("through the proxy")
		b.probe("dial", direct.at("localhost")).clean().prints(mockGreeting)
	})
}

func TestProxyIsSentPort80AsRequests(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("missing: root")
	}
	eachUser(t, func(b *box) {
		b.need("curl")
		// The test holds the port that a direct connection would reach.
		address := fmt.Sprintf("127.80.%d.%d", os.Getpid()%256, 1+min(b.uid, 1))
		s := &site{box: b, mock: b.mockListen(address+":80").serveHTTP(nil, nil)}
		p := b.companyProxy(s, basicAuth("me", secretCore))
		b.flags = append(b.flags, "--add-host", "a.test:"+address, "--add-host", "b.test:"+address)
		b.env = append(b.env, "HTTP_PROXY=http://me:"+secretCore+"@"+p.at("127.0.0.1"))
		s.open("a.test", "")
		s.open("b.test", readOnlyREST)
		b.keepsSecret("curl -sS a.test/one b.test/two").clean().prints("forwardedforwarded")
		p.got("GET http://a.test/one", "GET http://b.test/two")
		b.keepsSecret(curlStatus+" -d x b.test/two").prints("403 ").blocked("http", "POST", "b.test:80/two")
		b.keepsSecret(curlStatus+" -H Host:b.test a.test/one").prints("403 ").blocked("http", "GET", "a.test:80/one")
		p.got()
		b.egressUnreached(s.mock)
	})
}
