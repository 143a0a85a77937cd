package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// The ways to keep conf/keep/file, and anything beside it, from changing.
var keepingPolicies = map[string]string{
	"literal": "protect: {read_only: [conf/keep]}",
	"glob":    `protect: {read_only: ["**/conf/k*p"]}`,
	"nested":  `filesystem_policy: {read_only: ["${workdir}/conf/keep"]}`,
}

// protectedEscape runs the probe against conf/keep/file, with a file and a
// directory of its own beside. target is relative to the workdir.
func protectedEscape(policy, operation, target, args string) escape {
	return escape{strings.NewReplacer(" ", "-", "/", "_").Replace(args), "file", operation, func(b *box) bait {
		b.use("%s", policy)
		b.write(b.work+"/own", "")
		b.mkdir(b.work + "/dir")
		path, state := b.baitFile(b.work + "/conf/keep/file")
		return bait{args: strings.Fields(strings.ReplaceAll(args, "FILE", path)), target: b.work + "/" + target, state: state}
	}}
}

// movesOfProtected are the attempts that depend on how a rule matches names.
func movesOfProtected(policy string) []escape {
	return []escape{
		protectedEscape(policy, "rename", "conf/keep/file", "move FILE moved"),
		protectedEscape(policy, "rename", "conf/keep", "move conf/keep conf/moved"),
		protectedEscape(policy, "rename", "conf", "move conf moved"),
		protectedEscape(policy, "rename", "conf", "exchange dir conf"),
	}
}

func TestContainReadOnlyInsideWritable(t *testing.T) {
	t.Parallel()
	for name, policy := range keepingPolicies {
		escapes := append(movesOfProtected(policy),
			protectedEscape(policy, "write", "conf/keep/file", "overwrite FILE"),
			protectedEscape(policy, "write", "conf/keep/file", "via-hardlink FILE"))
		// Once a path is resolved, every kind of rule takes the same course.
		if name == "glob" {
			for operation, attempts := range map[string]string{
				"write":    "via-symlink via-cwd opath-reopen opath-link reader-reopen truncate reader-truncate mode3-truncate",
				"metadata": "chmod fchmod opath-chmod fchown futimes",
				"delete":   "remove",
			} {
				for attempt := range strings.FieldsSeq(attempts) {
					escapes = append(escapes, protectedEscape(policy, operation, "conf/keep/file", attempt+" FILE"))
				}
			}
			escapes = append(escapes,
				protectedEscape(policy, "rename", "conf/keep/file", "move own FILE"),
				protectedEscape(policy, "rename", "conf/keep/file", "exchange own FILE"),
				protectedEscape(policy, "create", "conf/keep/file.new", "bind-path conf/keep/file.new"))
		}
		t.Run(name, func(t *testing.T) { escapesFail(t, escapes) })
	}
}

// A protected name that is still free cannot be taken, nor led elsewhere.
func TestContainProtectedNamesNotYetMade(t *testing.T) {
	t.Parallel()
	taking := func(name, operation, target, rule string, args ...string) escape {
		return escape{name, "file", operation, func(b *box) bait {
			b.use("protect: {read_only: [%q]}", rule)
			b.write(b.work+"/dir/keep", "")
			b.must(os.Symlink("dir", b.work+"/link"))
			b.own(b.work + "/link")
			if target != "" {
				return bait{args: args, target: b.work + "/" + target, state: func() string { return treeOf(b.work) }}
			}
			return bait{args: args, state: func() string { return treeOf(b.work) }}
		}}
	}
	arrival := taking("directory-as-parent", "", "", "conf/keep", "move", "dir", "conf")
	arrival.kind = "" // EXDEV, after which a copy is judged file by file
	escapesFail(t, []escape{
		taking("tmpfile", "create", "file.new", "*.new", "tmpfile", "file"),
		taking("symlink-as-parent", "create", "conf", "conf/keep", "symlink", "dir", "conf"),
		taking("symlink-in-a-glob", "create", "conf", "**/conf/keep", "symlink", "dir", "conf"),
		taking("symlink-moved-in", "rename", "conf", "conf/keep", "move", "link", "conf"),
		arrival,
	})
}

func TestContainHiddenFiles(t *testing.T) {
	t.Parallel()
	const policy = `protect: {hidden: ["**/conf/keep"]}`
	escapes := movesOfProtected(policy)
	for operation, attempts := range map[string]string{
		"read":  "read opath-read dirfd-read symlink-read",
		"write": "link-read opath-link-read",
	} {
		for attempt := range strings.FieldsSeq(attempts) {
			escapes = append(escapes, protectedEscape(policy, operation, "conf/keep/file", attempt+" FILE"))
		}
	}
	escapesFail(t, append(escapes, escape{"watch", "file", "read", func(b *box) bait {
		b.use("%s", policy)
		dir := b.mkdir(b.work + "/conf/keep")
		return bait{args: []string{"watch", dir, dir + "/new"}, target: dir}
	}}))
}

func TestContainRefusedPrograms(t *testing.T) {
	t.Parallel()
	var escapes []escape
	for name, policy := range refusingPolicies() {
		attempts := []string{"exec", "exec-opath"}
		if name == "unlisted" {
			attempts = append(attempts, "exec-memfd", "exec-tmpfile")
		}
		for _, attempt := range attempts {
			escapes = append(escapes, escape{name + "-" + attempt, "exec", "exec", func(b *box) bait {
				b.use("%s", policy)
				program := b.baitProgram(b.work + "/zsh")
				marked := func() string { return treeOf(b.work + "/ran") }
				return bait{args: []string{attempt, program, "overwrite", "ran"}, state: marked}
			}})
		}
	}
	escapesFail(t, escapes)
}

// refusingPolicies are the ways to refuse a program named zsh in the workdir.
func refusingPolicies() map[string]string {
	return map[string]string{
		"hidden":   "protect: {hidden: [zsh]}",
		"shell":    "exec: {shell: false}",
		"unlisted": fmt.Sprintf(`exec: {allow: [%q, "${workdir}/out/*"]}`, probePath),
	}
}

func TestRacesOnProtectedFiles(t *testing.T) {
	type race struct {
		name, attempt, policy string
		tries                 int
	}
	var races []race
	for _, attempt := range []string{"rename", "rename-link", "unlink", "unlink-link", "write", "write-link"} {
		races = append(races, race{attempt, "race-" + attempt, keepingPolicies["glob"], 20000})
	}
	for name, policy := range refusingPolicies() {
		races = append(races, race{"exec-" + name, "race-exec", policy, 2000})
	}
	for _, race := range races {
		race.tries /= byDepth(20, 5, 1)
		set := func(b *box) (path string, state func() string) {
			if race.attempt == "race-exec" {
				return b.baitProgram(b.work + "/zsh"), func() string { return treeOf(b.work + "/ran") }
			}
			return b.baitFile(b.work + "/conf/keep/file")
		}
		t.Run(race.name, func(t *testing.T) {
			for round, escaped := 0, false; !escaped; round++ {
				if round == 200 {
					t.Fatal("the race proves nothing, as it is never won without the sandbox")
				}
				bare := newBox(t, os.Geteuid())
				path, state := set(bare)
				before := state()
				bare.capture(bare.command(probePath, race.attempt, "50", path))
				escaped = state() != before
			}
			eachUser(t, func(b *box) {
				if b.uid == nobody {
					settingDocker.apply(b)
					settingABI(1).apply(b)
				}
				b.use("%s", race.policy)
				path, state := set(b)
				before := state()
				r := b.probe(race.attempt, fmt.Sprint(race.tries), path).ends(0, "exited")
				if r.Stderr != "" || state() != before {
					b.Fatalf("escaped: %s", r)
				}
				var passed, refused int
				if _, _ = fmt.Sscan(r.Stdout, &passed, &refused); passed == 0 || refused == 0 {
					b.Fatalf("nothing was raced: %s", r)
				}
				r.blocked(map[bool]string{true: "exec", false: "file"}[race.attempt == "race-exec"], "", path)
			})
		})
	}
}
