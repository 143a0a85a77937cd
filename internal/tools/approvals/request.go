// Package approvals keeps requests for a person's approval, and their answers,
// as files. No daemon stands between the run that asks and the person who answers.
//
// A request lies in the asking user's state directory, which no tool can reach,
// and only that user, root and the role can read it. An answer is a file in a
// directory that anyone can add to. The kernel says who made it, and it quotes
// the digest of the very request that was shown.
package approvals

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	dirName     = "approvals"
	requestsDir = "requests"
	answersDir  = "answers"

	maxRequestBytes = 32 << 20
	maxAnswerBytes  = 4096
	// maxRequests bounds those kept for one user, remembered ones included.
	maxRequests = 1024
	// maxAnswers bounds the work that another user can cause by adding files.
	maxAnswers = 16 * maxRequests
	// MaxRemember is the longest that an approval can be remembered.
	MaxRemember = 30 * 24 * time.Hour
)

// Request is what an approver is shown.
type Request struct {
	V            int             `json:"v"`
	ID           string          `json:"id"`
	Agent        string          `json:"agent"`
	Workdir      string          `json:"workdir"`
	PolicySHA256 string          `json:"policy_sha256"`
	Action       json.RawMessage `json:"action"`
	Summary      string          `json:"summary"`
	Detail       string          `json:"detail,omitempty"` // a body or a diff
	Policies     []string        `json:"policies"`
	Reason       string          `json:"reason"`
	Task         string          `json:"task,omitempty"`
	Role         string          `json:"role,omitempty"`
	Created      time.Time       `json:"created"`
	Expires      time.Time       `json:"expires"`

	// OtherApprover means that whoever started the run cannot approve it.
	OtherApprover bool `json:"other_approver,omitempty"`

	Session string `json:"session,omitempty"`
	RunID   string `json:"run_id,omitempty"`
	Command string `json:"command,omitempty"` // the run's own
	// Holder tells the session from any other of the same name.
	Holder string `json:"holder,omitempty"`

	// Grant is what an approval adds to the policy, as a policy file.
	Grant string `json:"grant,omitempty"`
	// PolicyFile is where an approval for good would put that.
	PolicyFile string `json:"policy_file,omitempty"`
	// LastsMS is set for a plan, whose approval is for the session and this long.
	LastsMS int64 `json:"lasts_ms,omitempty"`
}

// NewID returns an id for a request.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }

// About returns r, which says who asks, with what another request asks for.
func (r Request) About(what Request) Request {
	what.Agent = r.Agent
	what.Workdir = r.Workdir
	what.PolicySHA256 = r.PolicySHA256
	what.Task = r.Task
	what.Session = r.Session
	what.RunID = r.RunID
	what.Command = r.Command
	return what
}

// sameAction reports whether an approval of one is an approval of the other.
func (r Request) sameAction(other Request) bool {
	return string(r.Action) == string(other.Action) && r.Summary == other.Summary && r.Detail == other.Detail &&
		r.PolicySHA256 == other.PolicySHA256 && r.Workdir == other.Workdir && r.Role == other.Role &&
		r.OtherApprover == other.OtherApprover && r.Grant == other.Grant
}

// State is how far a request has got.
type State string

// The states.
const (
	Pending    State = "pending"
	Approved   State = "approved" // for one use
	Remembered State = "remembered"
	Granted    State = "granted" // to one session, which holds its lock
	Denied     State = "denied"
	Expired    State = "expired"
)

// Entry is a stored request, with its answer.
type Entry struct {
	Request
	User    string    `json:"user"` // who started the run
	State   State     `json:"state"`
	By      string    `json:"by,omitempty"`
	Until   time.Time `json:"until,omitzero"` // when a remembered or granted approval ends
	For     Scope     `json:"for,omitempty"`
	Comment string    `json:"comment,omitempty"` // why it was denied

	dir    string
	owner  uint32
	digest string
}

type answer struct {
	V       int       `json:"v"`
	Request string    `json:"request_sha256"`
	Allow   bool      `json:"allow"`
	Until   time.Time `json:"until,omitzero"`
	For     Scope     `json:"for,omitempty"`
	Comment string    `json:"comment,omitempty"`
}

// take makes the entry show an answer.
func (e *Entry) take(a answer, by string) {
	e.By = by
	e.Until = a.Until
	e.For = a.For
	e.Comment = a.Comment
	switch {
	case !a.Allow:
		e.State = Denied
	case a.For != "":
		e.State = Granted
	case !a.Until.IsZero():
		e.State = Remembered
	default:
		e.State = Approved
	}
}

// readOwned returns a regular file's contents and owner. Others can write to
// these directories, so a link or a FIFO gets nowhere.
func readOwned(name string, limit int64) ([]byte, *syscall.Stat_t, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(f.Fd()), &stat); err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFREG || stat.Mode&0o022 != 0 || stat.Size > limit {
		return nil, nil, fmt.Errorf("%s is not a file that only its owner can write", name)
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, &stat, err
}

func (e *Entry) path() string { return e.dir + "/" + requestsDir + "/" + e.ID }

func readEntry(dir, id string) (*Entry, error) {
	e := &Entry{dir: dir}
	data, stat, err := readOwned(dir+"/"+requestsDir+"/"+id, maxRequestBytes)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &e.Request) != nil || e.V != 1 || e.ID != id {
		return nil, fmt.Errorf("request %s is not in a format that this version reads", id)
	}
	sum := sha256.Sum256(data)
	e.owner = stat.Uid
	e.User = userName(stat.Uid)
	e.digest = hex.EncodeToString(sum[:])
	e.refresh()
	// It may have been used up since we read it, and its answers have then gone too.
	if _, err := os.Lstat(e.path()); err != nil {
		return nil, err
	}
	// Its session has ended without clearing up.
	if e.State == Granted && !e.isHeld() {
		e.State = Expired
	}
	return e, nil
}

func readEntries(dir string) (all []*Entry) {
	names, _ := os.ReadDir(dir + "/" + requestsDir) // none yet, or not ours to see
	for _, name := range names {
		if e, err := readEntry(dir, name.Name()); err == nil {
			all = append(all, e)
		}
	}
	return all
}

// allAnswers names those to every request of the same user, in order.
func (e *Entry) allAnswers() []string {
	dir, err := os.Open(e.dir + "/" + answersDir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	// Of a part of them, none can count: a denial may be among the rest.
	names, _ := dir.Readdirnames(maxAnswers + 1)
	if len(names) > maxAnswers {
		return nil
	}
	slices.Sort(names)
	return names
}

func (e *Entry) answerFiles() (files []string) {
	for _, name := range e.allAnswers() {
		if strings.HasPrefix(name, e.ID+".") {
			files = append(files, e.dir+"/"+answersDir+"/"+name)
		}
	}
	return files
}

// refresh works out the state from the answers. A denial outweighs an approval,
// which is also how one is revoked.
func (e *Entry) refresh() {
	e.take(answer{}, "")
	e.State = Pending
	for _, name := range e.answerFiles() {
		var a answer
		data, stat, err := readOwned(name, maxAnswerBytes)
		switch {
		case err != nil || json.Unmarshal(data, &a) != nil || a.Request != e.digest:
		case !a.Allow && e.mayDeny(stat.Uid, stat.Gid):
			e.take(answer{Comment: a.Comment}, userName(stat.Uid))
			return
		case a.Allow && e.State == Pending && e.mayApprove(stat.Uid, stat.Gid) && a.Until.Before(e.Expires.Add(MaxRemember)):
			e.take(a, userName(stat.Uid))
		}
	}
	end := e.Expires
	if e.State == Remembered || e.State == Granted {
		end = e.Until
	}
	if !end.IsZero() && time.Now().After(end) {
		e.State = Expired
	}
}

// isHeld reports whether a run has the request's lock.
func (e *Entry) isHeld() bool {
	f, err := os.Open(e.path())
	if err != nil {
		return false
	}
	defer f.Close()
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // a concurrent fork may hold a copy
	return err != nil
}

// mayApprove takes the owner and group of an answer's file. Only a member can
// give a file to a group.
func (e *Entry) mayApprove(uid, gid uint32) bool {
	if e.OtherApprover && uid == e.owner {
		return false
	}
	if e.Role == "" {
		return uid == e.owner || uid == 0
	}
	role, err := groupID(e.Role)
	return err == nil && gid == uint32(role)
}

func (e *Entry) mayDeny(uid, gid uint32) bool {
	return uid == e.owner || uid == 0 || e.mayApprove(uid, gid)
}

func (e *Entry) remove() error {
	err := os.Remove(e.path())
	for _, name := range e.answerFiles() {
		_ = os.Remove(name) // without its request, it means nothing
	}
	return errors.Join(err, syncDir(e.dir+"/"+requestsDir))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func userName(uid uint32) string {
	id := strconv.FormatUint(uint64(uid), 10)
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return id
}

func groupID(role string) (int, error) {
	if group, err := user.LookupGroup(role); err == nil {
		role = group.Gid
	}
	id, err := strconv.ParseUint(role, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("there is no group called %.80q", role)
	}
	return int(id), nil
}

// isMember reports whether this process has a group. Being root is not enough.
func isMember(gid int) bool {
	groups, _ := os.Getgroups()
	return gid == os.Getegid() || slices.Contains(groups, gid)
}

// writeDurably makes a file that appears whole or not at all. prepare sets its permissions.
func writeDurably(dir *os.Root, name string, data []byte, prepare func(*os.File) error) (*os.File, error) {
	f, err := dir.OpenFile("."+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = f.Write(data)
	err = errors.Join(err, prepare(f), f.Sync())
	if err == nil {
		err = errors.Join(dir.Rename("."+name, name), syncDir(dir.Name()))
	}
	if err != nil {
		_ = dir.Remove("." + name)
		f.Close()
		return nil, err
	}
	return f, nil
}

func makeDirs(dir string) error {
	for _, d := range []struct {
		name string
		mode fs.FileMode
	}{{dir, 0o755}, {dir + "/" + requestsDir, 0o755}, {dir + "/" + answersDir, 0o777 | fs.ModeSticky}} {
		if err := os.Mkdir(d.name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := os.Chmod(d.name, d.mode); err != nil {
			return err
		}
	}
	return nil
}
