package cgroup

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

func TestASharedTreeLeavesOutOurOwnProcesses(t *testing.T) {
	const script = `sleep 600 & sh -c "sleep 600 & echo $! \$!; wait" & wait`
	root := exec.Command("sh", "-c", script)
	root.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, err := root.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := root.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-root.Process.Pid, syscall.SIGKILL)
		_ = root.Wait()
	})
	var spawner, tool int
	if _, err := fmt.Fscan(out, &spawner, &tool); err != nil {
		t.Fatal(err)
	}
	tr, err := findTree(root.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	if all := counted(tr); len(all) != 3 {
		t.Errorf("unshared, it counted %v", all)
	}

	tr.spawner = spawner
	if all := counted(tr); !slices.Equal(all, []int{tool}) {
		t.Errorf("counted %v, want only %d", all, tool)
	}
	p := pause{tree: tr}
	p.stop()
	if !slices.Equal(p.stopped, []int{tool}) {
		t.Errorf("stopped %v, want only %d", p.stopped, tool)
	}
	if tr.holdsOnlySpawner() {
		t.Error("a tree with a command was taken for empty")
	}
}

func counted(tr tree) []int {
	w := watcher{tree: tr}
	w.listProcesses(false, nil)
	return slices.Collect(maps.Keys(w.known))
}
