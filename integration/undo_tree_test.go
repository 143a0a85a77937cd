package integration

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// treeState describes each path beneath a directory, in all that an undo restores.
type treeState map[string]string

func (b *box) treeState() treeState {
	b.Helper()
	state := treeState{}
	b.describeTree(b.work, state, map[uint64]string{})
	return state
}

// describeTree knows a file with several names by the first of them.
func (b *box) describeTree(path string, state treeState, firstNames map[uint64]string) {
	var stat unix.Stat_t
	b.must(unix.Lstat(path, &stat))
	name := "." + strings.TrimPrefix(path, b.work)
	text := fmt.Sprintf("mode %o, owner %d:%d", stat.Mode, stat.Uid, stat.Gid)
	kind := stat.Mode & unix.S_IFMT
	needed := map[uint32]uint32{unix.S_IFDIR: 0o500, unix.S_IFREG: 0o400, unix.S_IFIFO: 0o400}[kind]
	if os.Geteuid() != 0 && stat.Mode&needed != needed {
		b.must(unix.Chmod(path, stat.Mode|needed))
		defer func() { b.must(unix.Chmod(path, stat.Mode)) }()
	}
	switch kind {
	case unix.S_IFLNK:
		target, err := os.Readlink(path)
		b.must(err)
		text += fmt.Sprintf(", to %q", target)
	case unix.S_IFREG:
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		sum := sha256.Sum256([]byte(b.read(path)))
		text += fmt.Sprintf(", %d bytes %x, time %d, file %q", stat.Size, sum[:8], stat.Mtim.Nano(), firstNames[stat.Ino])
	case unix.S_IFDIR:
		entries, err := os.ReadDir(path)
		b.must(err)
		for _, entry := range entries {
			b.describeTree(path+"/"+entry.Name(), state, firstNames)
		}
	}
	state[name] = text + b.describeXattrs(path)
}

func (b *box) describeXattrs(path string) (text string) {
	buffer := make([]byte, 4096)
	size, err := unix.Llistxattr(path, buffer)
	b.must(err)
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:size]), "\x00")) {
		if strings.HasPrefix(name, "user.") {
			size, err := unix.Lgetxattr(path, name, buffer)
			b.must(err)
			text += fmt.Sprintf(", %q=%q", name, buffer[:size])
		}
	}
	return text
}

// hasTree asserts that the workdir is in a state.
func (b *box) hasTree(when string, want treeState) {
	b.Helper()
	got := b.treeState()
	all := maps.Clone(got)
	maps.Copy(all, want)
	var differences string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if got[name] != want[name] {
			differences += fmt.Sprintf("\n%q\n   is: %s\n want: %s", name, got[name], want[name])
		}
	}
	if differences != "" {
		b.Fatalf("%s, the tree differs:%.3000s", when, differences)
	}
}

// eachUndoer is eachUser, for tests that may leave directories shut.
func eachUndoer(t *testing.T, test func(b *box)) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.Cleanup(func() { b.capture(b.command("chmod", "-R", "u+rwX", b.dir)) })
		test(b)
	})
}

// changeResult is a result, with what it says of changes.
type changeResult struct {
	*result
	Complete bool `json:"undo_complete"`
	Changes  []struct {
		Path string `json:"path"`
		Kind string `json:"change"`
	} `json:"changes"`
}

func (b *box) runChanging(args ...string) changeResult {
	b.Helper()
	out := b.capture(b.runCommand(append([]string{"--json"}, args...)...))
	r := changeResult{result: b.parse(out)}
	b.must(json.Unmarshal([]byte(out.stdout), &r))
	return r
}

// change runs a script that must succeed and be saved in full, and returns the run's id.
func (b *box) change(format string, args ...any) string {
	b.Helper()
	r := b.runChanging("-c", fmt.Sprintf(format, args...))
	if r.ExitCode != 0 || !r.Complete {
		b.Fatalf("want a run that can be undone, got %s\nwarnings: %q", r.result, r.Warnings)
	}
	return r.RunID
}

// undo asserts that an undo succeeds, and returns its own id.
func (b *box) undo(args ...string) string {
	b.Helper()
	out := b.capture(b.sandboxd(append([]string{"undo", "--json"}, args...)...))
	var undone struct {
		RunID string `json:"run_id"`
	}
	if out.status != 0 || json.Unmarshal([]byte(out.stdout), &undone) != nil {
		b.Fatalf("undo %q: exit %d\n%.2000s%.2000s", args, out.status, out.stdout, out.stderr)
	}
	return undone.RunID
}

// refusesUndo asserts that an undo gives a reason, and changes nothing.
func (b *box) refusesUndo(reason string, args ...string) {
	b.Helper()
	before := b.treeState()
	b.says(b.capture(b.sandboxd(append([]string{"undo"}, args...)...)), 1, reason)
	b.hasTree("after a refused undo", before)
}

// undoesAndRedoes asserts that an undo gives a state, and that undoing that gives the present one.
func (b *box) undoesAndRedoes(want treeState, args ...string) {
	b.Helper()
	present := b.treeState()
	if maps.Equal(present, want) {
		b.Fatal("there is nothing to undo")
	}
	undo := b.undo(args...)
	b.hasTree("after the undo", want)
	b.undo(undo)
	b.hasTree("after undoing the undo", present)
}

// historyDir holds the stores of the box's user.
func (b *box) historyDir() string { return fmt.Sprintf("%s/sandboxd-%d/history", b.dir, b.uid) }
