// Package approvals keeps requests for a person's approval, and their answers,
// as files. No daemon stands between the run that asks and the person who answers.
//
// A request lies in the asking user's state directory, which no tool can reach,
// and only that user, root and the role can read it. An answer is a file in a
// directory that anyone can add to. The kernel says who made it, and it quotes
// the digest of the very request that was shown.
package approvals

import (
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
}

// sameAction reports whether an approval of one is an approval of the other.
func (r Request) sameAction(other Request) bool {
	return string(r.Action) == string(other.Action) && r.Summary == other.Summary && r.Detail == other.Detail &&
		r.PolicySHA256 == other.PolicySHA256 && r.Workdir == other.Workdir && r.Role == other.Role
}

// State is how far a request has got.
type State string

// The states.
const (
	Pending    State = "pending"
	Approved   State = "approved" // for one use
	Remembered State = "remembered"
	Denied     State = "denied"
	Expired    State = "expired"
)

// Entry is a stored request, with its answer.
type Entry struct {
	Request
	User  string    `json:"user"` // who started the run
	State State     `json:"state"`
	By    string    `json:"by,omitempty"`
	Until time.Time `json:"until,omitzero"` // when a remembered approval ends

	dir    string
	owner  uint32
	digest string
}

type answer struct {
	V       int       `json:"v"`
	Request string    `json:"request_sha256"`
	Allow   bool      `json:"allow"`
	Until   time.Time `json:"until,omitzero"`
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

func (e *Entry) answerFiles() (names []string) {
	dir, err := os.Open(e.dir + "/" + answersDir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	// Of a part of them, none can count: a denial may be among the rest.
	entries, _ := dir.Readdirnames(maxAnswers + 1)
	if len(entries) > maxAnswers {
		return nil
	}
	for _, name := range entries {
		if strings.HasPrefix(name, e.ID+".") {
			names = append(names, dir.Name()+"/"+name)
		}
	}
	slices.Sort(names)
	return names
}

// refresh works out the state from the answers. A denial outweighs an approval,
// which is also how one is revoked.
func (e *Entry) refresh() {
	e.State = Pending
	e.By = ""
	e.Until = time.Time{}
	for _, name := range e.answerFiles() {
		var a answer
		data, stat, err := readOwned(name, maxAnswerBytes)
		switch {
		case err != nil || json.Unmarshal(data, &a) != nil || a.Request != e.digest:
		case !a.Allow && e.mayDeny(stat.Uid, stat.Gid):
			e.State = Denied
			e.By = userName(stat.Uid)
			e.Until = time.Time{}
			return
		case a.Allow && e.State == Pending && e.mayApprove(stat.Uid, stat.Gid) && a.Until.Before(e.Expires.Add(MaxRemember)):
			e.State = Approved
			e.By = userName(stat.Uid)
			e.Until = a.Until
			if !a.Until.IsZero() {
				e.State = Remembered
			}
		}
	}
	if e.State == Remembered && time.Now().After(e.Until) || e.State != Remembered && time.Now().After(e.Expires) {
		e.State = Expired
	}
}

// mayApprove takes the owner and group of an answer's file. Only a member can
// give a file to a group.
func (e *Entry) mayApprove(uid, gid uint32) bool {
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
