package launcher_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func ExampleRun() {
	policy, err := policies.Load("strict")
	if err != nil {
		log.Fatal(err)
	}
	result, err := launcher.Run(context.Background(), launcher.Spec{
		Policy: policy,
		Argv:   []string{"tr", "a-z", "A-Z"},
		Stdin:  strings.NewReader("hello\n"),
		Stdout: os.Stdout,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Reason, result.ExitCode)
	// Output:
	// HELLO
	// exited 0
}

func ExampleRun_violations() {
	policy, err := policies.Parse("agent.yaml", []byte("version: 1\nfilesystem_policy: {read_only: [/usr, /bin, /lib, /etc]}"))
	if err != nil {
		log.Fatal(err)
	}
	result, err := launcher.Run(context.Background(), launcher.Spec{
		Policy:      policy,
		Argv:        []string{"ls", "/var/log"},
		OnViolation: func(v records.Violation) { fmt.Println(v.Decision, v.Operation, v.Target) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("failed:", result.ExitCode != 0)
	// Output:
	// deny read /var/log
	// failed: true
}

func ExampleRun_cancel() {
	policy, err := policies.Load("strict")
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	result, err := launcher.Run(ctx, launcher.Spec{
		Policy:      policy,
		Argv:        []string{"sh", "-c", "ls /var/log; sleep 600"},
		OnViolation: func(records.Violation) { cancel() },
	})
	fmt.Println(result.Reason, result.ExitCode, err)
	// Output: signaled 137 context canceled
}
