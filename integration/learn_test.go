package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func (b *box) learn(args ...string) output {
	b.Helper()
	return b.capture(b.sandboxd(append([]string{"policy", "learn"}, args...)...))
}

// adopt adds a proposal to every later run, and returns it without its comments.
func (b *box) adopt(out output) string {
	b.Helper()
	b.files++
	b.flags = append(b.flags, "--policy", b.write(fmt.Sprintf("%s/learned%d.yaml", b.dir, b.files), out.stdout))
	return strings.Join(slices.DeleteFunc(strings.Split(out.stdout, "\n"), func(line string) bool { return line == "" || line[0] == '#' }), "\n")
}

func TestLearnedPolicyReplaysCleanAndRefusesMore(t *testing.T) {
	eachUser(t, func(b *box) {
		b.need("curl")
		first, second, third := b.mockHTTP(nil), b.mockHTTP(nil), b.mockHTTP(nil)
		b.pin("a.test", "b.test", "c.test")
		in, out, other := b.write(b.outside+"/in/a", "a\n"), b.mkdir(b.outside+"/out"), b.write(b.outside+"/in/other", "")
		script := fmt.Sprintf("set -e; cat %s; echo >%s/new; curl -sS http://%s; curl -sS http://%s", in, out, first.at("a.test"), second.at("b.test"))

		b.says(b.learn(slices.Concat([]string{"--policy", "strict", "--max-runs", "1"}, b.flags, []string{"sh", "-c", script})...), 1, "still needed more")
		learned := b.learn(slices.Concat([]string{"--policy", "strict"}, b.flags, []string{"--", "sh", "-c", script})...)
		b.says(learned, 0, "run 5 of")
		if grants := b.adopt(learned); strings.Count(grants, "binaries:") != 1 {
			b.Errorf("want one entry for curl, got\n%s", grants)
		}
		b.sh("%s", script).clean().prints("a\n" + mockGreeting + mockGreeting)
		r := b.sh("cat %s; curl -sS http://%s", other, third.at("c.test"))
		r.blocked("file", "read", other)
		r.blocked("network", "connect", third.at("c.test"))
	})
}

func TestLearnFoldsPathsButNeverOverASecret(t *testing.T) {
	eachUser(t, func(b *box) {
		for _, dir := range []string{"", "/data", "/mixed"} {
			for _, name := range []string{"/a", "/b", "/c"} {
				b.write(b.home+dir+name, "")
			}
		}
		b.write(b.home+"/mixed/deep/server.key", "")
		key, rc := b.write(b.home+"/.ssh/id_ed25519", "the key itself"), b.write(b.home+"/.bashrc", "")
		learned := b.learn("sh", "-c", fmt.Sprintf("cd %s; cat a b c data/a data/b data/c mixed/a mixed/b mixed/c %s; echo x >>%s; touch .new; ls", b.home, key, rc))
		b.says(learned, 1, "keys or credentials", "start-up file", "holds a home directory")
		want := "version: 1 presets: [strict] filesystem_policy: read_only: - ~/a - ~/b - ~/c - ~/data - ~/mixed/a - ~/mixed/b - ~/mixed/c"
		if got := strings.Join(strings.Fields(b.adopt(learned)), " "); got != want {
			b.Errorf("want %s\ngot  %s", want, got)
		}
		if _, err := os.Stat(b.home + "/.new"); err == nil || b.read(rc) != "" || strings.Contains(learned.stderr, "the key itself") {
			b.Error("the watched command got what was withheld")
		}
	})
}

func TestLearnPrefersAPresetAndExtendsExecRules(t *testing.T) {
	eachUser(t, func(b *box) {
		b.says(b.learn("cat", b.write(b.home+"/.rustup/settings.toml", "")), 0, "presets: [rust]")
		b.says(b.learn("--policy", b.policy("exec: {allow: [%s]}", b.need("env")), "env", "true"), 0, "allow:", "/true")
		program := b.write(b.home+"/.rustup/tool", "")
		b.says(b.capture(b.sandboxd("policy", "check", "--policy", b.policy("exec: {allow: [/usr/bin/env]}"), "--exec", program)), 1, "presets: [rust]", "allow: ["+program)
	})
}

func TestLearnMergesRequestRulesFromRecords(t *testing.T) {
	eachUser(t, func(b *box) {
		b.need("curl")
		rest, rpc, file := b.newPlainSite(), b.newPlainSite(), b.dir+"/run.jsonl"
		// timeout is listed, so curl has the grant only as its descendant.
		base := b.policy(`network_policies: {api: {binaries: [{path: %s}], endpoints: [
  {host: a.test, port: %s, protocol: rest, enforcement: enforce, rules: [{allow: {method: GET, path: /}}]},
  {host: a.test, port: %s, protocol: json-rpc, enforcement: enforce, rules: [{allow: {method: ping}}]}]}}`, b.need("timeout"), rest.port, rpc.port)
		b.flags = append(b.flags, "--policy", base)
		const curl = "timeout 200 curl -s -H 'Content-Type: application/json' "
		call := func(method string) string {
			return fmt.Sprintf(`%s -d '{"jsonrpc":"2.0","id":1,"method":"%s"}' %s/rpc;`, curl, method, rpc.url)
		}
		script := fmt.Sprintf("%[1]s '%[2]s/items/[1-3]'; %[1]s -d x %[2]s/notes;", curl, rest.url) + call("list") + call("get")
		b.run("--records", file, "-c", script).blocked("http", "POST", rest.at("a.test")+"/notes")

		learned := b.learn("--policy", base, "--records", file)
		b.says(learned, 0, "path: /items/*", "method: list", "method: get")
		if grants := b.adopt(learned); strings.Count(grants, "host:") != 2 {
			b.Errorf("want two endpoints, got\n%s", grants)
		}
		b.sh("%s", script).clean()
		r := b.sh("%s -X DELETE %s/items/1; %s", curl, rest.url, call("erase"))
		r.blocked("http", "DELETE", "")
		r.blocked("http", "POST", rpc.at("a.test")+"/rpc")
	})
}

// The records are only read: nothing here connects to what they name.
func TestHostileRecordsGrantOnlyTheirTargets(t *testing.T) {
	eachUser(t, func(b *box) {
		const wide = "version: 1\nfilesystem_policy: {read_write: [/var]}\nnetwork_policies: {x: {binaries: [{path: /**}], endpoints: " +
			"[{host: a.test, port: 1, protocol: json-rpc, rules: [{allow: {method: '*'}}]}]}}"
		plain, odd := b.write(b.outside+"/plain", ""), b.write(b.outside+"/a, b]: #c", "")
		b.must(os.Symlink(b.home, b.outside+"/link"))
		blocked := [][3]string{
			{"file", "read", plain}, {"file", "read", odd},
			{"file", "read", b.outside + "/x\nsyscalls: {allow: [ptrace]}\u2028\x1b[2J"}, {"file", "read", "/home"}, {"file", "read", "relative"},
			{"file", "read", b.outside + "/../home"}, {"file", "read", b.outside + "/link/file"}, {"file", "create", "/etc/new"},
			{"file", "write", "/etc/passwd"}, {"file", "read", "/var/lib"}, {"syscall", "ptrace", "ptrace"},
			{"network", "connect", b.outside + "/docker.sock"}, {"network", "listen", "0.0.0.0:80"},
			{"network", "connect", "10.0.0.1:80"}, {"network", "connect", "localhost:80"}, {"network", "connect", "metadata.test.internal:80"},
			{"network", "connect", "*.test:443"}, {"network", "connect", "keyed.test:443"},
			{"http", "POST", "a.test:1/rpc"}, {"http", "GET", "unlisted.test:1/"},
		}
		lines := "{\"v\":1,\"type\":\"viol\n"
		for _, v := range blocked {
			fields, err := json.Marshal(violation{Decision: "deny", Kind: v[0], Operation: v[1], Target: v[2], Binary: probePath, Fix: wide})
			b.must(err)
			lines += `{"v":1,"type":"violation",` + string(fields[1:]) + "\n"
		}
		base := b.policy(`network_policies: {api: {binaries: [{path: %s}], endpoints: [{host: a.test, port: 1, protocol: json-rpc, rules: [{allow: {method: ping}}]}]}}
credentials: {TOKEN: {from_env: TOKEN, endpoints: ["keyed.test:443"]}}`, probePath)
		b.env = append(b.env, "TOKEN=not-a-secret")
		args := []string{"--policy", "strict", "--policy", base, "--records", b.write(b.work+"/run.jsonl", lines)}
		learned := b.learn(args...)
		b.says(learned, 1, "line 1: torn", "use a credential")
		want := fmt.Sprintf("version: 1\nfilesystem_policy:\n  read_only:\n    - '%s'\n    - %s", odd, plain)
		if got := b.adopt(learned); got != want || strings.ContainsAny(learned.stdout, "\x1b\u2028") {
			b.Errorf("want\n%s\ngot\n%s", want, learned.stdout)
		}
		var answer struct{ Withheld []violation }
		b.must(json.Unmarshal([]byte(b.learn(append(args, "--json")...).stdout), &answer))
		if len(answer.Withheld) != len(blocked)-2 {
			b.Errorf("want all but two withheld, got %+v", answer.Withheld)
		}
	})
}

func TestLearnKeepsToABaseThatForbidsGrants(t *testing.T) {
	eachUser(t, func(b *box) {
		m := b.mockHTTP(nil)
		learned := b.learn("--policy", "no-network", "--add-host", "a.test:127.0.0.1", b.need("curl"), "-s", "http://"+m.at("a.test"))
		b.says(learned, 1, "NOT granted", "no-network")
		if grants := b.adopt(learned); grants != "version: 1" || m.accepted.Load() > 0 {
			b.Errorf("want no grant and no connection, got\n%s", grants)
		}
	})
}

func TestLearnRefusesWhatItCannotLearnFrom(t *testing.T) {
	eachUser(t, func(b *box) {
		b.says(b.learn(), 125, "give either")
		b.says(b.learn("--records", "gone"), 125, "no such file")
		b.says(b.learn("--records", b.write(b.work+"/text", "hello\n")), 125, "holds no records")
		b.says(b.learn("--max-runs", "0", "true"), 125, "from 1 to 100")
		b.says(b.learn("no-such-program"), 125, "no-such-program")
		b.says(b.learn("--env", "=a", "true"), 125, "needs a name")
		b.says(b.learn("false"), 1, "status 1")
	})
}

func TestLearnNamesOneCallOfEachProtocol(t *testing.T) {
	eachUser(t, func(b *box) {
		curl := b.need("curl")
		for _, c := range [...]struct{ settings, body string }{
			{"graphql, rules: [{allow: {operation_type: query, fields: [me]}}]", `{"query":"query { %s }"}`},
			{"mcp, rules: [{allow: {method: initialize}}]", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s"}}`},
		} {
			s := b.newPlainSite()
			b.use("network_policies: {api: {binaries: [{path: %s}], endpoints: [{host: a.test, port: %s, enforcement: enforce, protocol: %s}]}}", curl, s.port, c.settings)
			call := func(name string) []string {
				return []string{"--", curl, "-sf", "-H", "Content-Type: application/json", "-H", "Accept: application/json, text/event-stream",
					"-d", fmt.Sprintf(c.body, name), s.url + "/api"}
			}
			learned := b.learn(slices.Concat([]string{"--policy", "strict"}, b.flags, call("search"))...)
			b.says(learned, 0, "search")
			b.adopt(learned)
			b.run(call("search")...).clean()
			b.run(call("erase")...).blocked("http", "POST", s.at("a.test")+"/api")
		}
	})
}
