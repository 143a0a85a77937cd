package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// ipcLeft counts how many of a segment, a semaphore set and a queue the host still has.
func (b *box) ipcLeft(ids string) int {
	left := 0
	for i, id := range strings.Fields(ids) {
		for line := range strings.Lines(b.read("/proc/sysvipc/" + []string{"shm", "sem", "msg"}[i])) {
			if strings.Fields(line)[1] == id {
				left++
			}
		}
	}
	return left
}

func TestIPCWorksAndEndsWithTheSandbox(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.eachSetting(func(b *box) {
			r := b.sh("%[1]s ipc-make 7 && %[1]s ipc-find 7 && ! %[1]s ipc-make 7 && %[1]s ipc-removed", probePath).clean()
			made, found, _ := strings.Cut(strings.TrimSpace(r.Stdout), "\n")
			if made != found || b.ipcLeft(made) > 0 {
				b.Errorf("want the same objects twice, and none left, got %d left and %s", b.ipcLeft(made), r)
			}
		})
		b.sh(`set -e; set -- $(%[1]s ipc-make 7); %[1]s ipc shmctl $1; %[1]s ipc semctl $2; %[1]s ipc msgctl $3
			if %[1]s ipc shmat $1; then exit 1; fi; %[1]s ipc-make 7`, probePath).clean()
	})
}

func TestIPCOfAnotherSandboxIsOutOfReach(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		theirs, _, _ := b.baitStart(b.runCommand("--", probePath, "ipc-make", "7"))
		// The same key names nothing here, and is free.
		b.sh("! %[1]s ipc-find 7 && %[1]s ipc-make 7", probePath).clean()
		for i, calls := range [][]string{{"shmat", "shmctl"}, {"semop", "semctl"}, {"msgsnd", "msgrcv", "msgctl"}} {
			id := strings.Fields(theirs)[i]
			for _, call := range calls {
				b.probe("ipc", call, id).ends(1, "exited").blocked("syscall", call, fmt.Sprintf("%s(%s)", call, id))
			}
		}
		if b.ipcLeft(theirs) != 3 {
			b.Error("the other sandbox has lost an object")
		}
	})
}

func TestIPCIsRemovedAfterAKilledSupervisor(t *testing.T) {
	t.Parallel()
	killed := func(b *box) {
		cmd := b.runCommand("--", probePath, "ipc-make", "7")
		ids, _, _ := b.baitStart(cmd)
		if b.ipcLeft(ids) != 3 {
			b.Fatalf("the host does not have the objects %s", ids)
		}
		b.must(cmd.Process.Signal(unix.SIGKILL))
		b.baitAwait("the objects went", func() bool { return b.ipcLeft(ids) == 0 })
	}
	eachUser(t, killed)
	if os.Geteuid() == 0 {
		t.Run("run_as_user in a container", func(t *testing.T) {
			b := newBox(t, 0)
			b.wrap = []string{probePath, "in-docker"}
			b.use(`process: {run_as_user: "12345", run_as_group: "23456"}`)
			killed(b)
		})
	}
}

func TestIPCIsBounded(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.probe("ipc-queues", "128").clean()
		b.probe("ipc-queues", "129").ends(1, "exited").blocked("limit", "system_v", "")
		b.use("limits: {memory: 256MiB}")
		b.probe("ipc-segment", fmt.Sprint(200<<20)).clean()
		b.sh("%[1]s ipc-segment %[2]d && %[1]s ipc-segment %[2]d", probePath, 200<<20).ends(1, "exited").blocked("limit", "system_v", "")
	})
}
