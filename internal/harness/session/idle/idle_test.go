package idle

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimerCountsFromTheEndOfTheLastCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var expired atomic.Int32
		timer := NewTimer(time.Hour, func() { expired.Add(1) })
		timer.Begin()
		timer.Begin()
		timer.End()
		time.Sleep(3 * time.Hour)
		timer.End()
		time.Sleep(59 * time.Minute)
		if expired.Load() != 0 {
			t.Fatal("expired during a call, or too soon after it")
		}
		time.Sleep(5 * time.Hour)
		if expired.Load() != 1 || timer.Begin() {
			t.Fatalf("expired %d times, or took a call afterwards", expired.Load())
		}
	})
}

func TestStoppedTimerNeverExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timer := NewTimer(time.Hour, func() { t.Error("expired") })
		timer.Begin()
		timer.Stop()
		timer.End()
		time.Sleep(2 * time.Hour)
	})
}
