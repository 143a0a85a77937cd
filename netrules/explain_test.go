package netrules

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFixIsSmall(t *testing.T) {
	want := `version: 1
network_policies:
  allow_curl_b_test_443:
    endpoints:
      - host: b.test
        protocol: rest
        enforcement: enforce
        access: read-only
        port: 443
    binaries:
      - path: /kit/curl
`
	if got := new(Rules).Decide(dial(curl, "b.test", 443)).Lacks.Fix(); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestFixWorksAddedOrPasted(t *testing.T) {
	for _, c := range []struct{ endpoint, binary, host, addr string }{
		{"host: a.test", curl, "b.test", "8.8.8.8"},
		{"host: a.test", curl, "::1", "::1"},
		{"host: a.test, tls: skip, protocol: tcp", "/kit/git", "a.test", "8.8.8.8"},
		{"host: a.test, protocol: rest, access: read-only", "/kit/git", "a.test", "8.8.8.8"},
		{"allowed_ips: [10.0.0.0/8]", "/kit/git", "a.test", "10.0.0.1"},
		{"allowed_ips: [10.0.0.0/8]", curl, "localhost", "127.0.0.1"},
		{"host: '*.b.test', tls: skip", curl, "a.b.test", "10.0.0.1"},
		{"host: localhost, tls: skip", "/kit/git", "127.0.0.1", "127.0.0.1"},
	} {
		decide := func(r *Rules) Decision {
			return r.Decide(dial(c.binary, c.host, 1)).CheckAddresses(addresses(c.addr), false)
		}
		base, dir := policy(curl, "port: 1, "+c.endpoint), t.TempDir()
		d := decide(compile(base))
		if d.Allowed || d.Lacks.Fix() == "" {
			t.Fatalf("%v: %+v", c, d)
		}
		added := must(policies.Load(write(t, dir+"/p.yaml", base), write(t, dir+"/fix.yaml", d.Lacks.Fix())))
		_, entry, _ := strings.Cut(d.Lacks.Fix(), "network_policies:\n")
		if !decide(must(Compile(added, "/w", "/h"))).Allowed || !decide(compile(base+entry)).Allowed {
			t.Errorf("%v is not fixed by:\n%s", c, d.Lacks.Fix())
		}
		if strings.Contains(c.endpoint, "read-only") && !strings.Contains(d.Lacks.Fix(), "access: read-only") {
			t.Errorf("the fix drops the request rules:\n%s", d.Lacks.Fix())
		}
	}
}

func TestNoFixWhereNoneWouldWork(t *testing.T) {
	r := compile(policy(curl, "host: a.test, port: 1", "port: 2, allowed_ips: [10.0.0.0/8]"))
	for name, d := range map[string]Decision{
		"link-local":          r.Decide(dial(curl, "169.254.169.254", 80)),
		"control-plane port":  r.Decide(dial(curl, "b.test", 2379)),
		"outside allowed_ips": r.Decide(dial("/kit/git", "8.8.8.8", 2)),
		"name on loopback":    r.Decide(dial(curl, "a.test", 1)).CheckAddresses(addresses("127.0.0.1"), false),
		"unknown binary":      r.Decide(dial("", "a.test", 1)),
		"unwritable path":     r.Decide(dial("/w/a\n      - path: /x", "a.test", 1)),
	} {
		if d.Allowed || d.Lacks.Fix() != "" || d.Reason == "" {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func FuzzFixAllowsOnlyTheCaller(f *testing.F) {
	for _, seed := range []string{"/**", "/w/*", "/w/{a,b}*", "/w/a?", "/w/a\n      - path: /**", "/w/${workdir}", "/w/a: b #", "/w/\xff", `/w/\*`} {
		f.Add(seed, "/w/ab")
	}
	f.Fuzz(func(t *testing.T, binary, other string) {
		d := new(Rules).Decide(dial(binary, "a.test", 1))
		if strings.ContainsAny(d.Reason, "\n\x1b") {
			t.Fatalf("raw control character in %q", d.Reason)
		}
		if d.Lacks.Fix() == "" || resolve(binary) != binary || resolve(other) != other {
			return // the kernel never reports a path that holds a symlink
		}
		r := compile(d.Lacks.Fix())
		if !r.Decide(dial(binary, "a.test", 1)).Allowed || other != binary && r.Decide(dial(other, "a.test", 1)).Allowed {
			t.Fatalf("for %q and not %q:\n%s", binary, other, d.Lacks.Fix())
		}
	})
}
