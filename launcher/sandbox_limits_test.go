package launcher

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/records"
)

func TestEachCommandHearsOfItsOwnRefusedFork(t *testing.T) {
	s := openSandbox(t, "limits: {pids: 16}")
	// It waits for its children, so that the next command has room.
	const forkTooMany = `trap wait EXIT; for i in $(seq 40); do sleep 1 & done`
	for range 2 {
		result, output := s.run(shell(forkTooMany))
		if !slices.ContainsFunc(result.Violations, func(v records.Violation) bool { return v.Operation == "pids" }) {
			t.Fatalf("got %q and %+v", output, result)
		}
		s.prints(shell("echo room"), "room\n")
	}
}
