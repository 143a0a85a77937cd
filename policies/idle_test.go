package policies

import (
	"strings"
	"testing"
)

func TestSharedTmpAndExceptAddUp(t *testing.T) {
	p := must(loadTexts(t,
		"filesystem_policy: {shared_tmp: true}\nprotect: {except: [a, \"${cache}/b\"]}",
		"filesystem_policy: {read_write: [/tmp], shared_tmp: false}\nprotect: {except: [c]}"))
	equal(t, "shared_tmp", p.Filesystem.SharedTmp, true)
	equal(t, "warnings", len(p.Warnings), 0)
	bound := p.Bind(Places{Cache: func() string { return "/c*" }})
	equal(t, "except", texts(bound.Protect.Except), []string{"a", `/c\*/b`, "c"})
}

// Stored approvals hold a hash of the encoded policy.
func TestUnsetGrantsAreNotEncoded(t *testing.T) {
	text := string(must(must(Load("strict", "git")).MarshalJSON()))
	if strings.Contains(text, "shared_tmp") || strings.Contains(text, "except") {
		t.Errorf("got %s", text)
	}
}

func TestIdleGrantsDrawWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"filesystem_policy: {shared_tmp: true, read_write: [/tmp/a]}":     "p.yaml:2:33: shared_tmp has no effect",
		"filesystem_policy: {shared_tmp: true, read_only: [/var/tmp/]}":   "",
		"protect: {read_only: [.git], except: [.git/hooks/pre-commit]}":   `p.yaml:2: except ".git/hooks/pre-commit" does not lift`,
		`protect: {hidden: ["**/.env"], except: ["${workdir}/a/.env"]}`:   "does not lift",
		`protect: {hidden: ["${cache}/a"], except: ["${cache}/a/b"]}`:     "does not lift",
		`protect: {hidden: [~/.env, .envrc], except: [.env]}`:             "",
		"presets: [protect-secrets]\nprotect: {except: [fixtures/a.key]}": "",
	} {
		got := Problems(mustParse(t, "version: 1\n"+text).Warnings).Error()
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestExceptStillLiftsAPresetInTheEffectivePolicy(t *testing.T) {
	p := mustParse(t, "version: 1\npresets: [protect-secrets]\nprotect: {hidden: [own], except: [.env]}")
	again := mustParse(t, string(must(p.YAML())))
	equal(t, "warnings", len(again.Warnings), 0)
	equal(t, "hidden", texts(again.Protect.Hidden), texts(p.Protect.Hidden))
	equal(t, "from a preset", again.Protect.Hidden[0].Optional, true)
}
