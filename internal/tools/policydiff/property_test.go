package policydiff

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// dice replays a list of choices, so that changing one gives a similar policy.
// Unrelated policies nearly always widen, which would test nothing.
type dice struct {
	rolls []int
	used  int
}

func (d *dice) pick(options ...string) string {
	d.used++
	return options[d.rolls[d.used-1]%len(options)]
}

// holdAgainst compares pairs of similar policies. Where diff sees no widening,
// the new one must allow no action that the old one refuses.
func holdAgainst(t *testing.T, pairs int, workdir string, write func(*dice) string, allowed func(*policies.Policy) map[string]bool) {
	random := rand.New(rand.NewPCG(1, 2))
	var truly, proved int
	for range pairs {
		d := &dice{}
		for range 128 {
			d.rolls = append(d.rolls, random.IntN(1<<20))
		}
		texts := [2]string{write(d)}
		for range 1 + random.IntN(3) {
			d.rolls[random.IntN(d.used)] = random.IntN(1 << 20)
		}
		d.used = 0
		texts[1] = write(d)
		first, err1 := policies.Parse("first", []byte(texts[0]))
		second, err2 := policies.Parse("second", []byte(texts[1]))
		if err1 != nil || err2 != nil || texts[0] == texts[1] {
			continue
		}
		sides := [2]named{{Policy: first, name: "first"}, {Policy: second, name: "second"}}
		actions := [2]map[string]bool{allowed(first), allowed(second)}
		if actions[0] == nil || actions[1] == nil {
			continue
		}
		if same := compare(sides[0], sides[0], workdir); len(same.Wider)+len(same.Narrower) > 0 {
			t.Fatalf("differs from itself: %v\n%s", same, texts[0])
		}
		for before, after := range [2]int{1, 0} {
			gained := ""
			for action := range actions[after] {
				if !actions[before][action] {
					gained = max(gained, action)
				}
			}
			widens := compare(sides[before], sides[after], workdir).Widens
			if gained != "" && !widens {
				t.Fatalf("missed %s\nold:\n%s\nnew:\n%s", gained, texts[before], texts[after])
			}
			if gained == "" && len(actions[after]) < len(actions[before]) {
				if truly++; !widens {
					proved++
				}
			}
		}
	}
	t.Logf("%d of %d narrowings were proved", proved, truly)
	// Not all can be: some of these pairs do widen, by an action that is not sampled.
	if truly < 30 || proved < truly/2 {
		t.Errorf("only %d of %d narrowings were proved", proved, truly)
	}
}

func TestNoWideningIsMissed(t *testing.T) {
	t.Run("files", testFiles)
	t.Run("connections", func(t *testing.T) { holdAgainst(t, 300, "/w", writeConnections, connections) })
	t.Run("requests", func(t *testing.T) { holdAgainst(t, 500, "/w", writeRequests, requests) })
}

func testFiles(t *testing.T) {
	work := fsrules.Resolve(t.TempDir())
	paths := []string{"a", "a/b", "a/b/c", "d", "a/new", "d/new"}
	for _, file := range []string{"a/x", "a/.env", "a/b/x", "a/b/sh", "a/b/c/X", "a/b/c/.env", "d/x", "d/private"} {
		paths = append(paths, file)
		mode := map[bool]os.FileMode{true: 0o700, false: 0o755}[file == "d/private"]
		if os.MkdirAll(filepath.Dir(work+"/"+file), 0o755) != nil || os.WriteFile(work+"/"+file, nil, mode) != nil {
			t.Fatal("cannot make", file)
		}
	}
	if os.Symlink("../a/b/x", work+"/d/link") != nil || os.Chmod(work+"/a/b", 0o750) != nil {
		t.Fatal("cannot make the link")
	}
	write := func(d *dice) string {
		place := func() string {
			return `"${workdir}/` + d.pick("a", "a/b", "a/b/c", "d", "a/x", "d/link", "d/private") + `"`
		}
		pattern := func() string {
			return d.pick("none", "other", "**/.env", "a/.env", "a/b", "a/**", "a/*/x", "**/X", "{a,d}/x", "a/b/c/[!x]", "**/[a-x]", "d/link")
		}
		program := func() string {
			return `"${workdir}/` + d.pick("a", "a/*", "a/**", "a/b/x", "d/*", "d", "*/x", "d/link") + `"`
		}
		return fmt.Sprintf("version: 1\nfilesystem_policy: {include_workdir: %s, read_write: [%s], read_only: [%s], read_public: [%s, %s]}\n"+
			"protect: {hidden: [%q], read_only: [%q, %q]}\nexec: {shell: %s%s}\n",
			d.pick("false", "false", "true"), place(), place(), place(), place(), pattern(), pattern(), pattern(),
			d.pick("true", "false"), d.pick("", ", allow: ["+program()+", "+program()+"]"))
	}
	holdAgainst(t, 700, work, write, func(p *policies.Policy) map[string]bool {
		allowed := map[string]bool{}
		for _, root := range []bool{false, true} {
			rules, err := fsrules.Compile(p, fsrules.Host{Workdir: work, ABI: 6, Root: root})
			if err != nil {
				return nil
			}
			for i, path := range paths {
				for _, op := range []fsrules.Op{fsrules.Read, fsrules.Write, fsrules.Create, fsrules.Delete, fsrules.Metadata, fsrules.Exec} {
					if isFile := i >= 6; (isFile || op != fsrules.Exec) && rules.Decide(op, work+"/"+path).Allowed {
						allowed[fmt.Sprint(op, " ", path, " root=", root)] = true
					}
				}
			}
		}
		return allowed
	})
}

func writeEntries(d *dice, count int, endpoint func() string) string {
	text := "version: 1\nnetwork_policies:\n"
	for i := range count {
		text += fmt.Sprintf("  e%d: {binaries: [{path: %q}], endpoints: [{%s}]}\n", i, d.pick("/x/curl", "/x/curl", "/x/git", "/x/*", "/**"), endpoint())
	}
	return text
}

func writeConnections(d *dice) string {
	shared := d.pick("", "", ", tls: skip", ", allowed_ips: [10.0.0.0/8]", ", allowed_ips: [10.0.0.0/9, 8.8.8.8]")
	return writeEntries(d, 2, func() string {
		return fmt.Sprintf("host: %q, ports: [%s]%s", d.pick("a.x.test", "b.x.test", "*.x.test", "**.x.test", "a*.x.test", "localhost", "127.0.0.1", "10.0.0.1"),
			d.pick("443", "443, 80", "443, 6443", "2379, 2380, 10250, 10255"), shared)
	})
}

func chains() [][]string {
	return [][]string{{"/x/curl"}, {"/x/git"}, {"/x/other"}, {"/y/z"}, {"/x/curl", "/x/git"}}
}

func connect(rules *netrules.Rules, chain []string, name string, port uint16) netrules.Decision {
	host, _ := netrules.ParseHost(name)
	return rules.Decide(netrules.Connection{Binary: chain[0], Ancestors: chain[1:], Host: host, Port: port})
}

func connections(p *policies.Policy) map[string]bool {
	rules, _ := netrules.Compile(p, "/w", "/h")
	allowed := map[string]bool{}
	for _, host := range []string{"a.x.test", "ab.x.test", "b.x.test", "c.x.test", "c.d.x.test", "localhost", "10.0.0.1"} {
		for _, port := range []uint16{80, 443, 6443, 10250} {
			// A refusal writes a fix, which is slow, so ask only what some endpoint names.
			parsed, _ := netrules.ParseHost(host)
			if !rules.Names(parsed) || !slices.ContainsFunc(p.Network, func(e policies.Entry) bool { return slices.Contains(e.Endpoints[0].Ports, port) }) {
				continue
			}
			for _, chain := range chains()[:4] {
				d := connect(rules, chain, host, port)
				for _, addr := range []string{"8.8.8.8", "9.9.9.9", "10.0.0.1", "10.200.0.1", "127.0.0.1"} {
					if d := d.CheckAddresses([]netip.Addr{netip.MustParseAddr(addr)}, false); d.Allowed {
						action := fmt.Sprint(chain, host, ":", port, " at ", addr)
						if allowed[action] = true; d.CheckServerName("other.test").Allowed {
							allowed[action+" under another name"] = true
						}
					}
				}
			}
		}
	}
	return allowed
}

func writeRequests(d *dice) string {
	usual := d.pick("rest", "rest", "rest", "graphql", "mcp", "json-rpc", "websocket")
	text := writeEntries(d, 2, func() string {
		protocol := d.pick(usual, usual, usual, usual, "rest", "")
		rule := func() string {
			switch protocol {
			case "graphql":
				return d.pick("operation_type: query", "operation_type: mutation", "operation_type: query, fields: [a]",
					`operation_type: query, fields: [a, "b*"]`, `operation_type: query, operation_name: "N*"`)
			case "mcp":
				return d.pick("method: ping", "method: tools/call", `method: "tools/*"`, "method: tools/call, tool: get", `method: tools/call, tool: "g*"`)
			case "json-rpc":
				return d.pick("method: ping", `method: "*"`, "method: tools/list")
			}
			return d.pick(`method: GET, path: "/**"`, `method: "*", path: "/a/**"`, `method: HEAD, path: "/a/*"`, `method: POST, path: "/{a,b}/x"`,
				`method: GET, path: /a/x`, `method: GET, path: "/**/x", query: {k: "v*"}`, `method: "*", path: "/**"`)
		}
		rules := fmt.Sprintf(", protocol: %s, enforcement: %s, rules: [{allow: {%s}}, {allow: {%s}}]%s%s%s%s", protocol,
			d.pick("enforce", "enforce", "enforce", "audit"), rule(), rule(), d.pick("", ", deny_rules: [{"+rule()+"}]"),
			d.pick("", "", `, path: "/a/**"`, `, path: /a/x`), d.pick("", "", ", allow_encoded_slash: true"), d.pick("", "", ", credential_binding: {provider: T}"))
		if protocol == "" {
			rules = ""
		}
		return fmt.Sprintf("host: %q, port: 443%s", d.pick("*.x.test", "*.x.test", "a*.x.test"), rules)
	})
	return text + fmt.Sprintf("credentials: {T: {from_env: T, endpoints: [%q]}}\n", d.pick("a.x.test:443", "*.x.test:443", "b.x.test:443/a/**", "a.x.test:443/a/x"))
}

func requests(p *policies.Policy) map[string]bool {
	rules, _ := netrules.Compile(p, "/w", "/h")
	samples := [][3]string{{"GET", "/a/x?k=v1"}, {"GET", "/a/b%2Fc"}, {"GET", "/b/x?k=v"}, {"HEAD", "/a/y"}, {"WEBSOCKET_TEXT", "/a/x"}, {"DELETE", "/a/y"}}
	for _, path := range []string{"/a", "/a/x", "/b/x"} {
		samples = append(samples, [3]string{"GET", path})
		for _, body := range []string{`{"query":"{a}"}`, `{"query":"query N{a b}"}`, `{"query":"mutation{c}"}`,
			`"ping"`, `"tools/list"`, `"tools/call","params":{"name":"get"}`, `"tools/call","params":{"name":"go"}`} {
			if !strings.HasPrefix(body, "{") {
				body = `{"jsonrpc":"2.0","id":1,"method":` + body + "}"
			}
			samples = append(samples, [3]string{"POST", path, body})
		}
	}
	allowed := map[string]bool{}
	header := textproto.MIMEHeader{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}}
	for _, host := range []string{"a.x.test", "b.x.test"} {
		for _, chain := range slices.Delete(chains(), 2, 4) {
			d := connect(rules, chain, host, 443)
			for _, s := range samples {
				v := d.DecideRequest(netrules.Request{Method: s[0], Target: s[1], Header: header, Upgrade: strings.HasSuffix(s[1], "v1"),
					Body: func(int64) ([]byte, error) { return []byte(s[2]), nil }})
				if v.Passes() {
					action := fmt.Sprint(chain, host, s)
					if allowed[action] = true; v.Credentials != nil {
						allowed[action+" with the credential"] = true
					}
				}
			}
		}
	}
	return allowed
}
