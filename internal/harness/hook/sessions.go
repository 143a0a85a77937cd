package hook

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/harness/session"
)

const outdatedNote = "sandboxd: the policy has changed, so the sandbox was started afresh, without its processes, HOME or TMPDIR."

// sessionName is that of the sandbox in which a session of the harness's runs its
// commands. It ends in a digest of our flags, since two hooks may be installed.
func (c Config) sessionName(e event) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", e.Session, c.withDefaults().Policies, c.Workdir))
	name := fmt.Sprintf("%s-%s-%x", c.Harness, e.Session, sum[:3])
	if session.CheckName(name) != nil {
		return fmt.Sprintf("%s-%x", c.Harness, sum[:16])
	}
	return name
}

// agentOf names a session's runs in their records: by its harness, unless the user has a name for it.
func agentOf(sessionName string) string {
	harness, _, _ := strings.Cut(sessionName, "-")
	return cmp.Or(os.Getenv("SANDBOXD_AGENT"), harness)
}

// policyDigestOf names the file that says which policy a session has.
func (c calls) policyDigestOf(name string) string { return filepath.Join(string(c), "policy-"+name) }

// endSession needs no policy, so that a broken one leaves nothing running.
func (c Config) endSession(e event, dir calls) error {
	name := c.sessionName(e)
	_ = os.Remove(dir.policyDigestOf(name)) // there is none if no command ran
	_, err := stop(name)
	return err
}

func stop(name string) (wasRunning bool, err error) {
	err = session.Stop(name)
	if errors.Is(err, session.ErrUnknown) {
		return false, nil
	}
	return err == nil, err
}

// stopIfOutdated ends a session whose policy the user has changed, as by pasting
// a fix. Its processes must not keep what the new policy takes away.
func (s *setup) stopIfOutdated(name string, dir calls) (stopped bool, err error) {
	policy, err := json.Marshal(s.plan.Policy)
	if err != nil {
		return false, err
	}
	digest := sha256.Sum256(policy)
	file, err := os.OpenFile(dir.policyDigestOf(name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	defer file.Close()
	// Of two calls at once, the second must not stop what the first has started.
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return false, err
	}
	former, err := io.ReadAll(file)
	if err == nil && len(former) > 0 && string(former) != string(digest[:]) {
		stopped, err = stop(name)
	}
	if err != nil {
		return false, err
	}
	_, err = file.WriteAt(digest[:], 0)
	return stopped, err
}

// privatePlaces returns a running session's HOME and TMPDIR, so that the file
// tools can use what its commands keep there.
func privatePlaces(name string) []place {
	info, err := session.Show(name)
	if err != nil || info.Home == "" {
		return nil
	}
	return []place{{dir: fsrules.Resolve(info.Home), writable: true}, {dir: fsrules.Resolve(tmpBeside(info.Home)), writable: true}}
}

func tmpBeside(home string) string { return filepath.Join(filepath.Dir(home), "tmp") }
