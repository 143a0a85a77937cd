package integration

import (
	"fmt"
	"strings"
	"testing"
)

func TestFixesNeverOfferSecretsOrWhatRunsLater(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		key, rc := b.write(b.home+"/.ssh/id_ed25519", "key"), b.write(b.home+"/.bashrc", "")
		odd := b.write(b.outside+"/${odd}", "odd")
		r := b.sh("cat %s; echo x >>%s; ls %s; mkdir %[3]s/.config; cat '%[4]s'", key, rc, b.home, odd).prints("")
		for _, c := range []struct{ operation, target, why string }{
			{"read", key, "keys or credentials"}, {"write", rc, "start-up file"}, {"read", b.home, "home directory"},
			{"create", b.home + "/.config", "settings"},
		} {
			v := r.blocked("file", c.operation, c.target)
			b.mentions(v.Reason, "No fix is offered", c.why)
			flag := "--write"
			if c.operation == "read" {
				flag = "--read"
			}
			if a := b.policyCheck(flag, c.target); v.Fix != "" || a.Fix != "" || a.Reason != v.Reason {
				b.Errorf("want no fix and one reason, got %+v and %+v", v, a)
			}
		}

		b.mentions(r.blocked("file", "read", odd).Reason, "cannot be written plainly")

		notes := b.write(b.home+"/notes", "notes")
		b.useFix(b.run("cat", notes).blocked("file", "read", notes))
		b.run("cat", notes, key).prints("notes").blocked("file", "read", key)
	})
}

func TestFixForMakingAnEntryGrantsNoOther(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		beside := b.write(b.outside+"/beside", "text")
		script := fmt.Sprintf("mkdir -p %s/new/deep && echo made >%[1]s/new/deep/file", b.outside)
		v := b.sh("%s", script).blocked("file", "create", b.outside+"/new")
		if a := b.policyCheck("--policy", "strict", "--write", b.outside+"/new/deep/file"); a.Fix != v.Fix {
			b.Errorf("check offers\n%s\nand a run\n%s", a.Fix, v.Fix)
		}
		b.useFix(v)
		b.sh("%s", script).clean()
		b.mentions(b.read(b.outside+"/new/deep/file"), "made")
		r := b.sh("cat %s; mkdir %s/other", beside, b.outside).prints("")
		r.blocked("file", "read", beside)
		r.blocked("file", "create", b.outside+"/other")
	})
}

// pasteable returns the lines that a summary says to paste, just as they are.
func pasteable(summary string) (text string) {
	copying := false
	for line := range strings.Lines(summary) {
		if strings.HasPrefix(line, "sandboxd: ") {
			copying = false
		}
		if copying {
			text += line
		}
		if strings.Contains(line, "paste this at the end of a policy file") {
			copying = true
		}
	}
	return text
}

func TestFixesCanBePastedAtTheEndOfAnyPolicyFile(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]string{
		"new": "",
		"with the same sections": `presets: [strict]
filesystem_policy:
    read_only: [/usr/share]
network_policies:
    other: {binaries: [{path: /usr/bin/env}], endpoints: [{host: other.test, port: 1}]}
limits:
    timeout: 10m`,
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				m, policy := b.mockHTTP(nil), b.policy("%s", start)
				first, second := b.write(b.outside+"/a", "a"), b.write(b.outside+"/b", "b")
				run := func(script string) output {
					return b.capture(b.sandboxd("run", "--policy", policy, "--add-host", "a.test:127.0.0.1", "-c", script))
				}
				script := fmt.Sprintf("exec 2>&-; cat %s %s; curl -s %s", first, second, m.at("a.test"))
				b.write(policy, b.read(policy)+pasteable(run(script).stderr))
				b.gives(run(script), output{"ab" + mockGreeting, "", 0})
				b.mentions(run("cat "+b.write(b.outside+"/c", "c")).stderr, "blocked read")
			})
		})
	}
}

func TestCheckOffersARunsFixForAConnection(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		curl, index := b.egressResolve(b.need("curl")), b.newPlainSite()
		b.env = append(b.env, "PIP_INDEX_URL="+index.url+"/simple")
		v := b.run("curl", "-s", index.url+"/simple/a/").blocked("network", "connect", index.at("a.test"))
		b.mentions(v.Fix, "pypi:binary="+curl)
		if a := b.policyCheck("--binary", curl, "--host", "a.test", "--port", index.port); a.Fix != v.Fix || a.Reason != v.Reason {
			b.Errorf("check says %+v, and a run %+v", a, v)
		}

		upload := []string{"--", "curl", "-sf", "-X", "PUT", index.url + "/upload"}
		learned := b.learn(append(b.flags, upload...)...)
		b.says(learned, 0, "pypi:binary="+curl, "method: PUT", "path: /upload")

		b.useFix(v)
		b.run("curl", "-sf", index.url+"/simple/a/").clean()
		b.run(upload...).blocked("http", "PUT", index.at("a.test")+"/upload")
	})
}

func TestNoFixIsOfferedThatNoNetworkWouldRefuse(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		m := b.mockTCP(mockGreet)
		b.pin("a.test")
		b.mentions(b.probe("dial", m.at("a.test")).refused(m.at("a.test")).Fix, "host: a.test")
		b.use("presets: [no-network]")
		if v := b.probe("dial", m.at("a.test")).refused(m.at("a.test"), "no-network preset forbids"); v.Fix != "" {
			b.Errorf("got the fix\n%s", v.Fix)
		}
	})
}

func TestSummaryAndReportSayWhenViolationsWentUnrecorded(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		const flood = "cd ../outside; mkdir $(seq 1500) 2>/dev/null"
		b.mentions(b.capture(b.runCommand("-c", flood)).stderr, "sandboxd: at least 1000 violations")
		file := b.dir + "/run.jsonl"
		b.run("--records", file, "-c", flood)
		b.mentions(b.capture(b.sandboxd("report", file)).stdout, "at least 1000 violations")
	})
}
