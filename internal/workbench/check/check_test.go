package check

import (
	"errors"
	"testing"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/launcher"
)

func TestCheckerNeedsAPolicy(t *testing.T) {
	if _, err := New(launcher.Spec{}); !errors.Is(err, plan.ErrNoPolicy) {
		t.Errorf("got %v", err)
	}
}
