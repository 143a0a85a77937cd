package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/records"
)

// eachRelease runs a test on what users of each released format have stored.
// Those files are never edited; a new format gets a new directory.
func eachRelease(t *testing.T, test func(b *box, dir string)) {
	t.Parallel()
	dirs, _ := filepath.Glob("testdata/released/*")
	if len(dirs) == 0 {
		t.Fatal("no released files were found")
	}
	for _, dir := range dirs {
		b := newBox(t, os.Geteuid())
		b.must(os.CopyFS(b.work, os.DirFS(dir)))
		test(b, b.work)
	}
}

// stillHolds asserts that every member of one JSON value is in another, which may have gained more.
func (b *box) stillHolds(at string, old, now json.RawMessage) {
	b.Helper()
	var oldMembers, members map[string]json.RawMessage
	var oldItems, items []json.RawMessage
	var oldText, text bytes.Buffer
	switch {
	case json.Unmarshal(old, &oldMembers) == nil && json.Unmarshal(now, &members) == nil:
		for key, value := range oldMembers {
			b.stillHolds(at+"."+key, value, members[key])
		}
	case json.Unmarshal(old, &oldItems) == nil && json.Unmarshal(now, &items) == nil && len(items) == len(oldItems):
		for i := range items {
			b.stillHolds(fmt.Sprintf("%s[%d]", at, i), oldItems[i], items[i])
		}
	case json.Compact(&oldText, old) != nil || json.Compact(&text, now) != nil || oldText.String() != text.String():
		b.Errorf("%s was %s, and is now %s", at, old, now)
	}
}

func TestReleasedPoliciesMeanTheSame(t *testing.T) {
	eachRelease(t, func(b *box, dir string) {
		// The second is also the form in which records keep a policy.
		for _, name := range []string{"policy.yaml", "effective.json"} {
			out := b.capture(b.sandboxd("policy", "show", "--json", "--policy", dir+"/"+name))
			b.stillHolds(name, []byte(b.read(dir+"/effective.json")), []byte(out.stdout))
		}
	})
}

func TestReleasedRecordsOpenWhole(t *testing.T) {
	eachRelease(t, func(b *box, dir string) {
		text := b.read(dir + "/records.jsonl")
		lines := strings.Split(strings.TrimSpace(text), "\n")
		for record, err := range records.Read(strings.NewReader(text)) {
			b.must(err)
			var parts struct{ Start, Violation, Decision, Approval, Reload, End json.RawMessage }
			whole, err := json.Marshal(record)
			b.must(errors.Join(err, json.Unmarshal(whole, &parts)))
			b.stillHolds(record.Type, []byte(lines[0]), map[string]json.RawMessage{"run_start": parts.Start, "violation": parts.Violation,
				"decision": parts.Decision, "approval": parts.Approval, "policy_reload": parts.Reload, "run_end": parts.End}[record.Type])
			lines = lines[1:]
		}
		if out := b.capture(b.sandboxd("report", dir+"/records.jsonl")); len(lines) > 0 || out.status != 0 || !strings.Contains(out.stdout, "/etc/debian_version") {
			b.Errorf("%d records were not read, or the report lacks the violation: %+v", len(lines), out)
		}
	})
}

func TestReleasedApprovalsStillHold(t *testing.T) {
	eachRelease(t, func(b *box, dir string) {
		requests, _ := filepath.Glob(dir + "/approvals/*/*")
		for _, name := range requests {
			b.must(os.Chmod(name, 0o644)) // whatever the umask
		}
		stored := b.read(requests[len(requests)-1])
		b.must(os.Rename(dir+"/approvals", b.mkdir(fmt.Sprintf("%s/sandboxd-%d", b.dir, b.uid))+"/approvals"))
		out := b.capture(b.sandboxd("approvals", "show", "--json", filepath.Base(requests[len(requests)-1])))
		b.stillHolds("request", []byte(stored), []byte(out.stdout))
		b.stillHolds("answer", []byte(`{"state": "remembered"}`), []byte(out.stdout))
	})
}

func TestReleasedRunsCanBeUndone(t *testing.T) {
	eachRelease(t, func(b *box, dir string) {
		records, _ := filepath.Glob(dir + "/history/*.jsonl")
		b.work = b.mkdir(b.dir + "/project")
		rebase := strings.NewReplacer("/home/user/project", b.work, `"uid":0,"gid":0`, fmt.Sprintf(`"uid":%d,"gid":%d`, b.uid, os.Getegid()))
		b.write(records[0], rebase.Replace(b.read(records[0])))
		sum := sha256.Sum256([]byte(b.work))
		b.must(os.MkdirAll(b.historyDir(), 0o700))
		b.must(os.Rename(dir+"/history", fmt.Sprintf("%s/%x", b.historyDir(), sum[:12])))

		// The run was: rm -r src; echo new >edited; echo new >made
		b.hostScript("umask 022; echo new | tee edited made")
		b.undo()
		b.holds("edited", "old\n")
		b.holds("src/link", "an hour of work\n")
		b.holds("src/\xff%", "odd\n")
		b.absent(b.work + "/made")
		b.mentions(b.hostScript("stat -c '%%n %%a' src/*"), "src/empty 755", "src/main.c 640")
	})
}
