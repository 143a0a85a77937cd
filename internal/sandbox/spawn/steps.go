package spawn

import (
	"os/signal"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

// GuardianName is what ps shows, and argv[0] of a guardian whose supervisor has died.
const GuardianName = "sbx-guardian"

const (
	lastFD         = 1<<31 - 1
	signalSetBytes = 8
)

// keepOnly closes everything from first upwards but fd. A fork that held the
// tool's stdout, or a socket or lock of the supervisor's, would keep whoever
// waits for its end waiting.
func keepOnly(first, fd uintptr) []namedStep {
	steps := []namedStep{do("close descriptors", unix.SYS_CLOSE_RANGE, fd+1, lastFD)}
	if fd > first {
		steps = append(steps, do("close descriptors", unix.SYS_CLOSE_RANGE, first, fd-1))
	}
	return steps
}

// planGuardian lists what the guardian does before and after it forks.
func (p *planner) planGuardian(confinement Confinement, shareGroup bool) {
	p.before = []namedStep{
		// Orphans stay in the tree, where we can find them, kill them and,
		// under Yama, read their memory.
		do("become a subreaper", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1),
		// Under another name, `pkill sandboxd` leaves it to clear up.
		do("name the guardian", unix.SYS_PRCTL, unix.PR_SET_NAME, p.text(GuardianName)),
	}
	// The guardian must survive a SIGKILL to the supervisor's process group.
	leave := do("leave the process group", unix.SYS_SETPGID, 0, 0)
	if shareGroup {
		p.after = append(p.after, leave)
	} else {
		p.before = append(p.before, leave)
	}
	p.after = append(p.after, keepOnly(0, p.control)...)
	childExits := uint64(1) << (unix.SIGCHLD - 1)
	watchExits := do("watch for exits", unix.SYS_SIGNALFD4, ^uintptr(0), address(p, childExits), signalSetBytes, unix.SFD_NONBLOCK|unix.SFD_CLOEXEC)
	p.after = append(p.after, watchExits.into(&p.signals))
	p.orphaned = []namedStep{do("clear up", unix.SYS_EXECVE, p.text("/proc/self/exe"), p.texts(confinement.OrphanArgv), p.texts(nil))}
}

// planTool lists, in order, what turns a copy of the supervisor into the tool.
func (p *planner) planTool(confinement Confinement, tool *Tool, stdio []int) {
	p.planJoin(confinement)
	p.placeStdio(stdio)
	p.limitFiles(tool.FileSize)
	p.emptyBoundingSet()
	p.becomeUserInDir(tool)
	p.add(followGuardian())
	p.add(enterDomain(confinement))
	p.resetSignals()
	p.filterAndExecute(tool)
}

// becomeUserInDir enters the workdir as the caller, who chose it. Any other
// directory is entered as the tool's user, or root would take the tool somewhere
// that it could not reach by itself.
func (p *planner) becomeUserInDir(tool *Tool) {
	if tool.InWorkdir {
		p.add(do("enter the workdir", unix.SYS_CHDIR, p.text(tool.Dir)))
	}
	p.dropPrivileges(tool.User)
	if !tool.InWorkdir {
		p.add(do("enter "+strconv.Quote(tool.Dir), unix.SYS_CHDIR, p.text(tool.Dir)))
	}
}

// planJoin comes first: joining a cgroup may need root, and must precede any fork.
func (p *planner) planJoin(confinement Confinement) {
	if dir := confinement.CgroupDir; dir != nil {
		p.clone = cloneArgs{flags: unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(dir.Fd())}
	}
	for _, file := range confinement.CgroupFiles {
		p.join = append(p.join, do("join the cgroup", unix.SYS_WRITE, file.Fd(), p.text("0"), 1))
	}
}

func (p *planner) placeStdio(stdio []int) {
	for target, fd := range stdio {
		p.add(do("set up stdio", unix.SYS_DUP3, uintptr(fd), uintptr(target)))
	}
}

func (p *planner) setLimit(what string, resource uintptr, to unix.Rlimit) namedStep {
	return do(what, unix.SYS_PRLIMIT64, 0, resource, address(p, to))
}

func (p *planner) limitFiles(fileSize int64) {
	p.add(p.setLimit("turn off core dumps", unix.RLIMIT_CORE, unix.Rlimit{}))
	if fileSize == 0 {
		return
	}
	var now unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_FSIZE, &now) // on failure, zero: the tightest
	size := uint64(fileSize)
	p.add(p.setLimit("limit the file size", unix.RLIMIT_FSIZE, unix.Rlimit{Cur: min(size, now.Cur), Max: min(size, now.Max)}))
}

// emptyBoundingSet needs CAP_SETPCAP. Without it, no_new_privs still keeps exec
// from handing capabilities back to uid 0.
func (p *planner) emptyBoundingSet() {
	if unix.Geteuid() != 0 {
		return
	}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		p.add(do("empty the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability).ifPossible())
	}
}

func (p *planner) dropPrivileges(user *User) {
	if user != nil {
		uid := uintptr(user.UID)
		gid := uintptr(user.GID)
		p.add(
			do("drop supplementary groups", unix.SYS_SETGROUPS, 0, 0),
			do("switch group", unix.SYS_SETRESGID, gid, gid, gid),
			do("switch user", unix.SYS_SETRESUID, uid, uid, uid),
			// Switching sets this to the host's fs.suid_dumpable.
			do("hide its memory", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0))
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	p.add(
		do("drop capabilities", unix.SYS_CAPSET, address(p, header), address(p, [2]unix.CapUserData{})),
		do("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1))
}

// followGuardian must come after any change of user, which clears it.
func followGuardian() namedStep {
	return do("follow the guardian", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
}

func enterDomain(confinement Confinement) namedStep {
	return do("apply the Landlock rules", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(confinement.Ruleset), 0)
}

// resetSignals takes Go's handlers away while every signal is still blocked.
// Signals that our caller ignored stay ignored, as under nohup.
func (p *planner) resetSignals() {
	byDefault := address(p, [4]uint64{})
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != unix.SIGKILL && sig != unix.SIGSTOP && !signal.Ignored(sig) {
			p.add(do("reset signals", unix.SYS_RT_SIGACTION, uintptr(sig), byDefault, 0, signalSetBytes))
		}
	}
}

// filterAndExecute lists the last steps. From the first of them on, any call that
// the filter traps waits for the broker.
func (p *planner) filterAndExecute(tool *Tool) {
	p.installFilter(tool.Filter)
	// Landlock does not judge descriptors that are already open, so any that our
	// caller leaked would be a way out. They go now and not at exec, where we
	// wait: our copies would hide the supervisor's death from the guardian.
	p.add(keepOnly(3, p.report)...)
	p.add(p.setLimit("restore the descriptor limit", unix.RLIMIT_NOFILE, inheritedFileLimit()).ifPossible())
	p.add(do("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, address(p, uint64(0)), 0, signalSetBytes))
	if tool.Errand != nil {
		p.planErrand(tool.Errand)
		return
	}
	p.add(do(execStep, unix.SYS_EXECVE, p.text(tool.Path), p.texts(tool.Argv), p.texts(tool.Env)))
}

// HoldsSignals reports whether the kernel (5.19 and later) can keep a signal
// from restarting a call that the broker has already carried out.
func HoldsSignals() bool {
	_, errno := call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0, 0)
	return errno == unix.EFAULT // the flags passed, and the missing program did not
}

func (p *planner) installFilter(filter []byte) {
	instructions := (*unix.SockFilter)(unsafe.Pointer(&placeAll(p.memory, filter)[0]))
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: instructions}
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if HoldsSignals() {
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	header, listener := p.rightsMessage()
	p.add(
		do(filterStep, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, address(p, program)).into(listener),
		p.handOver("hand over the listener", header))
}

// rightsMessage prepares a message that carries one descriptor. A step puts the
// descriptor's number straight into it, at fd.
func (p *planner) rightsMessage() (header uintptr, fd *int32) {
	rights := placeAll(p.memory, unix.UnixRights(0))
	body := place(p.memory, unix.Iovec{Base: place(p.memory, byte(kindDescriptor)), Len: 1})
	header = address(p, unix.Msghdr{Iov: body, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))})
	return header, (*int32)(unsafe.Pointer(&rights[unix.CmsgLen(0)]))
}

// handOver uses flags that the filter lets by, as at first nobody could answer.
func (p *planner) handOver(what string, header uintptr) namedStep {
	return do(what, unix.SYS_SENDMSG, p.report, header, syscalls.HandOver)
}
