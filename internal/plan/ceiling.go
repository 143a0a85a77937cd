package plan

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
)

// No variable or flag moves this, or a caller could switch it off.
const organisationCeiling = "/etc/sandboxd/ceiling.yaml"

// UnderCeilings holds a policy to the organisation's ceiling too, and applies the
// restrictions of all that it has. Only a file that is surely absent counts as none.
func UnderCeilings(policy *policies.Policy) (_ *policies.Policy, err error) {
	_, statErr := os.Lstat(organisationCeiling)
	if !errors.Is(statErr, fs.ErrNotExist) && !errors.Is(statErr, unix.ENOTDIR) {
		policy, err = policy.WithCeilings(organisationCeiling)
	}
	if err != nil || policy.Ceilings() == nil {
		return policy, err
	}
	return policy.Restricted(), nil
}
