package files

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// A set-user-ID or set-group-ID program outlives the run, and gives whoever
// starts it the tool's identity with no sandbox. If the tool is root, that is
// the whole machine. On a directory the same bits are harmless.

const setID = unix.S_ISUID | unix.S_ISGID

// errRecorded is a refusal that has its record.
var errRecorded = fmt.Errorf("refused by sandboxd: %w", unix.EPERM)

func (f *File) isSetID() bool { return f.Is(unix.S_IFREG) && f.Stat.Mode&setID != 0 }

func (c *Call) refuseSetID(op fsrules.Op, path string) error {
	c.ReportFile(op, path, []string{"sandboxd"},
		fmt.Sprintf("%q would be set-user-ID or set-group-ID, and could later run as this user outside the sandbox.", path))
	return errRecorded
}

// clearSetID is called before a file is opened for writing. A write would clear
// the bits too, but a change through a shared mapping does not.
func (c *Call) clearSetID(f *File) error {
	if !f.isSetID() {
		return nil
	}
	if unix.Chmod(trap.OwnLink(f.FD), f.Stat.Mode&0o7777&^setID) != nil {
		return c.refuseSetID(fsrules.Write, f.Path)
	}
	return nil
}
