package launcher

import (
	"io"
	"os"
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func TestSlowCallbackDoesNotHoldUpTheTool(t *testing.T) {
	policy, err := policies.Load("strict")
	if err != nil {
		t.Fatal(err)
	}
	toolOutput, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer toolOutput.Close()
	defer stdout.Close()
	var heard []int
	result, err := Run(t.Context(), Spec{
		Policy: policy, Workdir: t.TempDir(), Stdout: stdout,
		Argv: []string{"sh", "-c", "for i in $(seq 50) 1 1; do true >/var/tmp/sandboxd-denied-$i; done; echo"},
		OnViolation: func(v records.Violation) {
			// The first call returns only once the tool has been denied every time.
			if heard = append(heard, v.Seq); len(heard) == 1 {
				_, _ = io.CopyN(io.Discard, toolOutput, 1)
			}
		},
	})
	var recorded []int
	for _, v := range result.Violations {
		recorded = append(recorded, v.Seq)
	}
	if err != nil || len(heard) != 50 || !slices.Equal(heard, recorded) {
		t.Fatalf("want 50 violations in the order of their records %v, got %v (%v)", recorded, heard, err)
	}
}
