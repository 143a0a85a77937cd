package plan

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
)

const (
	sandboxAccount = "sandbox"
	nobody         = 65534
)

// User is who the tool runs as.
type User struct {
	UID, GID int
	name     string // set if it is not the caller
}

// Switches reports whether that is someone other than the caller.
func (u User) Switches() bool { return u.UID != os.Geteuid() || u.GID != os.Getegid() }

func (p *Plan) findUser() error {
	wanted := p.Policy.Process
	p.User = p.userNamed(wanted.RunAsUser)
	p.User.GID = groupNamed(wanted.RunAsGroup, p.User.GID)
	if os.Geteuid() != 0 && p.User.Switches() {
		return fmt.Errorf("the policy runs the tool as %d:%d, and only root can switch to that; use run_as_user: sandbox to keep the caller",
			p.User.UID, p.User.GID)
	}
	return nil
}

func (p *Plan) userNamed(name string) User {
	caller := User{UID: os.Geteuid(), GID: os.Getegid()}
	if name == sandboxAccount && caller.UID == 0 {
		account, err := user.Lookup(sandboxAccount)
		if err != nil || account.Uid == "0" {
			p.Warn("there is no unprivileged account %q, so the tool runs as nobody (%d)", sandboxAccount, nobody)
			return User{UID: nobody, GID: nobody, name: "nobody"}
		}
		return userOf(account)
	}
	uid, err := strconv.Atoi(name)
	if err != nil || uid == caller.UID {
		return caller
	}
	account, err := user.LookupId(name)
	if err != nil {
		return User{UID: uid, GID: uid, name: name} // root's group must not come along
	}
	return userOf(account)
}

func userOf(account *user.User) User {
	return User{UID: idOr(account.Uid, nobody), GID: idOr(account.Gid, nobody), name: account.Username}
}

func groupNamed(name string, usersGroup int) int {
	if name != sandboxAccount || os.Geteuid() != 0 {
		return idOr(name, usersGroup)
	}
	if group, err := user.LookupGroup(sandboxAccount); err == nil {
		return idOr(group.Gid, nobody)
	}
	if usersGroup == 0 {
		return nobody
	}
	return usersGroup
}

// idOr never takes root's id from text.
func idOr(text string, otherwise int) int {
	if id, err := strconv.Atoi(text); err == nil && id > 0 {
		return id
	}
	return otherwise
}

// mayReach tells root which of its PATH entries the tool's user cannot enter.
func (u User) mayReach(file string) bool {
	if !u.Switches() {
		return true
	}
	for dir := filepath.Dir(fsrules.Resolve(file)); dir != "/"; dir = filepath.Dir(dir) {
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) != nil {
			return false
		}
		openToAll := stat.Mode&0o001 != 0
		if !openToAll && int(stat.Uid) != u.UID && int(stat.Gid) != u.GID {
			return false
		}
	}
	return true
}
