package netrules

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const endpointA = "host: a.test, port: 1"

func scratch(t *testing.T) string { return must(filepath.EvalSymlinks(t.TempDir())) }

func link(t *testing.T, target, name string) {
	t.Helper()
	os.Remove(name)
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

func admitted(r *Rules, binary string) bool { return r.Decide(dial(binary, "a.test", 1)).Allowed }

func TestSymlinkIsFollowedOnce(t *testing.T) {
	dir := scratch(t)
	python, other := write(t, dir+"/python3.13", ""), write(t, dir+"/other", "")
	link(t, python, dir+"/python3")
	r := compile(policy(dir+"/python3", endpointA))
	link(t, other, dir+"/python3")
	if !admitted(r, python) || !slices.Equal(r.Binaries(), []string{python}) {
		t.Errorf("the target is not admitted: %q", r.Binaries())
	}
	d := r.Decide(dial(other, "a.test", 1))
	if d.Allowed || !strings.Contains(d.Reason, `/python3" (resolved to "`+python) {
		t.Errorf("after repointing: %+v", d)
	}
}

func TestLinkMadeDuringTheRunGrantsNothing(t *testing.T) {
	dir := scratch(t)
	r := compileIn(dir, policy("${workdir}/tool", endpointA))
	link(t, write(t, dir+"/real", ""), dir+"/tool")
	d := r.Decide(dial(dir+"/real", "a.test", 1))
	if d.Allowed || !strings.Contains(d.Reason, `/tool" (absent at start`) || len(r.Warnings()) > 0 {
		t.Errorf("%+v, %q", d, r.Warnings())
	}
}

func TestSymlinkedParentDirectory(t *testing.T) {
	dir := scratch(t)
	write(t, dir+"/usr[1]/present", "")
	link(t, "usr[1]", dir+"/bin")
	for _, listed := range []string{"/bin/tool", "/bin/to*", "/bin/**"} {
		if r := compile(policy(dir+listed, endpointA)); !admitted(r, dir+"/usr[1]/tool") || admitted(r, dir+"/usr1/tool") {
			t.Errorf("%s is resolved wrongly", listed)
		}
	}
}

func TestWorkdirIsNeverAGlob(t *testing.T) {
	for _, listed := range []string{"${workdir}/tool", "${workdir}/t*"} {
		if r := compileIn("/w/*", policy(listed, endpointA)); !admitted(r, "/w/*/tool") || admitted(r, "/w/a/tool") {
			t.Errorf("%s is expanded wrongly", listed)
		}
	}
}

func TestScriptWarningNamesTheInterpreter(t *testing.T) {
	dir := scratch(t)
	node := write(t, dir+"/node", "")
	t.Setenv("PATH", dir)
	for _, line := range []string{"#!" + node + " --flag\r\n", "#!/usr/bin/env -S A=1 node\n"} {
		r := compile(policy(write(t, dir+"/npm", line), endpointA))
		if w := r.Warnings(); len(w) != 1 || !strings.Contains(w[0], `list its interpreter "`+node) {
			t.Errorf("warnings: %q", w)
		}
		if d := r.Decide(dial(node, "a.test", 1)); !strings.Contains(d.Reason, "a script") || !strings.Contains(d.Lacks.Fix(), node) {
			t.Errorf("%+v", d)
		}
	}
}

func TestLinkOutOfTheWorkdirDrawsAWarning(t *testing.T) {
	workdir, system := scratch(t), write(t, scratch(t)+"/python", "")
	link(t, system, workdir+"/python")
	if w := compileIn(workdir, policy("${workdir}/python", endpointA)).Warnings(); len(w) != 1 || !strings.Contains(w[0], system) {
		t.Errorf("warnings: %q", w)
	}
}
