package sandbox

import (
	"fmt"
	"testing"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/records"
)

func TestAllCallbacksShareOneQueue(t *testing.T) {
	var heard []string
	release := make(chan struct{})
	p := newProcess(newSandbox(Config{}), Command{
		OnWarning:  func(text string) { <-release; heard = append(heard, text) },
		OnApproval: func(a records.Approval) { <-release; heard = append(heard, a.ID) },
	})
	p.warn("first")
	p.recordApproval(events.Approval{Approval: records.Approval{ID: "second"}})
	p.warn("third")
	close(release)
	p.callbacks.close()
	p.warn("too late")
	p.callbacks.wait()
	if got := fmt.Sprint(heard); got != "[first second third]" {
		t.Fatalf("heard %s", got)
	}
}
