package policies

import (
	"fmt"
	"strings"
	"testing"
)

func TestShellSyntaxInPathsIsAnErrorThatGivesTheSpelling(t *testing.T) {
	places := []string{"protect: {hidden: [%q]}", "protect: {read_only: [%q]}", "protect: {except: [%q]}",
		"filesystem_policy: {read_only: [%q]}", "exec: {allow: [%q]}", "sockets: {unix: [%q]}"}
	for path, hint := range map[string]string{
		"$HOME/.ssh": `write "~/.ssh"`, "$HOME": `write "~/"`, "${HOME}/.ssh": `write "~/.ssh"`, "%USERPROFILE%/a": `write "~/a"`,
		"$PWD/a": `write "${workdir}/a"`, "$(pwd)/a": `write "${workdir}/a"`, "$workdir/a": `write "${workdir}/a"`,
		"$XDG_CONFIG_HOME/a": startHint, "~alice/.ssh": startHint, "/home/$USER/.ssh": "real name", "${workdir}/$NAME": "real name",
		"!.env.example": `".env.example" under protect.except`, "{a,$HOME/b}": `write "~/b"`, "{a,~/b}": "separate items",
	} {
		for _, place := range places {
			got := problemsOf(t, "version: 1\n"+fmt.Sprintf(place, path))
			if len(got) != 1 || got[0].Line != 2 || !strings.Contains(got[0].Hint, hint) {
				t.Errorf(place+": got %v, want %s", path, got, hint)
			}
		}
		_, err := LoadChecks(writeFile(t, "t.yaml", fmt.Sprintf("tests: [{read: %q, expect: deny}]", path)))
		if err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("a test of %s: got %v, want %s", path, err, hint)
		}
	}
	for _, path := range []string{"~/.ssh", "**/Outer$Inner.class", "$RECYCLE.BIN", `\$HOME`, `a/\$HOME`, `\!a`, "a!", "**/*~", "~*", "[!a]", "a%20b%20", "${workdir}/{a,b}"} {
		p := mustParse(t, fmt.Sprintf("version: 1\nprotect: {hidden: [%q]}", path))
		equal(t, "hidden", texts(p.Protect.Hidden), []string{path})
	}
}

func TestShellSyntaxInTheEnvironmentIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		`set: {PATH: "/opt/bin:$PATH"}`:   "write the whole list",
		`set: {PATH: "/opt/bin:${PATH}"}`: "write the whole list",
		`set: {PATH: "/opt/bin;%PATH%"}`:  "write the whole list",
		`set: {CFLAGS: "-O2 $CFLAGS -g"}`: "$CFLAGS is not expanded",
		`set: {GOPATH: $HOME/go}`:         "write the whole value",
		`set: {GOPATH: ~/go}`:             "write the whole value",
		`set: {OUT: $PWD/out}`:            "write ${workdir}",
		`set: {TOKEN: $SECRET}`:           "environment.pass",
		`pass: ["*", "!AWS_*"]`:           "does not negate",
		`pass: [$CI]`:                     `write "CI"`,
	} {
		got := problemsOf(t, "version: 1\nenvironment: {"+text+"}").Error()
		if !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"pa$WORD", "$2b$12$abc", "$ORIGIN/../lib", "ssh -i $HOME/key", `\w\$ `, "${workdir}/bin", "~1.2", "%H:%M"} {
		p := mustParse(t, fmt.Sprintf("version: 1\nenvironment: {set: {A: %q}}", text))
		equal(t, "value", p.Environment.Set["A"], text)
	}
}
