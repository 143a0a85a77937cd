package approvals

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/records"
)

// ErrUnknown means that no request which the caller can see has that id.
var ErrUnknown = errors.New("there is no such request; it may have been used or withdrawn")

// Refusal is an answer that the caller may not give.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// List returns the live requests that the caller can read, oldest first: those
// in its own state directory, and those of other users beside it.
func List(state string) []*Entry {
	all := []*Entry{}
	siblings, _ := os.ReadDir(filepath.Dir(state))
	for _, sibling := range siblings {
		if sibling.IsDir() && strings.HasPrefix(sibling.Name(), "sandboxd-") {
			all = append(all, readEntries(filepath.Join(filepath.Dir(state), sibling.Name(), dirName))...)
		}
	}
	all = slices.DeleteFunc(all, func(e *Entry) bool { return e.State == Expired || e.State == Denied })
	slices.SortFunc(all, func(a, b *Entry) int { return a.Created.Compare(b.Created) })
	return all
}

// Find returns one of them.
func Find(state, id string) (*Entry, error) {
	switch found := slices.DeleteFunc(List(state), func(e *Entry) bool { return e.ID != id }); len(found) {
	case 0:
		return nil, ErrUnknown
	case 1:
		return found[0], nil
	}
	return nil, Refusal("more than one user has a request with that id, so one is a forgery")
}

// Approve allows the action once, or for a scope. A period ends that scope early; without
// one, it has the approval remembered.
func (e *Entry) Approve(scope Scope, period time.Duration) error {
	if e.LastsMS > 0 && period == 0 {
		scope = cmp.Or(scope, ForSession)
		period = time.Duration(e.LastsMS) * time.Millisecond
	}
	a := answer{Allow: true, For: scope}
	switch {
	case e.State != Pending:
		return Refusal(fmt.Sprintf("the request is already %s", e.State))
	case period > MaxRemember:
		return Refusal("an approval can be remembered for at most 30 days")
	case scope == ForGood && e.PolicyFile == "":
		return Refusal("only a refused host or path can be allowed for good, and only if its run has a policy file that it can write")
	case period > 0:
		a.Until = time.Now().UTC().Add(period)
	}
	return e.answer(a, e.mayApprove)
}

// Deny refuses a pending request, or revokes an approval. The agent is told any comment.
func (e *Entry) Deny(comment string) error {
	if len(comment) > maxCommentBytes {
		return Invalid(fmt.Sprintf("a reason can have at most %d bytes", maxCommentBytes))
	}
	return e.answer(answer{Comment: strings.TrimSpace(comment)}, e.mayDeny)
}

// CallerMayApprove reports whether this process has the identity to.
func (e *Entry) CallerMayApprove() bool {
	return e.mayApprove(uint32(os.Geteuid()), uint32(e.callerGroup()))
}

// callerGroup returns the role's group if this process has it, and else -1.
func (e *Entry) callerGroup() int {
	if gid, err := groupID(e.Role); err == nil && isMember(gid) {
		return gid
	}
	return -1
}

func (e *Entry) answer(a answer, may func(uid, gid uint32) bool) error {
	gid := e.callerGroup()
	if !may(uint32(os.Geteuid()), uint32(gid)) {
		return Refusal("only " + e.Approver() + " can decide this")
	}
	a.V = 1
	a.Request = e.digest
	data, _ := json.Marshal(a) // it always encodes
	fd, err := e.findAnswers()
	if err != nil {
		return fmt.Errorf("find where the answer goes: %w", err)
	}
	defer unix.Close(fd)
	answers, err := os.OpenRoot(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return err
	}
	defer answers.Close()
	f, err := writeDurably(answers, e.ID+"."+rand.Text(), data, func(f *os.File) error { return errors.Join(f.Chown(-1, gid), f.Chmod(0o644)) })
	if err != nil {
		return fmt.Errorf("store the answer: %w", err)
	}
	// Not read back: the run may already have used it up.
	e.take(a, userName(uint32(os.Geteuid())))
	return f.Close()
}

// findAnswers follows no link, as the directories may be another user's, who
// must not steer our write. That user's state can be passed through, not read.
func (e *Entry) findAnswers() (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open(filepath.Dir(e.dir), flags, 0)
	for _, name := range [...]string{dirName, answersDir} {
		if parent := fd; err == nil {
			fd, err = unix.Openat(parent, name, flags, 0)
			unix.Close(parent)
		}
	}
	return fd, err
}

// Approver says who can approve the request.
func (e *Entry) Approver() string {
	switch {
	case e.Role != "" && e.OtherApprover:
		return "a member of the group " + e.Role + " other than " + e.User
	case e.Role != "":
		return "a member of the group " + e.Role
	case e.OtherApprover:
		return "root, as someone other than " + e.User
	}
	return e.User
}

// Show lays the request out for a person. Text from the tool is escaped, and
// its lines are marked, so that none can pass for ours.
func (e *Entry) Show() string {
	var out strings.Builder
	for _, field := range [...][2]string{
		{"Request", e.ID}, {"Action", e.Summary}, {"Agent", fmt.Sprintf("%s, run by %s", cmp.Or(e.Agent, "unnamed"), e.User)},
		{"Workdir", e.Workdir}, {"Session", e.Session}, {"Command", e.Command}, {"Task", e.Task},
		{"Rule", strings.Join(e.Policies, ", ")}, {"Reason", e.Reason},
		{"Approver", e.Approver()}, {"For good", e.PolicyFile}, {"Expires", e.Expires.Local().Format(time.DateTime)},
	} {
		if field[1] != "" {
			fmt.Fprintf(&out, "%-9s %s\n", field[0], records.Printable(field[1]))
		}
	}
	for line := range strings.Lines(e.Detail) {
		fmt.Fprintf(&out, "  | %s\n", records.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
	return out.String()
}
