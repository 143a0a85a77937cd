// Command filelimit watches its own descriptor limit through its first run.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

func softLimit() uint64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return limit.Cur
}

func main() {
	launcher.Init()
	policy, err := policies.Load("strict")
	if err != nil {
		log.Fatal(err)
	}
	var changed atomic.Bool
	before := softLimit()
	go func() {
		for softLimit() == before {
		}
		changed.Store(true)
	}()
	spec := launcher.Spec{Policy: policy, Argv: []string{"sh", "-c", "echo tool: $(ulimit -Sn)"}, Stdout: os.Stdout}
	if _, err := launcher.Run(context.Background(), spec); err != nil {
		log.Fatal(err)
	}
	child, _ := exec.Command("sh", "-c", "ulimit -Sn").Output()
	fmt.Printf("child: %schanged: %t\n", child, changed.Load())
}
