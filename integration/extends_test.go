package integration

import (
	"fmt"
	"syscall"
	"testing"
)

func TestExtendsTakesInFilesAndGuardsThem(t *testing.T) {
	eachUser(t, func(b *box) {
		notes := b.write(b.outside+"/notes", "hello\n")
		base := b.write(b.work+"/base.yaml", "\ufeffversion: 1\r\npresets: [strict]\r\nfilesystem_policy:\r\n  read_only: ["+notes+"]\r\n"+
			"limits: {timeout: 5m}\r\nenvironment: {set: {WHO: base}}\r\ntools: {hi: {argv: [/bin/true]}}\r\n")
		b.write(b.work+"/team/common.yaml", "version: 1\nextends: [../base.yaml]\ndenied_hosts: [bad.test]\n")
		agent := b.write(b.work+"/team/agent.yaml", "version: 1\nextends: [common.yaml, ../base.yaml]\nenvironment: {set: {WHO: agent}}\n")
		b.sh("cat %s", notes).blocked("file", "read", notes)

		b.flags = []string{"--policy", agent}
		b.sh("cat %s; echo $WHO", notes).clean().prints("hello\nagent\n")
		b.sh("echo >>base.yaml").blocked("file", "write", base)
		b.sh("echo >>team/other.yaml").clean()

		shown := b.succeed(b.sandboxd("policy", "show", "--policy", agent))
		b.mentions(shown, notes+" # "+base+":4\n", "timeout: 5m0s # "+base+"\n", `WHO: "agent" # `+agent+"\n", "bad.test # "+b.work+"/team/common.yaml", "hi: # "+base, "/usr # strict:")
		b.says(b.policyCommand("diff", agent, b.write(b.dir+"/shown.yaml", shown)), 0, "No change")
	})
}

func TestExtendsSaysWhatIsWrong(t *testing.T) {
	eachUser(t, func(b *box) {
		b.must(syscall.Mkfifo(b.work+"/fifo.yaml", 0o666))
		b.write(b.work+"/back.yaml", "version: 1\nextends: [a.yaml]\n")
		b.write(b.work+"/broken.yaml", "version: 1\nlimit: {}\n")
		for i := range 70 {
			b.write(fmt.Sprintf("%s/%d.yaml", b.work, i), fmt.Sprintf("version: 1\nextends: [%d.yaml]\n", i+1))
		}
		for name, want := range map[string][]string{
			"missing.yaml": {"a.yaml:2:", "missing.yaml: no such file"},
			"back.yaml":    {"back.yaml:2:", "cycle: " + b.work + "/a.yaml extends " + b.work + "/back.yaml extends " + b.work + "/a.yaml"},
			"a.yaml":       {"cycle"},
			"broken.yaml":  {"broken.yaml:2:", "limits"},
			"fifo.yaml":    {"not a regular file"},
			"strict":       {"list it under presets"},
			"0.yaml":       {"more than 64 files"},
		} {
			b.write(b.work+"/a.yaml", "version: 1\nextends: ["+name+"]\n")
			b.says(b.policyCommand("validate", "a.yaml"), 1, want...)
			b.says(b.capture(b.sandboxd("run", "--policy", "a.yaml", "--", "touch", "ran")), 125, want...)
		}
		b.wantAbsent(b.work + "/ran")
	})
}

func TestExtendsIsPartOfWhatIsTrustedAndReloaded(t *testing.T) {
	eachUser(t, func(b *box) {
		base := b.write(b.work+"/base.yaml", "version: 1\n")
		b.write(b.work+"/.sandboxd/policy.yaml", "version: 1\nextends: [../base.yaml]\n")
		b.succeed(b.sandboxd("trust"))
		b.succeed(b.sandboxd("run", "--", "true"))
		b.write(base, "version: 1\nsockets: {listen: [80]}\n")
		b.says(b.capture(b.sandboxd("run", "--", "true")), 125, "has changed since you trusted it")

		s := b.newSite(nil)
		l := s.reloading(readOnlyREST, "")
		l.next("run_start")
		l.becomes(s.entry("a.test", fullREST), "extends: ["+base+"]")
		b.mentions(l.next("policy_reload").Error, "has not kept from its tool")
		l.asks("PUT /a", "403")
	})
}
