package spawn

import (
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

// GuardianName is what ps shows, and argv[0] of a guardian whose supervisor has died.
const GuardianName = "sbx-guardian"

// planner builds a plan, and keeps the memory that its steps point to.
type planner struct {
	*plan
	memory arena
	// The plan's own lists, until they are complete and can move to the arena.
	before, after, orphaned, join, tool []step
	err                                 error
}

func newPlanner(c *Config) (*planner, error) {
	const fixedSteps, pointerAndPadding = 200, 16
	size := (fixedSteps+len(c.CgroupFiles))*int(unsafe.Sizeof(step{})) + len(c.Filter)
	for _, list := range [...][]string{c.Argv, c.Env, c.OrphanArgv, {c.Path, c.Dir}} {
		for _, text := range list {
			size += len(text) + pointerAndPadding
		}
	}
	memory, err := newArena(size)
	if err != nil {
		return nil, fmt.Errorf("plan the fork: %w", err)
	}
	p := &planner{memory: memory}
	p.plan = place(&p.memory, plan{})
	return p, nil
}

func do(what string, number uintptr, args ...uintptr) step {
	s := step{what: what, number: number}
	copy(s.args[:], args)
	return s
}

func (s step) ifPossible() step {
	s.optional = true
	return s
}

func (s step) into(result *int32) step {
	s.result = result
	return s
}

func address[T any](p *planner, value T) uintptr {
	return uintptr(unsafe.Pointer(place(&p.memory, value)))
}

func (p *planner) text(s string) uintptr {
	if strings.Contains(s, "\x00") {
		p.err = fmt.Errorf("an argument, variable or path holds a NUL byte: %w", unix.EINVAL)
	}
	return addressOf(placeAll(&p.memory, []byte(s)))
}

func (p *planner) texts(list []string) uintptr {
	pointers := make([]uintptr, len(list))
	for i, s := range list {
		pointers[i] = p.text(s)
	}
	return addressOf(placeAll(&p.memory, pointers))
}

// keepOnly closes everything from first upwards but fd. A fork that held the
// tool's stdout, or a socket or lock of the supervisor's, would keep whoever
// waits for its end waiting.
func keepOnly(first, fd uintptr) []step {
	steps := []step{do("close descriptors", unix.SYS_CLOSE_RANGE, fd+1, 1<<31-1)}
	if fd > first {
		steps = append(steps, do("close descriptors", unix.SYS_CLOSE_RANGE, first, fd-1))
	}
	return steps
}

func (p *planner) planGuardian(c *Config) {
	p.before = []step{
		// Orphans stay in the tree, where we can find them, kill them and,
		// under Yama, read their memory.
		do("become a subreaper", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1),
		// Under another name, `pkill sandboxd` leaves it to clear up.
		do("name the guardian", unix.SYS_PRCTL, unix.PR_SET_NAME, p.text(GuardianName)),
	}
	// The guardian must survive a SIGKILL to the supervisor's process group.
	leave := do("leave the process group", unix.SYS_SETPGID, 0, 0)
	if c.ShareGroup {
		p.after = append(p.after, leave)
	} else {
		p.before = append(p.before, leave)
	}
	childExits := uint64(1) << (unix.SIGCHLD - 1)
	p.after = append(p.after, keepOnly(0, p.control)...)
	p.after = append(p.after, do("watch for exits", unix.SYS_SIGNALFD4,
		^uintptr(0), address(p, childExits), 8, unix.SFD_NONBLOCK|unix.SFD_CLOEXEC).into(&p.signals))
	p.orphaned = []step{do("clear up", unix.SYS_EXECVE, p.text("/proc/self/exe"), p.texts(c.OrphanArgv), p.texts(nil))}
}

// planTool lists, in order, what turns a copy of the supervisor into the tool.
func (p *planner) planTool(c *Config, stdio [3]int) {
	p.tool = make([]step, 0, 128)
	add := func(steps ...step) { p.tool = append(p.tool, steps...) }

	// The cgroup comes first: joining may need root, and must precede any fork.
	if c.CgroupDir != nil {
		p.clone = cloneArgs{flags: unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(c.CgroupDir.Fd())}
	}
	for _, file := range c.CgroupFiles {
		p.join = append(p.join, do("join the cgroup", unix.SYS_WRITE, file.Fd(), p.text("0"), 1))
	}

	for target, fd := range stdio {
		add(do("set up stdio", unix.SYS_DUP3, uintptr(fd), uintptr(target)))
	}
	add(do("enter the workdir", unix.SYS_CHDIR, p.text(c.Dir)))

	limit := func(what string, resource uintptr, to unix.Rlimit) step {
		return do(what, unix.SYS_PRLIMIT64, 0, resource, address(p, to))
	}
	add(limit("turn off core dumps", unix.RLIMIT_CORE, unix.Rlimit{}))
	if c.FileSize > 0 {
		var now unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_FSIZE, &now) // on failure, zero: the tightest
		size := uint64(c.FileSize)
		add(limit("limit the file size", unix.RLIMIT_FSIZE, unix.Rlimit{Cur: min(size, now.Cur), Max: min(size, now.Max)}))
	}

	p.dropPrivileges(c)
	// After the change of user, which clears it.
	add(do("follow the guardian", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL)))
	add(do("apply the Landlock rules", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(c.Ruleset), 0))
	p.installFilter(c.Filter)
	// Landlock does not judge descriptors that are already open, so any that our
	// caller leaked would be a way out. They go now and not at exec, where we
	// wait: our copies would hide the supervisor's death from the guardian.
	add(keepOnly(3, p.report)...)
	add(limit("restore the descriptor limit", unix.RLIMIT_NOFILE, inheritedFileLimit()).ifPossible())

	// Go's handlers must be gone before any signal can arrive. Signals that
	// our caller ignored stay ignored, as under nohup.
	byDefault := address(p, [4]uint64{})
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != unix.SIGKILL && sig != unix.SIGSTOP && !signal.Ignored(sig) {
			add(do("reset signals", unix.SYS_RT_SIGACTION, uintptr(sig), byDefault, 0, 8))
		}
	}
	add(do("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, byDefault, 0, 8))
	add(do(execStep, unix.SYS_EXECVE, p.text(c.Path), p.texts(c.Argv), p.texts(c.Env)))
}

func (p *planner) dropPrivileges(c *Config) {
	if unix.Geteuid() == 0 {
		// This needs CAP_SETPCAP. Without it, no_new_privs below still keeps
		// exec from handing capabilities back to uid 0.
		for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
			p.tool = append(p.tool, do("empty the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability).ifPossible())
		}
	}
	if u := c.User; u != nil {
		uid, gid := uintptr(u.UID), uintptr(u.GID)
		p.tool = append(p.tool,
			do("drop supplementary groups", unix.SYS_SETGROUPS, 0, 0),
			do("switch group", unix.SYS_SETRESGID, gid, gid, gid),
			do("switch user", unix.SYS_SETRESUID, uid, uid, uid))
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	p.tool = append(p.tool,
		do("drop capabilities", unix.SYS_CAPSET, address(p, header), address(p, [2]unix.CapUserData{})),
		do("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1))
}

// HoldsSignals reports whether the kernel (5.19 and later) can keep a signal
// from restarting a call that the broker has already carried out.
func HoldsSignals() bool {
	_, errno := call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0, 0)
	return errno == unix.EFAULT // the flags passed, and the missing program did not
}

func (p *planner) installFilter(filter []byte) {
	program := unix.SockFprog{Len: uint16(len(filter) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(&placeAll(&p.memory, filter)[0]))}
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if HoldsSignals() {
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	rights := placeAll(&p.memory, unix.UnixRights(0))
	body := place(&p.memory, unix.Iovec{Base: place(&p.memory, byte(kindListener)), Len: 1})
	header := unix.Msghdr{Iov: body, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))}
	p.tool = append(p.tool,
		do(filterStep, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, address(p, program)).
			into((*int32)(unsafe.Pointer(&rights[unix.CmsgLen(0)]))),
		// The filter lets these flags by. Nobody could answer yet.
		do("hand over the listener", unix.SYS_SENDMSG, p.report, address(p, header), syscalls.HandOver))
}
