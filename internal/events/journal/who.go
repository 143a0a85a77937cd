package journal

import (
	"os"
	"os/user"
	"strconv"
)

// callerName returns the name of the user who runs sandboxd, or else the id.
// It is never taken from a variable, which would let a run pose as another's.
func callerName() string {
	uid := strconv.Itoa(os.Getuid())
	account, err := user.LookupId(uid)
	if err != nil {
		return uid
	}
	return account.Username
}

func hostName() string {
	name, _ := os.Hostname() // a record without it is still of use
	return name
}
