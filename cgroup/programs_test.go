package cgroup

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const mib = 1 << 20

// The "headless" program must be on the first thread in order to end it.
func init() { runtime.LockOSThread() }

// TestMain doubles as the guardian and as the programs that tests run, which
// the VM has no other way to provide.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 3 && os.Args[1] == "guardian":
		guard(os.Args[2], number(os.Args[3]), os.Args[4])
	case len(os.Args) == 3 && programs[os.Args[1]] != nil:
		debug.SetGCPercent(-1)
		programs[os.Args[1]](number(os.Args[2]))
	default:
		if wantMechanism() != "systemd" {
			// Leave the developer's own systemd alone.
			os.Setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/dev/null/bus")
			os.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null/bus")
		}
		m.Run()
	}
}

func number(s string) int { return must(strconv.Atoi(s)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// guard does what the launcher's guardian does. Descriptor 3 ends the tree when
// it closes, 4 takes the tool's pid and then its status, and the Entry follows.
func guard(how string, files int, script string) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		panic(err)
	}
	for fd := 3; fd < 5+files; fd++ {
		syscall.CloseOnExec(fd)
	}
	life, news := os.NewFile(3, "life"), os.NewFile(4, "news")
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{}}
	join := ""
	if how == "clone" {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, 5
	} else {
		for i := range files {
			attr.Files = append(attr.Files, uintptr(5+i))
			join += fmt.Sprintf("echo 0 >&%d || exit 99; ", 3+i)
		}
	}
	tool := must(syscall.ForkExec("/bin/sh", []string{"sh", "-c", join + "echo held; read -r _ || exit; " + script}, attr))
	fmt.Fprintln(news, tool)
	go func() {
		_, _ = io.Copy(io.Discard, life)
		for ; ; time.Sleep(5 * time.Millisecond) {
			proc.Tree(os.Getpid()).SignalAll(unix.SIGKILL)
		}
	}()
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err == unix.ECHILD:
			return
		case pid == tool && status.Signaled():
			fmt.Fprintln(news, 128+int(status.Signal()))
		case pid == tool:
			fmt.Fprintln(news, status.ExitStatus())
		}
	}
}

// programs are run as `$T NAME NUMBER`.
var programs = map[string]func(int){
	"touch": func(n int) { touch(n) },
	"hold":  func(n int) { touch(n); linger() },
	"spin":  spin,
	"threads": func(n int) {
		for range n {
			go func() { runtime.LockOSThread(); time.Sleep(time.Hour) }()
		}
		time.Sleep(time.Hour)
	},
	// A server with eight workers that share n MiB.
	"prefork": func(n int) {
		touch(n)
		for range 8 {
			forkSleeper()
		}
		linger()
	},
	// Writes again to n MiB that it shares with a child.
	"rewrite": func(n int) {
		pages := touch(n)
		forkSleeper()
		dirty(pages)
		linger()
	},
	"memfd": func(n int) { fillMemfd(n); linger() },
	"mapped-memfd": func(n int) {
		dirty(must(unix.Mmap(fillMemfd(n), 0, n*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)))
		linger()
	},
	"undumpable": func(n int) {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
		touch(n)
		linger()
	},
	"headless": func(n int) {
		go func() {
			for must(proc.ReadStat(os.Getpid())).State != 'Z' {
				time.Sleep(time.Millisecond)
			}
			touch(n)
			linger()
		}()
		_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
	},
	// Spends n ms in each of many children, which the kernel reaps uncredited.
	"nowait": func(n int) {
		signal.Ignore(unix.SIGCHLD)
		for range 200 {
			_ = exec.Command(os.Args[0], "spin", strconv.Itoa(n)).Run()
		}
	},
}

func fillMemfd(mebibytes int) (fd int) {
	fd = must(unix.MemfdCreate("filled", 0))
	zeros := make([]byte, mib)
	for range mebibytes {
		must(unix.Write(fd, zeros))
	}
	return fd
}

func touch(mebibytes int) []byte {
	pages := must(unix.Mmap(-1, 0, mebibytes*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	dirty(pages)
	return pages
}

// The race detector would add memory of its own for each page.
//
//go:norace
func dirty(pages []byte) {
	for i := 0; i < len(pages); i += 4096 {
		pages[i] = 1
	}
}

func linger() {
	fmt.Println("ready")
	time.Sleep(time.Hour)
}

// spin uses that many milliseconds of CPU time.
func spin(ms int) {
	var used unix.Timespec
	for used.Nano() < int64(ms)*1e6 {
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
	}
}

// forkSleeper forks without exec. The child has no Go runtime to return to.
//
//go:nosplit
//go:norace
func forkSleeper() {
	if pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid == 0 && errno == 0 {
		for {
			_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		}
	}
}
