package broker

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
	"github.com/sandboxd/sandboxd/records"
)

func (c *call) dispatch() reply {
	if c.command.halted.Load() {
		return result(unix.EPERM)
	}
	if c.name = syscalls.Name(c.Arch, c.Number); c.name == "" {
		return c.refuse("foreign_abi", fmt.Sprintf("arch %#x call %#x", c.Arch, c.Number), unix.ENOSYS,
			"32-bit and x32 system calls are refused: their numbers differ, so they would pass the filter unjudged.")
	}
	c.b.settleClosedDrafts()
	if !c.runsAllowedProgram() {
		return result(unix.EACCES)
	}
	// No refusal is about these, and most runs make no other trapped call.
	if r, ok := fileCall(c); ok {
		return r
	}
	if c.b.refusals == nil {
		c.b.refusals = syscalls.NewRefusals(c.b.Variant)
	}
	if rule := c.b.refusals.Find(c.name, &c.Args); rule != nil {
		return c.refuseByRule(rule)
	}
	for _, family := range [...]func(*call) (reply, bool){metadataCall, socketCall, processCall} {
		if r, ok := family(c); ok {
			return r
		}
	}
	return result(unix.ENOSYS)
}

func (c *call) refuseByRule(rule *syscalls.Rule) reply {
	v := records.Violation{Kind: records.Syscall, Operation: c.name, Target: c.name,
		Reason: fmt.Sprintf("This use of %s is refused: %s.", c.name, rule.Why)}
	if len(rule.When) > 0 {
		last := rule.When[len(rule.When)-1]
		v.Target = fmt.Sprintf("%s(%#x)", c.name, last.Value)
	}
	if rule.Liftable {
		// Landlock keeps these calls among the sandbox's own processes.
		if slices.Contains(c.b.Policy.Syscalls.Allow, c.name) {
			return proceed()
		}
		v.Fix = "version: 1\nsyscalls:\n  allow: [" + c.name + "]\n"
	}
	c.report(v)
	return result(rule.Errno)
}

func (c *call) refuse(operation, target string, errno unix.Errno, reason string) reply {
	c.report(records.Violation{Kind: records.Syscall, Operation: operation, Target: target, Reason: reason})
	return result(errno)
}

// at is a path argument with the directory that it starts from.
type at struct {
	dir     int
	address uint64
}

func (c *call) cwd(arg int) at { return at{unix.AT_FDCWD, c.Args[arg]} }
func (c *call) at(arg int) at  { return at{c.int(arg), c.Args[arg+1]} }

func fileCall(c *call) (r reply, known bool) {
	switch a := &c.Args; c.name {
	case "openat":
		r = c.open(c.at(0), c.int(2), uint32(a[3]))
	case "open":
		r = c.open(c.cwd(0), c.int(1), uint32(a[2]))
	case "creat":
		r = c.open(c.cwd(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, uint32(a[1]))
	case "truncate":
		r = c.truncate(c.cwd(0), int64(a[1]))
	case "mkdir":
		r = c.mkdir(c.cwd(0), uint32(a[1]))
	case "mkdirat":
		r = c.mkdir(c.at(0), uint32(a[2]))
	case "mknod":
		r = c.mknod(c.cwd(0), uint32(a[1]))
	case "mknodat":
		r = c.mknod(c.at(0), uint32(a[2]))
	case "symlink":
		r = c.symlink(a[0], c.cwd(1))
	case "symlinkat":
		r = c.symlink(a[0], c.at(1))
	case "link":
		r = c.link(c.cwd(0), c.cwd(1), 0)
	case "linkat":
		r = c.link(c.at(0), c.at(2), c.int(4))
	case "unlink":
		r = c.unlink(c.cwd(0), 0)
	case "rmdir":
		r = c.unlink(c.cwd(0), unix.AT_REMOVEDIR)
	case "unlinkat":
		r = c.unlink(c.at(0), c.int(2))
	case "rename":
		r = c.rename(c.cwd(0), c.cwd(1), 0)
	case "renameat":
		r = c.rename(c.at(0), c.at(2), 0)
	case "renameat2":
		r = c.rename(c.at(0), c.at(2), uint(uint32(a[4])))
	case "execve":
		r = c.exec(c.cwd(0), 0, a[1], a[2])
	case "execveat":
		r = c.exec(c.at(0), c.int(4), a[2], a[3])
	case "memfd_create":
		r = c.memfd(a[0], c.int(1))
	default:
		return r, false
	}
	return r, true
}

func metadataCall(c *call) (r reply, known bool) {
	const noFollow = unix.AT_SYMLINK_NOFOLLOW
	// The plain, l and f forms of a call differ only in their first argument.
	first := subject{at: c.cwd(0)}
	switch c.name[0] {
	case 'f':
		first = subject{at: at{dir: c.int(0)}, byFD: true}
	case 'l':
		if c.name != "listxattr" {
			first.flags = noFollow
		}
	}
	switch a := &c.Args; c.name {
	case "chmod", "fchmod":
		r = c.chmod(first, uint32(a[1]))
	case "fchmodat":
		r = c.chmod(subject{at: c.at(0)}, uint32(a[2]))
	case "fchmodat2":
		r = c.chmod(subject{at: c.at(0), flags: c.int(3)}, uint32(a[2]))
	case "chown", "lchown", "fchown":
		r = c.chown(first, c.int(1), c.int(2))
	case "fchownat":
		r = c.chown(subject{at: c.at(0), flags: c.int(4)}, c.int(2), c.int(3))
	case "utime":
		r = c.setTimes(first, a[1], wholeSeconds)
	case "utimes":
		r = c.setTimes(first, a[1], microseconds)
	case "futimesat":
		r = c.setTimes(subject{at: c.at(0), byFD: a[1] == 0}, a[2], microseconds)
	case "utimensat":
		r = c.setTimes(subject{at: c.at(0), flags: c.int(3), byFD: a[1] == 0}, a[2], nanoseconds)
	case "setxattr", "lsetxattr", "fsetxattr":
		r = c.setXattr(first, a[1], a[2], a[3], c.int(4))
	case "removexattr", "lremovexattr", "fremovexattr":
		r = c.removeXattr(first, a[1])
	case "getxattr", "lgetxattr":
		r = c.getXattr(first, a[1], a[2], a[3])
	case "listxattr", "llistxattr":
		r = c.listXattrs(first, a[1], a[2])
	case "ioctl":
		if c.int(1) == syscalls.FileAsync {
			return c.signalOnInput(), true
		}
		r = c.setAttributes(c.int(0), uint32(a[1]), a[2])
	case "inotify_init":
		r = c.inotifyInit(0)
	case "inotify_init1":
		r = c.inotifyInit(c.int(0))
	case "inotify_add_watch":
		r = c.inotifyWatch(c.int(0), c.cwd(1), uint32(a[2]))
	default:
		return r, false
	}
	return r, true
}

func socketCall(c *call) (r reply, known bool) {
	switch a := &c.Args; c.name {
	case "socket":
		r = c.socket(c.int(0), c.int(1), c.int(2))
	case "socketpair":
		r = c.socketPair(c.int(0), c.int(1), a[3])
	case "connect":
		r = c.connect()
	case "bind":
		r = c.bind()
	case "listen":
		r = c.listen(c.int(1))
	case "getpeername":
		r = c.peerName()
	case "getsockname", "getsockopt", "setsockopt", "sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg":
		r = c.standInCall()
	default:
		return r, false
	}
	return r, true
}

func processCall(c *call) (r reply, known bool) {
	switch c.name {
	case "kill":
		r = c.kill(c.int(0), c.int(1))
	case "tkill", "rt_sigqueueinfo":
		r = c.signalOne(c.int(0), c.int(1))
	case "tgkill", "rt_tgsigqueueinfo":
		r = c.signalOne(c.int(1), c.int(2))
	case "pidfd_send_signal":
		r = c.signalPidfd(c.int(0), c.int(1))
	case "fcntl":
		if c.int(1) == unix.F_SETFL {
			return c.signalOnInput(), true
		}
		r = c.setOwner(c.int(2))
	case "prlimit64":
		if r = proceed(); c.Args[2] != 0 { // else it only reads
			r = c.adjust(c.int(0))
		}
	case "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr", "migrate_pages", "move_pages":
		r = c.adjust(c.int(0))
	case "setgroups":
		r = c.switchIdentity(unix.CAP_SETGID, c.b.GID)
	case "setuid":
		r = c.switchIdentity(unix.CAP_SETUID, c.b.UID, c.int(0))
	case "setgid":
		r = c.switchIdentity(unix.CAP_SETGID, c.b.GID, c.int(0))
	case "setreuid", "setresuid":
		r = c.switchIdentity(unix.CAP_SETUID, c.b.UID, c.int(0), c.int(1))
	case "setregid", "setresgid":
		r = c.switchIdentity(unix.CAP_SETGID, c.b.GID, c.int(0), c.int(1))
	case "setpriority":
		c.noteRaisedPriority(c.int(2))
		r = c.adjustPriority(c.int(0) == unix.PRIO_PROCESS, c.int(1))
	case "ioprio_set":
		const whoProcess = 1 // IOPRIO_WHO_PROCESS
		r = c.adjustPriority(c.int(0) == whoProcess, c.int(1))
	default:
		return r, false
	}
	return r, true
}
