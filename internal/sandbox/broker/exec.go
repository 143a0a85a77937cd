package broker

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/records"
)

// exec can only proceed or fail, as nobody can exec on a process's behalf.
// Landlock judges it again; runsAllowedProgram covers what Landlock cannot.
func (c *call) exec(a at, flags int, argvAddress, envAddress uint64) reply {
	first := !c.command.started
	if first {
		defer func() { c.command.started = true }()
	}
	name, env := c.command.Path, func() []string { return c.command.Env }
	if !first {
		env = func() []string { return c.loaderVariables(envAddress) }
		var err error
		if name, err = c.pathOf(a); err != nil {
			return c.unresolved(fsrules.Exec, err)
		}
	}
	c.command.lineage.noteBirth(c, first)
	f, err := c.findNamed(a.dir, name, flags)
	var programs []program
	for range argv.MaxInterpreters + 1 {
		switch {
		case err != nil && (c.b.Files.Sealed() || c.b.Files.LimitsExec() || c.command.judgesPrograms):
			return c.unresolved(fsrules.Exec, err) // the kernel would run more than the policy does
		case err != nil:
			return c.leave(fsrules.Exec, err)
		case f.isMemfd() && c.b.Files.LimitsExec():
			c.reportFile(fsrules.Exec, f.path, []string{"exec"}, "A program held only in memory would get past the exec rules.", "")
			return result(unix.EACCES)
		case !f.is(unix.S_IFREG) || f.stat.Mode&0o111 == 0:
			return proceed()
		case f.permits(unix.X_OK) != nil:
			if !onNoExecMount(f.fd) {
				c.noteFileCapability(fsrules.Exec, f.path, unix.EACCES)
			}
			return proceed()
		}
		if refusal, ok := c.admitProgram(&f); !ok {
			return refusal
		}
		head := c.head(&f)
		programs = append(programs, program{f.path, name, head})
		var script bool
		if name, script = parseInterpreter(head); script {
			f, err = c.findNamed(unix.AT_FDCWD, name, 0)
			continue
		}
		c.command.lineage.notePreload(c, &f, env)
		if r := c.checkLoader(name); r.kind != replyProceed || !c.command.judgesPrograms {
			return r
		}
		return c.passGate(programs, argvAddress, first)
	}
	return proceed()
}

// admitProgram judges one file that an execve would run.
func (c *call) admitProgram(f *file) (refusal reply, ok bool) {
	d := c.judge(fsrules.Exec, f)
	switch {
	case d.Allowed || f.isMemfd():
		return reply{}, true
	case d.LacksKernelRule() && f.deleted:
		return reply{}, true // only Landlock knows which rule it had
	case d.LacksKernelRule() && d.TmpEntry != "":
		err := c.admitTmpProgram(f)
		return result(err), err == nil
	}
	return c.deny(d, fsrules.Exec, f, nil), false
}

func (c *call) admitTmpProgram(f *file) error {
	err := c.giveRule(f)
	if err == nil || errors.Is(err, unix.ETXTBSY) {
		return err
	}
	c.reportFile(fsrules.Exec, f.path, []string{"sandboxd"},
		fmt.Sprintf("%q was made after this run began, and could not be made runnable (%v); run it from $TMPDIR, or in the next run.", f.path, err), "")
	return unix.EACCES
}

func onNoExecMount(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0
}

// checkLoader explains the failure of a program whose loader is not granted.
func (c *call) checkLoader(name string) reply {
	if f, err := c.findNamed(unix.AT_FDCWD, name, 0); err == nil {
		if d := c.judge(fsrules.Read, &f); !d.Allowed {
			return c.deny(d, fsrules.Exec, &f, nil)
		}
	}
	return proceed()
}

func (c *call) head(f *file) []byte {
	fd, err := c.keep(unix.Openat(c.b.ownFDs, strconv.Itoa(f.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil
	}
	head := make([]byte, 4096)
	n, _ := unix.Read(fd, head)
	return head[:max(n, 0)]
}

// parseInterpreter finds a script's interpreter or a program's loader in the
// start of its file. debug/elf's reader would parse far more on every exec.
func parseInterpreter(head []byte) (name string, script bool) {
	if shebang := argv.Shebang(head); shebang != nil {
		return shebang[0], true
	}
	const headerSize, entrySize = 64, 56
	size, order := uint64(len(head)), binary.NativeEndian
	if size < headerSize || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return "", false
	}
	for at, left := order.Uint64(head[32:]), order.Uint16(head[56:]); left > 0 && at <= size-entrySize; at, left = at+entrySize, left-1 {
		if offset := order.Uint64(head[at+8:]); elf.ProgType(order.Uint32(head[at:])) == elf.PT_INTERP && offset < size {
			name, _, _ = strings.Cut(string(head[offset:]), "\x00")
			break
		}
	}
	return name, false
}

// runsAllowedProgram kills a caller that won a race against exec, and so runs
// a loader, shell or hidden program that the kernel allows and the policy does
// not. It dies at its first trapped call, before it has opened anything.
func (c *call) runsAllowedProgram() bool {
	files := c.b.Files
	if !c.command.started || !files.LimitsExec() && !files.Sealed() {
		return true
	}
	program := c.binary()
	d := files.Decide(fsrules.Exec, strings.TrimSuffix(program, deletedSuffix))
	if d.Allowed || d.LacksKernelRule() || !files.LimitsExec() && d.ByKernel {
		return true
	}
	c.report(records.Violation{Kind: records.Exec, Operation: string(fsrules.Exec), Target: program, Policies: d.Policies(),
		Reason: fmt.Sprintf("The process was killed for running %q, which the policy refuses.", program)})
	if pid := c.pid(); c.live() {
		_ = c.command.Tree.Signal(pid, unix.SIGKILL)
	}
	return false
}

// memfd makes memfds that cannot be executed, where the policy limits what
// runs. Landlock does not judge them.
func (c *call) memfd(nameAddress uint64, flags int) reply {
	if !c.b.Files.LimitsExec() {
		return proceed()
	}
	name, err := c.String(nameAddress, unix.PathMax)
	if err != nil {
		return result(err)
	}
	fd, err := c.keep(unix.MemfdCreate(name, flags|unix.MFD_CLOEXEC))
	if err == nil {
		err = unix.Fchmod(fd, 0o666)
	}
	if err != nil {
		return result(err)
	}
	return give(fd, flags&unix.MFD_CLOEXEC != 0)
}
