package launcher

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestASandboxUndoesItsRuns(t *testing.T) {
	s := openSandbox(t, "")
	s.prints(shell("echo old >f"), "")
	run := s.prints(shell("echo new >f"), "").RunID
	// The undo holds up this command's calls, and must not wait for it.
	s.start(shell("while :; do cat /dev/null; sleep 0.01; done"))

	changes, err := s.Changes(run)
	if err != nil || changes.ChangeCount != 1 || !changes.UndoComplete {
		t.Fatalf("got %+v, %v", changes, err)
	}
	var patch strings.Builder
	if err := s.Diff(run, &patch); err != nil || !strings.Contains(patch.String(), "-old\n+new\n") {
		t.Fatalf("got %q, %v", &patch, err)
	}
	undone, err := s.Undo(UndoRequest{RunID: run})
	if err != nil {
		t.Fatal(err)
	}
	s.prints(shell("cat f"), "old\n")

	if err := os.WriteFile(s.workdir+"/f", []byte("mine\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Undo(UndoRequest{RunID: undone.RunID}); !errors.As(err, new(ConflictError)) {
		t.Errorf("want a conflict, got %v", err)
	}
	s.prints(shell("cat f"), "mine\n")
	if _, err := s.Undo(UndoRequest{}); !errors.Is(err, ErrNoRun) {
		t.Errorf("want ErrNoRun, got %v", err)
	}
}
