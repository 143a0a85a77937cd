package rates

import (
	"testing"
	"time"
)

func TestNoStretchHasMoreThanTheRate(t *testing.T) {
	var m Meter
	start := time.Unix(0, 0)
	perMinute := Limit{Key: "a", Rate: "2/m"}
	perHour := Limit{Key: "a", Rate: "3/h"}
	for _, step := range []struct{ second, wait int }{{0, 0}, {50, 0}, {59, 1}, {60, 0}, {61, 3539}, {3600, 0}} {
		wait := 0
		if excess := m.Take(start.Add(time.Duration(step.second)*time.Second), perMinute, perHour, perMinute); excess != nil {
			wait = excess.RetryAfter
		}
		if wait != step.wait {
			t.Errorf("at %d s: told to wait %d s, want %d", step.second, wait, step.wait)
		}
	}
	if m.Take(start.Add(time.Hour), Limit{Key: "b", Rate: "3/h"}) != nil {
		t.Error("another key shares the allowance")
	}
}
