package proc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func FuzzNameCannotForgeStat(f *testing.F) {
	for _, seed := range []string{"cat", "", ") Z 1 1 1", "a b", "((", "x)\n1 (y", "\xff)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, comm string) {
		want := Stat{State: 'S', Parent: 4, Group: 5, Session: 6, Faults: 22, Resident: 24, Terminal: 7, CPU: 290 * time.Millisecond, ChildCPU: 330 * time.Millisecond, Threads: 20, Start: 22}
		got, err := parseStat([]byte("1 (" + comm + ") S 4 5 6 7 -1 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25\n"))
		if err != nil || got != want {
			t.Errorf("got %+v, %v", got, err)
		}
		if got, err := parseStat([]byte("1 (" + comm + ") S 4 5")); err == nil {
			t.Errorf("a short line gave %+v", got)
		}
	})
}

func TestNumber(t *testing.T) {
	const status = "Name:\tPid: 1\nUmask:\t0022\nPPid:\t7\nPid:\t42\nUid:\t1000\t0\t0\t0\nGroups:\t\nVmRSS:\t   512 kB\n"
	for _, tt := range []struct {
		name string
		base int
		want uint64
		ok   bool
	}{
		{"Pid", 10, 42, true}, {"Umask", 8, 0o22, true}, {"VmRSS", 10, 512, true}, {"Uid", 10, 1000, true},
		{"Name", 10, 0, false}, {"Vm", 10, 0, false}, {"Groups", 10, 0, false},
	} {
		if got, ok := Fields(status).Number(tt.name, tt.base); got != tt.want || ok != tt.ok {
			t.Errorf("%s = %d, %v", tt.name, got, ok)
		}
	}
}

func TestTreeHoldsDescendantsOnly(t *testing.T) {
	// The inner shell reports its pid, and waits for the end of its input.
	cmd := exec.Command("sh", "-c", `sh -c 'echo $$; read x'; exit $?`)
	cmd.Env = append(os.Environ(), "LONG="+strings.Repeat("x", 5000))
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	var inner int
	if _, err := fmt.Fscan(out, &inner); err != nil {
		t.Fatal(err)
	}
	outer, self := cmd.Process.Pid, os.Getpid()
	if env, err := Read(outer, "environ"); err != nil || !strings.Contains(string(env), cmd.Env[len(cmd.Env)-1]) {
		t.Errorf("Read cut a long file at %d bytes: %v", len(env), err)
	}
	var walked []int
	Tree(self).Walk(func(pid int) { walked = append(walked, pid) })
	if !slices.Equal(walked, []int{outer, inner}) {
		t.Errorf("walked %v, want %d, %d", walked, outer, inner)
	}
	if !Tree(self).Has(inner) || Tree(self).Has(self) || Tree(inner).Has(outer) {
		t.Error("Has does not follow descent")
	}
	if err := Tree(inner).Signal(outer, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		t.Errorf("signal out of the tree: %v", err)
	}
	Tree(outer).SignalAll(unix.SIGKILL)
	in.Close()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(unix.SIGKILL) {
		t.Errorf("the root must outlive its killed child: %v", err)
	}
	if Tree(self).Has(outer) || Names(outer, "task") != nil {
		t.Error("a process that has gone is still found")
	}
}

func TestNetlinkAndProcFindTheSameListeners(t *testing.T) {
	for name, list := range map[string]func() ([]Listener, error){"netlink": listenersByNetlink, "proc": listenersFromProc} {
		for family, address := range map[string]string{"IPv4": "127.0.0.1:0", "IPv6": "[::1]:0"} {
			t.Run(name+"/"+family, func(t *testing.T) {
				var want []Listener
				// More than one netlink reply holds.
				for range 150 {
					l, err := net.Listen("tcp", address)
					if err != nil {
						t.Skipf("missing: %s loopback: %v", family, err)
					}
					defer l.Close()
					var stat unix.Stat_t
					raw, _ := l.(*net.TCPListener).SyscallConn()
					if err := raw.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &stat) }); err != nil {
						t.Fatal(err)
					}
					want = append(want, Listener{l.Addr().(*net.TCPAddr).AddrPort(), stat.Ino})
				}
				// A listing can skip an entry while other programs close theirs.
				for range 3 {
					got, err := list()
					if name == "netlink" && errors.Is(err, errors.ErrUnsupported) {
						t.Skip("missing: tcp_diag")
					} else if err != nil {
						t.Fatal(err)
					}
					want = slices.DeleteFunc(want, func(l Listener) bool { return slices.Contains(got, l) })
				}
				if len(want) > 0 {
					t.Errorf("not listed: %v", want)
				}
			})
		}
	}
}
