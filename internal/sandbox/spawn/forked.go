package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The functions in this file run in forked copies of the supervisor, where the
// Go runtime's other threads no longer exist. They must not allocate, grow the
// stack, write a pointer or call anything that might, and can read only the plan.

// step is one system call, with its arguments worked out before the fork.
type step struct {
	number   uintptr
	args     [6]uintptr
	result   *int32 // receives the return value, if not nil
	optional bool
}

// cloneArgs is struct clone_args.
type cloneArgs struct {
	flags      uint64
	_          [3]uint64
	exitSignal uint64
	_          [5]uint64
	cgroup     uint64
}

// message is what a forked process tells the supervisor.
type message struct {
	kind, value, step int32
	guardian          int32 // its pid, in kindStarted
	usage             unix.Rusage
}

// The exchange, each arrow one message:
//
//	guardian -- started(pid) ------------------> supervisor
//	tool ------ listener, or failed(step) -----> supervisor
//	tool ------ end of file at exec, or failed -> supervisor
//	guardian -- changed(wait status)... -------> supervisor
//	guardian -- emptied(usage) ----------------> supervisor
//
// The supervisor sends nothing. When its end closes early it has died, and the
// guardian turns into the program that clears up.
//
// A spawner takes the tool's place, and then for each command:
//
//	spawner ---- started ----------------------> supervisor   (once)
//	supervisor - plan and descriptors ---------> spawner, which forks a guardian
const (
	kindDescriptor = iota
	kindFailed
	kindStarted
	kindChanged
	kindEmptied
)

// plan is everything that the guardian and the tool do after the fork.
type plan struct {
	before, after, orphaned []step // the guardian's, around forking the tool
	join, tool              []step // the tool's; join is skipped if clone did it
	clone                   cloneArgs
	control, report         uintptr
	page                    uintptr // its size, if the heap is left behind
	signals                 int32
	poll                    [2]unix.PollFd
	message                 message
	signalInfo              unix.SignalfdSiginfo
	// lingers keeps an emptied guardian until the supervisor lets go. It is for one
	// that is not the supervisor's child, whose pid would else be free at once.
	lingers bool

	// These are a spawner's. next is where it reads each command's plan to.
	next        *plan
	request     unix.Msghdr
	rightsBytes uint64
}

//go:nosplit
//go:norace
func call(number, a, b, c, d uintptr) (uintptr, syscall.Errno) {
	r, _, errno := syscall.RawSyscall6(number, a, b, c, d, 0, 0)
	return r, errno
}

//go:nosplit
//go:norace
func exit(status uintptr) {
	for {
		_, _ = call(unix.SYS_EXIT_GROUP, status, 0, 0, 0)
	}
}

//go:nosplit
//go:norace
func (p *plan) tell(fd uintptr, kind, value int32) {
	p.message.kind = kind
	p.message.value = value
	_, _ = call(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&p.message)), unsafe.Sizeof(p.message), 0)
}

// run makes each call in turn, and exits after reporting the first that fails.
// Steps are numbered across the lists in the order that they run.
//
//go:nosplit
//go:norace
func (p *plan) run(steps []step, first int, report uintptr) {
	for i := range steps {
		s := &steps[i]
		r, _, errno := syscall.RawSyscall6(s.number, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], s.args[5])
		if errno != 0 && !s.optional {
			p.message.step = int32(first + i)
			p.tell(report, kindFailed, int32(errno))
			exit(125)
		}
		if s.result != nil {
			*s.result = int32(r)
		}
	}
}

// fork keeps the part of this stack that the copy will use. Only here is its
// address sure, as the runtime moves stacks.
//
//go:nosplit
//go:norace
func (p *plan) fork() (uintptr, syscall.Errno) {
	if p.page != 0 {
		const reach = 2048 // the linker holds nosplit calls to under 1 KiB
		var here byte
		from := (uintptr(unsafe.Pointer(&here)) - reach) &^ (p.page - 1)
		if _, errno := call(unix.SYS_MADVISE, from, uintptr(unsafe.Pointer(&here))+reach-from, unix.MADV_DOFORK, 0); errno != 0 {
			return 0, errno
		}
	}
	return call(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0)
}

// forkGuardian returns in the supervisor only. Every signal must be blocked,
// or a Go handler could run in the copy.
//
//go:nosplit
//go:norace
func (p *plan) forkGuardian() (uintptr, syscall.Errno) {
	pid, errno := p.fork()
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	// A tool's steps end in execve. Only a spawner's come to an end.
	for {
		p.guardFirstProcess()
		p.forkGuardians()
		p = p.next
	}
}

// forkGuardians is the spawner's work. It returns in each guardian that it
// forks, with that command's plan in next.
//
//go:nosplit
//go:norace
func (p *plan) forkGuardians() {
	p.tell(0, kindStarted, 0)
	for {
		p.request.Controllen = p.rightsBytes
		n, errno := call(unix.SYS_RECVMSG, 0, uintptr(unsafe.Pointer(&p.request)), unix.MSG_CMSG_CLOEXEC, 0)
		if errno != 0 || n == 0 || p.request.Controllen != p.rightsBytes {
			exit(0)
		}
		// As our sibling, it is reaped by the guardian above.
		pid, errno := call(unix.SYS_CLONE, unix.CLONE_PARENT|uintptr(unix.SIGCHLD), 0, 0, 0)
		if errno == 0 && pid == 0 {
			_, errno = call(unix.SYS_PREAD64, planFD, uintptr(unsafe.Pointer(p.next)), maxPlanBytes, 0)
			if errno == 0 {
				return
			}
			p.tellForkFailed(controlFD, errno)
			exit(125)
		}
		if errno != 0 {
			p.tellForkFailed(controlFD, errno)
		}
		_, _ = call(unix.SYS_CLOSE_RANGE, planFD, lastFD, 0, 0)
	}
}

//go:nosplit
//go:norace
func (p *plan) tellForkFailed(fd uintptr, errno syscall.Errno) {
	p.message.step = -1
	p.tell(fd, kindFailed, int32(errno))
}

// guardFirstProcess is the guardian's work. It returns only in the first
// process, if that has run out of steps.
//
//go:nosplit
//go:norace
func (p *plan) guardFirstProcess() {
	p.run(p.before, 0, p.control)

	var pid uintptr
	errno := unix.ENOSYS
	if p.clone.flags != 0 {
		pid, errno = call(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&p.clone)), unsafe.Sizeof(p.clone), 0, 0)
	}
	joined := errno == 0
	if !joined {
		pid, errno = call(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0)
	}
	if errno != 0 {
		p.tellForkFailed(p.control, errno)
		exit(125)
	}
	if pid == 0 {
		if !joined {
			p.run(p.join, len(p.before), p.report)
		}
		p.run(p.tool, len(p.before)+len(p.join), p.report)
		return
	}
	p.run(p.after, len(p.before)+len(p.join)+len(p.tool), p.control)
	self, _ := call(unix.SYS_GETPID, 0, 0, 0, 0)
	p.message.guardian = int32(self)
	p.tell(p.control, kindStarted, int32(pid))
	p.guard(pid)
}

// guard reaps the tree until it is empty or the supervisor dies.
//
//go:nosplit
//go:norace
func (p *plan) guard(tool uintptr) {
	p.poll[0] = unix.PollFd{Fd: int32(p.control), Events: unix.POLLIN}
	p.poll[1] = unix.PollFd{Fd: p.signals, Events: unix.POLLIN}
	for {
		_, _ = call(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&p.poll)), 2, 0, 0)
		if p.poll[0].Revents != 0 {
			p.run(p.orphaned, 0, p.control)
			exit(125)
		}
		_, _ = call(unix.SYS_READ, uintptr(p.signals), uintptr(unsafe.Pointer(&p.signalInfo)), unsafe.Sizeof(p.signalInfo), 0)
		for {
			pid, errno := call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&p.message.value)),
				unix.WNOHANG|unix.WUNTRACED|unix.WALL, 0)
			if errno == unix.ECHILD {
				_, _ = call(unix.SYS_GETRUSAGE, ^uintptr(0), uintptr(unsafe.Pointer(&p.message.usage)), 0, 0)
				p.tell(p.control, kindEmptied, 0)
				if p.lingers {
					_, _ = call(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&p.poll)), 1, 0, 0)
				}
				exit(0)
			}
			if errno != 0 || pid == 0 {
				break
			}
			if pid == tool {
				if p.message.value&0xff != 0x7f {
					tool = 0 // it has ended, and its pid may come round again
				}
				p.tell(p.control, kindChanged, p.message.value)
			}
		}
	}
}

// forkWitness starts a process that only answers "is this signal pending for
// you?", consuming it. See Witness.
//
//go:nosplit
//go:norace
func (p *plan) forkWitness() (uintptr, syscall.Errno) {
	pid, errno := p.fork()
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	p.run(p.before, 0, p.control)
	var set uint64
	var now unix.Timespec
	for {
		if n, _ := call(unix.SYS_READ, p.control, uintptr(unsafe.Pointer(&set)), 8, 0); n != 8 {
			exit(0)
		}
		_, errno := call(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)), 0, uintptr(unsafe.Pointer(&now)), 8)
		p.tell(p.control, kindChanged, int32(errno))
	}
}
