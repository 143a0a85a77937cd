package fsrules

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
)

const newestABI = 9

// tree is a temporary directory. "@" stands for it in paths and policies, and
// its workdir is @/w.
type tree string

// newTree makes "dir/", "file" and "link->target" entries.
func newTree(t testing.TB, entries string) tree {
	t.Helper()
	// A umask would change what read_public grants.
	defer unix.Umask(unix.Umask(0o022))
	root := tree(Resolve(t.TempDir()))
	for entry := range strings.FieldsSeq("w/ " + entries) {
		name, target, isLink := strings.Cut(root.at("@/"+entry), "->")
		err := os.MkdirAll(path.Dir(name), 0o755)
		if isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(name, nil, 0o755))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func (root tree) at(text string) string { return strings.ReplaceAll(text, "@", string(root)) }
func (root tree) host() Host            { return Host{Workdir: root.at("@/w"), ABI: newestABI} }

func (root tree) policy(t testing.TB, text string) *policies.Policy {
	t.Helper()
	p, err := policies.Parse("p", []byte("version: 1\n"+root.at(text)))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return p
}

func (root tree) rules(t testing.TB, text string, host Host) *Rules {
	t.Helper()
	r, err := Compile(root.policy(t, text), host)
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return r
}

const (
	files = "w/f w/ro/f w/ro/rw/f w/bin/own w/st/mine/f w/st/theirs/f ro/f ro/rw ro/bin/ls ro/bin/cat ro/bin/bash " +
		"rox/f out/f out/bash pub/f pub/key pub/closed/f"
	plain = "filesystem_policy: {read_write: [@/w, @/ro/rw], read_only: [@/ro]}\n"
)

func TestDecide(t *testing.T) {
	root := newTree(t, files)
	if err := errors.Join(os.Chmod(root.at("@/pub/key"), 0o600), os.Chmod(root.at("@/pub/closed"), 0o700)); err != nil {
		t.Fatal(err)
	}
	// A check is a verdict, an operation and a path. "+" allows and "-" refuses,
	// in the kernel; "++" and "--" are answers that the broker must supply.
	for _, tt := range []struct {
		name, policy string
		host         func(*Host)
		checks       string
	}{
		{name: "plain grants", policy: plain, checks: `
			+ read @/w/f, ++ write @/w/f, ++ create @/w/new, ++ delete @/w/f, ++ rename @/w/f, + exec @/w/f, ++ metadata @/w/f,
			+ read @/ro/f, + exec @/ro/f, - write @/ro/f, - create @/ro/new, -- metadata @/ro/f,
			++ write @/ro/rw, ++ delete @/ro/rw, - delete @/w, - read @/rox/f, - exec @/out/f, ++ read @, ++ read /, - read @/out,
			+ write /dev/null, - delete /dev/null`},
		{name: "read-only inside writable",
			policy: "filesystem_policy: {read_write: [@/w, @/w/ro/rw], read_only: [@/w/ro, @/w/later]}", checks: `
			++ write @/w/f, + read @/w/ro/f, - write @/w/ro/f, - rename @/w/ro, - create @/w/later,
			++ write @/w/ro/rw/f, ++ delete @/w/ro/rw, - delete @/w/ro/f`},
		{name: "protect", policy: plain + "protect: {read_only: [ro], hidden: ['**/.env']}", checks: `
			+ read @/w/ro/f, - write @/w/ro/f, - delete @/w/ro, ++ create @/w/ro2,
			-- read @/w/a/.env, -- read @/w/.env/x, - create @/w/.env, + read @/w/.envrc, + read @/ro/.env,
			- rename @/w/.ENV, - create @/w/RO`},
		{name: "protect outside the grants costs nothing", policy: plain + "protect: {read_only: [@/ro/f], hidden: [@/out]}",
			checks: `+ read @/w/f, - read @/out/f`},
		{name: "our own files", policy: plain, host: func(h *Host) {
			h.State, h.Private, h.Guarded = root.at("@/w/st"), []string{root.at("@/w/st/mine")}, []string{root.at("@/w/f")}
		}, checks: `
			- read @/w/st/theirs/f, - rename @/w/st, + read @/w/st/mine/f, ++ write @/w/st/mine/f, - delete @/w/st/mine,
			++ read @/w/new, + read @/w/f, - write @/w/f`},
		{name: "read_public for root", policy: "filesystem_policy: {read_public: [@/pub]}", host: func(h *Host) { h.Root = true },
			checks: `++ read @/pub/f, - read @/pub/key, - read @/pub/closed/f, - exec @/pub/f, - write @/pub/f`},
		{name: "read_public for others", policy: "filesystem_policy: {read_public: [@/pub]}",
			checks: `+ read @/pub/key, + exec @/pub/f, - write @/pub/f`},
		{name: "exec.allow", policy: plain + "exec: {allow: ['@/ro/bin/l*', '${workdir}/bin/*', @/out/f]}", checks: `
			+ exec @/ro/bin/ls, - exec @/ro/bin/cat, + read @/ro/bin/cat, - exec @/out/f,
			+ exec @/w/bin/built-later, -- exec @/w/bin/sub/x, -- exec @/w/f`},
		{name: "an empty exec.allow", policy: plain + "exec: {allow: []}", checks: `- exec @/ro/bin/ls, + read @/ro/bin/ls`},
		{name: "exec.allow without a home", policy: plain + "exec: {allow: ['~/bin/x', @/ro/bin/ls]}",
			checks: `- exec @/ro/bin/cat, + exec @/ro/bin/ls`},
		{name: "no shell", policy: plain + "exec: {shell: false}", checks: `-- exec @/ro/bin/bash, + exec @/ro/bin/ls`},
		{name: "no shell beats exec.allow", policy: plain + "exec: {shell: false, allow: ['@/ro/bin/*']}",
			checks: `- exec @/ro/bin/bash, + exec @/ro/bin/ls`},
	} {
		for abi := 1; abi <= newestABI; abi++ {
			host := root.host()
			if host.ABI = abi; tt.host != nil {
				tt.host(&host)
			}
			r := root.rules(t, tt.policy, host)
			for check := range strings.SplitSeq(tt.checks, ",") {
				f := strings.Fields(check)
				d := r.Decide(Op(f[1]), root.at(f[2]))
				if d.Allowed != (f[0][0] == '+') || d.ByKernel != (len(f[0]) == 1) || !strings.Contains(d.Reason(), root.at(f[2])) {
					t.Errorf("%s, ABI %d: want %s, got %+v: %s", tt.name, abi, f, d, d.Reason())
				}
			}
		}
	}
}

func TestWhatEachABILeavesToTheSupervisor(t *testing.T) {
	root := newTree(t, "")
	for abi, lacks := range []int{1: 3, 3, 2, 2, 1, 0, 0, 0, 0} {
		if abi == 0 {
			continue
		}
		host := root.host()
		host.ABI = abi
		const devices = "filesystem_policy: {read_only: [/dev]}\n"
		r, attr := root.rules(t, devices, host), handled(abi)
		_, hardErr := Compile(root.policy(t, devices+"landlock: {compatibility: hard_requirement}"), host)
		for name, tt := range map[string]struct {
			has   bool
			since int
		}{
			"truncation": {r.KernelTruncates(), 3}, "TCP": {attr.HandledAccessNet != 0, 4},
			"no ioctl warning": {len(r.Warnings()) == 0, 5}, "hard_requirement": {hardErr == nil, 5},
			"signals": {r.ScopesSignals(), 6}, "scopes": {attr.Scoped != 0, 6},
			"Unix paths": {attr.HandledAccessFS&ll.AccessFSResolveUnix != 0, 9},
		} {
			if tt.has != (abi >= tt.since) {
				t.Errorf("ABI %d: %s = %v", abi, name, tt.has)
			}
		}
		if got := Lacks(abi); len(got) != lacks {
			t.Errorf("Lacks(%d) = %q", abi, got)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	root := newTree(t, files+" w/planted->@/out loop->loop")
	for _, tt := range [][2]string{
		{"filesystem_policy: {read_only: [@/missing, @/loop]}", "no path that exists"},
		{"filesystem_policy: {read_only: [@/ro, @/missing]}\nlandlock: {compatibility: hard_requirement}", "hard_requirement"},
		{"filesystem_policy: {read_write: [@/w, @/w/planted]}", "a link that a tool could have made"},
		{"filesystem_policy: {read_write: [@/w], read_only: [@/w/planted/f]}", "a link that a tool could have made"},
		{plain + "protect: {hidden: ['~/.ssh']}", "no home directory"},
		{plain + "protect: {hidden: ['" + strings.Repeat("*/", maxSegments) + "x']}", "segments"},
	} {
		if _, err := Compile(root.policy(t, tt[0]), root.host()); !strings.Contains(fmt.Sprint(err), tt[1]) {
			t.Errorf("%s: got %v, want %q", tt[0], err, tt[1])
		}
	}
}

func TestPlantedLinksGainNothing(t *testing.T) {
	root := newTree(t, files+" w/ca->@/out/f w/bin/planted->@/ro/bin/cat w/hooks->ro trusted->rox ro/bin/alias->ls")
	host := root.host()
	host.Readable = []string{root.at("@/w/ca")}
	for _, allow := range []string{"@/w/bin/planted", "@/*/bin/planted"} {
		r := root.rules(t, "filesystem_policy: {read_write: [@/w], read_only: [@/ro, @/trusted]}\n"+
			"protect: {read_only: [hooks]}\nexec: {allow: [@/ro/bin/alias, '"+allow+"']}", host)
		for _, tt := range []struct {
			op      Op
			path    string
			allowed bool
		}{
			{Read, "@/rox/f", true}, {Read, "@/out/f", false},
			{Exec, "@/ro/bin/ls", true}, {Exec, "@/ro/bin/cat", false},
			{Write, "@/w/f", true}, {Write, "@/w/ro/f", false}, {Delete, "@/w/hooks", false},
		} {
			if d := r.Decide(tt.op, root.at(tt.path)); d.Allowed != tt.allowed {
				t.Errorf("allowing %s: %s", allow, d.Reason())
			}
		}
		if !strings.Contains(strings.Join(r.Warnings(), ""), "link that a tool could change") {
			t.Errorf("allowing %s: warnings = %q", allow, r.Warnings())
		}
	}
}

func TestResolve(t *testing.T) {
	root := newTree(t, "a/b/f rel->a/b abs->@/rel dangling->gone/x")
	for in, want := range map[string]string{
		"@//a/./b/": "@/a/b", "@/abs/f": "@/a/b/f", "@/rel/..": "@/a", "@/rel/new/f": "@/a/b/new/f", "@/dangling": "@/gone/x", "a": "",
		"@/missing/../rel/f": "@/a/b/f", "@/dangling/../../abs": "@/a/b",
	} {
		if got := Resolve(root.at(in)); got != root.at(want) {
			t.Errorf("Resolve(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestCheckFilesystemNames9p(t *testing.T) {
	if err := CheckFilesystem("/mnt/c", unix.V9FS_MAGIC); !strings.Contains(fmt.Sprint(err), `"/mnt/c" is on 9p`) {
		t.Errorf("9p: %v", err)
	}
	if err := CheckFilesystem("/mnt/c", unix.EXT4_SUPER_MAGIC); err != nil {
		t.Errorf("ext4: %v", err)
	}
}
