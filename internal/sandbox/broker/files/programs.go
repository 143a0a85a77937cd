package files

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// AdmitProgram judges one file that an execve would run.
func (c *Call) AdmitProgram(f *File) (refusal trap.Reply, ok bool) {
	d := c.judge(fsrules.Exec, f)
	switch {
	case d.Allowed || f.IsMemfd():
		return trap.Reply{}, true
	case d.LacksKernelRule() && f.Deleted:
		return trap.Reply{}, true // only Landlock knows which rule it had
	case d.LacksKernelRule() && d.TmpEntry != "":
		err := c.admitTmpProgram(f)
		return trap.Result(err), err == nil
	}
	return c.Deny(d, fsrules.Exec, f, nil), false
}

func (c *Call) admitTmpProgram(f *File) error {
	err := c.giveRule(f)
	if err == nil || errors.Is(err, unix.ETXTBSY) {
		return err
	}
	c.ReportFile(fsrules.Exec, f.Path, []string{"sandboxd"},
		fmt.Sprintf("%q was made after this run began, and could not be made runnable (%v); run it from $TMPDIR, or in the next run.", f.Path, err))
	return unix.EACCES
}

// CheckLoader explains the failure of a program whose loader is not granted.
func (c *Call) CheckLoader(name string) trap.Reply {
	if f, err := c.FindNamed(unix.AT_FDCWD, name, 0); err == nil {
		if d := c.judge(fsrules.Read, &f); !d.Allowed {
			return c.Deny(d, fsrules.Exec, &f, nil)
		}
	}
	return trap.Proceed()
}

// Head returns the start of a program's file, or nil if the tool cannot read it.
func (c *Call) Head(f *File) []byte {
	fd, err := c.CloseAtEnd(unix.Openat(c.sandbox.ownFDs, strconv.Itoa(f.FD), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil
	}
	head := make([]byte, fsrules.HeadBytes)
	n, _ := unix.Read(fd, head)
	return head[:max(n, 0)]
}

// Memfd makes memfds that cannot be executed, where the policy limits what
// runs. Landlock does not judge them.
func (c *Call) Memfd(nameAddress uint64, flags int) trap.Reply {
	if !c.sandbox.Rules.LimitsExec() {
		return trap.Proceed()
	}
	name, err := c.String(nameAddress, unix.PathMax)
	if err != nil {
		return trap.Result(err)
	}
	fd, err := c.CloseAtEnd(unix.MemfdCreate(name, flags|unix.MFD_CLOEXEC))
	if err == nil {
		err = unix.Fchmod(fd, 0o666)
	}
	if err != nil {
		return trap.Result(err)
	}
	return trap.Give(fd, flags&unix.MFD_CLOEXEC != 0)
}
