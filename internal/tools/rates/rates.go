// Package rates counts requests and calls against a policy's rates.
package rates

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/policies"
)

// Limit is one rate. Limits with the same Key and Rate share an allowance.
type Limit struct {
	Key    string
	Rate   policies.Rate
	Source string // "file:line"
}

type allowance struct {
	key  string
	rate policies.Rate
}

// Meter remembers each use for as long as it counts, so no stretch of time ever has more
// than the rate. A bucket of tokens would let twice that through. The zero value is ready.
type Meter struct {
	mu   sync.Mutex
	used map[allowance][]time.Time // oldest first
}

// Excess is a limit that has been reached.
type Excess struct {
	Limit
	// RetryAfter is in whole seconds, as HTTP has it.
	RetryAfter int
}

// Reason leaves out the wait, so that repeats fold into one record.
func (e *Excess) Reason(what string) string {
	return fmt.Sprintf("%s is past the rate of %s at %s. Wait, and try again.", what, e.Rate, e.Source)
}

// Take counts one use against every limit, or against none if one has been reached.
func (m *Meter) Take(now time.Time, limits ...Limit) (excess *Excess) {
	if len(limits) == 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used == nil {
		m.used = map[allowance][]time.Time{}
	}
	var counted []allowance
	for _, limit := range limits {
		a := allowance{limit.Key, limit.Rate}
		count, period := limit.Rate.Limit()
		if count == 0 || slices.Contains(counted, a) {
			continue
		}
		counted = append(counted, a)
		used := m.used[a]
		for len(used) > 0 && now.Sub(used[0]) >= period {
			used = used[1:]
		}
		m.used[a] = used
		if len(used) < count {
			continue
		}
		wait := int((period - now.Sub(used[0]) + time.Second - 1) / time.Second)
		if excess == nil || wait > excess.RetryAfter {
			excess = &Excess{limit, wait}
		}
	}
	if excess != nil {
		return excess
	}
	for _, a := range counted {
		m.used[a] = append(m.used[a], now)
	}
	return nil
}
