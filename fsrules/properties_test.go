package fsrules

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
)

// beneath lists every path of the given names, down to a depth.
func beneath(dir string, depth int, names ...string) (paths []string) {
	for i := 0; depth > 0 && i < len(names); i++ {
		p := dir + "/" + names[i]
		paths = append(append(paths, p), beneath(p, depth-1, names...)...)
	}
	return paths
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func randomGlob(rng *rand.Rand) string {
	segments := make([]string, 1+rng.IntN(3))
	for i := range segments {
		segments[i] = pick(rng, "a", "b", ".c", "*", "**", "**", "?", "[!a]", ".*", "{a,.c}", "{a/b,b}")
	}
	return strings.Join(segments, "/")
}

func TestKernelIsNeverWiderThanDecide(t *testing.T) {
	root := newTree(t, "w/a/a/a w/a/a/b w/a/b/a w/a/b/b w/b/a/a w/b/b")
	paths := append(beneath(root.at("@/w"), 3, "a", "b"), root.at("@/w"), string(root))
	paths = slices.DeleteFunc(paths, func(p string) bool { return strings.HasPrefix(p, root.at("@/w/b/b/")) }) // a file
	for _, p := range paths {
		if path.Base(p) == "b" {
			_ = os.Chmod(p, 0o700) // some paths are missing on purpose
		}
	}
	const entryRights = ^uint64(readRights | fileRights)
	granted := 0
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		some := func(most int) (list []policies.Path) {
			for range rng.IntN(most + 1) {
				list = append(list, policies.Path{Text: pick(rng, paths...), Source: "p:1"})
			}
			return list
		}
		p, host := &policies.Policy{}, root.host()
		p.Filesystem = policies.Filesystem{ReadWrite: some(2), ReadOnly: some(2), ReadPublic: some(4)}
		host.ABI, host.Root = 1+rng.IntN(newestABI), rng.IntN(2) == 0
		if rng.IntN(3) == 0 {
			p.Watch = policies.WatchWrites
			p.Filesystem.ReadOnly = append(p.Filesystem.ReadOnly, policies.Path{Text: "/proc"})
		}
		switch rng.IntN(8) {
		case 0:
			p.Protect.ReadOnly = append(some(1), policies.Path{Text: randomGlob(rng)})
		case 1:
			p.Protect.Hidden = append(some(1), policies.Path{Text: randomGlob(rng)})
		case 2:
			p.Exec = policies.Exec{Restricted: true, Allow: some(2)}
		case 3:
			host.State, host.Private = root.at("@/w/a"), []string{root.at("@/w/a/b")}
		case 4:
			host.Guarded = []string{pick(rng, paths...)}
		}
		r, err := Compile(p, host)
		if err != nil {
			if !strings.Contains(err.Error(), "no path that exists") {
				t.Fatalf("seed %d: %v", seed, err)
			}
			continue
		}
		for _, file := range paths {
			// Landlock adds up the rules at and above a file.
			var own, above uint64
			for at, rights := range r.kernel {
				if at == file {
					own = rights
				} else if strings.HasPrefix(file, at+"/") {
					above |= rights
				}
			}
			all := own | above
			if all&readRights == ll.AccessFSReadDir && typeAt(file) == unix.S_IFDIR && !r.Decide(Read, file).Allowed {
				t.Fatalf("seed %d: the kernel lists %s\n%+v", seed, file, p.Filesystem)
			}
			for op, kernel := range map[Op]bool{
				Read:   all&ll.AccessFSReadFile != 0,
				Exec:   all&ll.AccessFSExecute != 0 && all&ll.AccessFSReadFile != 0,
				Write:  all&(ll.AccessFSWriteFile|ll.AccessFSTruncate) != 0,
				Create: above&entryRights != 0, Delete: above&entryRights != 0, Rename: above&entryRights != 0,
			} {
				d := r.Decide(op, file)
				excused := (op == Read || op == Exec) && r.Sealed() && d.cause == concealed || r.LimitsExec() && d.cause == unlistedProgram
				// Of a read_public tree, the kernel has rules only for the files that exist.
				owedByKernel := op == Read && r.KernelReads() && (!d.byMode || typeAt(file) == unix.S_IFREG)
				if kernel && !d.Allowed && !excused || d.ByKernel != (kernel == d.Allowed) || owedByKernel && !d.ByKernel {
					t.Fatalf("seed %d: the kernel says %v to %+v\n%+v\n%+v", seed, kernel, d, p.Filesystem, host)
				}
				if kernel {
					granted++
				}
			}
		}
	}
	if granted == 0 {
		t.Error("no policy granted anything")
	}
}

func TestProtectGlobsAgreeWithDoublestar(t *testing.T) {
	root, rng := newTree(t, ""), rand.New(rand.NewPCG(1, 0))
	for range 400 {
		pattern := randomGlob(rng)
		r := root.rules(t, fmt.Sprintf("filesystem_policy: {read_write: [@/w]}\nprotect: {hidden: [%q]}", pattern), root.host())
		// For doublestar alone, "a/**" matches "a" and "[!a]" matches "/".
		oracle := strings.ReplaceAll(pattern, "[!a]", "[b]")
		if path.Base(pattern) == "**" {
			oracle += "/?*"
		}
		for _, name := range beneath("", 4, "a", "b", ".c") {
			want := false
			for at := name; at != "/"; at = path.Dir(at) {
				want = want || doublestar.MatchUnvalidated(oracle, at[1:])
			}
			if hides := !r.Decide(Read, root.at("@/w")+name).Allowed; hides != want {
				t.Fatalf("%q hides %q: %v, want %v", pattern, name, hides, want)
			}
		}
	}
}

func TestTreeMovesAndSymlinks(t *testing.T) {
	root := newTree(t, "w/a/ro/")
	r := root.rules(t, "filesystem_policy: {read_write: [@/w], read_only: [@/w/a/ro]}\n"+
		"protect: {read_only: ['**/.git/hooks'], hidden: ['**/.env', 'keys/*.pem']}", root.host())
	in := func(name string) string { return root.at("@/w/" + name) }
	for _, tt := range []struct {
		from, to      string
		allowed, copy bool
	}{
		{"src", "lib/src", true, false}, {"x/.git", "y/.git", true, false},
		{"a", "b", false, false}, {"keys", "open", false, false}, {"x/.git", "x/git", false, false},
		{"open", "keys", false, true}, {"x/git", "x/.git", false, true},
	} {
		if d, mayCopy := r.DecideTreeMove(in(tt.from), in(tt.to)); d.Allowed != tt.allowed || mayCopy != tt.copy {
			t.Errorf("%+v: got %v, %v", tt, d.Allowed, mayCopy)
		}
	}
	for name, want := range map[string]bool{"src": true, "x/git": true, "x/.git": false, "keys": false, "a": false, ".env": false} {
		if d := r.DecideNew(in(name), Symlink); d.Allowed != want {
			t.Errorf("symlink: %s", d.Reason())
		}
	}
}

func TestAllowedTreeMovesChangeNoDecision(t *testing.T) {
	root, rng := newTree(t, ""), rand.New(rand.NewPCG(2, 0))
	dirs, moves := beneath(root.at("@/w"), 2, "a", "b", ".c"), 0
	for range 200 {
		policy := fmt.Sprintf("filesystem_policy: {read_write: [@/w]}\nprotect: {hidden: [%q], read_only: [%q]}", randomGlob(rng), randomGlob(rng))
		r := root.rules(t, policy, root.host())
		for range 20 {
			from, to := pick(rng, dirs...), pick(rng, dirs...)
			if d, _ := r.DecideTreeMove(from, to); from == to || !d.Allowed || !r.Decide(Rename, from).Allowed || !r.Decide(Rename, to).Allowed {
				continue
			}
			moves++
			for _, name := range beneath("", 3, "a", "b", ".c") {
				for _, op := range []Op{Read, Write} {
					if r.Decide(op, from+name).Allowed != r.Decide(op, to+name).Allowed {
						t.Fatalf("moving %s to %s changes %s of %s under\n%s", from, to, op, name, policy)
					}
				}
			}
		}
	}
	if moves == 0 {
		t.Error("no move was allowed")
	}
}

// checkFix adds a denial's fix to the policy, and reports whether there was one.
func checkFix(t *testing.T, root tree, policy string, op Op, file string) bool {
	t.Helper()
	d := root.rules(t, policy, root.host()).Decide(op, file)
	if d.Allowed {
		t.Fatalf("nothing to fix: %s", d.Reason())
	}
	if d.Lacks().Fix() == "" {
		return false
	}
	sources := []string{root.at("@/base.yaml"), root.at("@/fix.yaml")}
	for i, text := range []string{"version: 1\n" + root.at(policy), d.Lacks().Fix()} {
		if err := os.WriteFile(sources[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := policies.Load(sources...)
	var r *Rules
	if err == nil {
		r, err = Compile(p, root.host())
	}
	if err != nil {
		t.Errorf("the fix does not load: %v\n%s", err, d.Lacks().Fix())
	} else if after := r.Decide(op, file); !after.Allowed {
		t.Errorf("%s, in spite of\n%s", after.Reason(), d.Lacks().Fix())
	} else if r.Decide(op, root.at("@/rox/f")).Allowed {
		t.Errorf("the fix grants another tree:\n%s", d.Lacks().Fix())
	}
	return true
}

func TestFixAllowsTheOperation(t *testing.T) {
	root := newTree(t, files+" out/a*[b]{c}:#'\"é")
	const nested = "filesystem_policy: {read_write: [@/w], read_only: [@/w/ro, @/w/later, @/ro, @/ro/f]}\n"
	const listed = plain + "exec: {allow: [@/ro/bin/ls, @/out/f], shell: false}"
	for _, tt := range []struct {
		policy string
		op     Op
		path   string
		fixed  bool
	}{
		{plain, Read, "@/out/f", true}, {plain, Exec, "@/out/f", true}, {plain, Write, "@/ro/f", true},
		{plain, Metadata, "@/ro/f", true}, {plain, Create, "@/out/new", true}, {plain, Delete, "@/ro/f", true},
		{plain, Read, "@/out/a*[b]{c}:#'\"é", true}, {plain, Metadata, "/", false}, {plain, Create, "/new", true},
		{nested, Write, "@/w/ro/f", true}, {nested, Create, "@/w/ro/new", true},
		{nested, Rename, "@/w/ro", true}, {nested, Create, "@/w/later", true}, {nested, Delete, "@/ro/f", true},
		{listed, Exec, "@/ro/bin/cat", true}, {listed, Exec, "@/out/f", true}, {listed, Exec, "@/out/a*[b]{c}:#'\"é", true},
		{listed, Exec, "@/ro/bin/bash", false}, {listed, Exec, "@/out/bash", false},
		{plain + "protect: {hidden: [f]}", Read, "@/w/f", false}, {plain + "protect: {read_only: [f]}", Write, "@/w/f", false},
	} {
		if got := checkFix(t, root, tt.policy, tt.op, root.at(tt.path)); got != tt.fixed {
			t.Errorf("%s %s: has a fix = %v", tt.op, tt.path, got)
		}
	}
}

func FuzzFixWithHostileNames(f *testing.F) {
	for _, seed := range []string{"a b", "a, /", "x]\nexec: {}", "\x1b[2K", "\xff", "${HOME}", "{{x}}", "<x>", "*", `a\`, "x ", "\u202e", "..x", "{a,b}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name = strings.ReplaceAll(name, "/", ""); slices.Contains([]string{"", ".", ".."}, name) {
			return
		}
		root := newTree(t, files)
		dir := root.at("@/out/") + name
		if os.Mkdir(dir, 0o700) != nil || os.WriteFile(dir+"/"+name, nil, 0o700) != nil {
			return // no file can have this name
		}
		for _, op := range []Op{Read, Write, Create, Exec} {
			checkFix(t, root, plain+"exec: {allow: []}", op, dir+"/"+name)
		}
	})
}
