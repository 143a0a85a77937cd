package scratch

import (
	"fmt"
	"os"
	"path/filepath"
)

const checkoutPart = "was-checkout"

// Checkouts remembers directories that had a repository of their own, for as
// long as they exist.
type Checkouts struct {
	State string
}

// workspace is the caller's, so that a mark holds whichever user the tool runs as.
func (c Checkouts) workspace(dir string) Workspace {
	return Workspace{State: c.State, Workdir: dir, UID: os.Geteuid(), GID: os.Getegid()}
}

// Remember marks a resolved directory.
func (c Checkouts) Remember(dir string) error {
	if _, err := c.workspace(dir).make(checkoutPart); err != nil {
		return fmt.Errorf("note that %q has its own repository: %w", dir, err)
	}
	return nil
}

// Mark returns the path of a directory's mark, or "" if it has none.
func (c Checkouts) Mark(dir string) string {
	mark := filepath.Join(c.workspace(dir).dir(), checkoutPart)
	if !isDir(mark) {
		return ""
	}
	return mark
}
