package policies

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Bounds on a rate. The time of each use within its period is kept.
const (
	maxRateCount  = 100_000
	maxRatePeriod = 7 * 24 * time.Hour
)

// Rate is how often something may happen, as in "60/m" or "5/30s". The empty one is no limit.
type Rate string

// Limit returns how many times it allows in any stretch of period. The count is 0 for no limit.
func (r Rate) Limit() (count int, period time.Duration) {
	number, unit, _ := strings.Cut(string(r), "/")
	switch unit {
	case "s", "sec", "second", "m", "min", "minute", "h", "hr", "hour", "d", "day":
		unit = "1" + unit[:1]
	}
	count, errCount := strconv.Atoi(number)
	period, errPeriod := ParseDuration(unit)
	hasUnit := strings.Trim(unit, "0123456789.") != ""
	if errCount != nil || errPeriod != nil || !hasUnit || count < 1 || count > maxRateCount || period < time.Second || period > maxRatePeriod {
		return 0, 0
	}
	return count, period
}

// Within reports whether all that r allows keeps to other.
func (r Rate) Within(other Rate) bool {
	count, period := r.Limit()
	most, stretch := other.Limit()
	if most == 0 || count == 0 {
		return most == 0
	}
	periods := int64((stretch + period - 1) / period)
	return int64(count)*periods <= int64(most)
}

func readRate(v value) Rate {
	text := v.require().text()
	rate := Rate(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if count, _ := rate.Limit(); text != "" && count == 0 {
		v.fail(fmt.Sprintf("rate %.80q is not a count of 1 to %d in a time of 1s to 7d", text, maxRateCount), "write 60/m, 10/s or 5/30m; for no limit, leave the key out")
		return ""
	}
	return rate
}
