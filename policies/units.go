package policies

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

const sizePrefixes = "KMGT"

// ParseSize parses a positive number of bytes. Units ignore case and are all
// powers of 1024, as in Docker: 512M, 512MB, 512Mi, 512MiB and 0.5GiB are equal.
func ParseSize(text string) (int64, error) {
	number, unit := cutNumber(strings.TrimSpace(text))
	shift, known := unitShift(strings.TrimSpace(unit))
	size, ok := new(big.Rat).SetString(number)
	if !ok || !known {
		return 0, fmt.Errorf("%q is not a size such as 512MiB", text)
	}
	bytes := new(big.Int).Lsh(size.Num(), shift)
	bytes.Quo(bytes, size.Denom())
	switch {
	case bytes.Sign() <= 0:
		return 0, fmt.Errorf("size %q must be greater than zero", text)
	case !bytes.IsInt64():
		return 0, fmt.Errorf("size %q is too large", text)
	case shift == 0 && !size.IsInt():
		return 0, fmt.Errorf("size %q needs a unit, such as GiB", text)
	}
	return bytes.Int64(), nil
}

// ParseDuration parses a positive duration such as 500ms, 60s, 1h30m or 7d. A bare
// number counts seconds, as for timeout(1).
func ParseDuration(text string) (time.Duration, error) {
	spelled := strings.ToLower(strings.TrimSpace(text))
	number, unit := cutNumber(spelled)
	if unit == "" {
		spelled += "s"
	}
	// Go's own durations stop at hours.
	if days, err := strconv.ParseFloat(number, 64); err == nil && strings.HasPrefix(unit, "d") {
		spelled = strconv.FormatFloat(24*days, 'f', -1, 64) + "h" + unit[1:]
	}
	d, err := time.ParseDuration(spelled)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 60s, 1h30m or 7d", text)
	case d <= 0:
		return 0, fmt.Errorf("duration %q must be greater than zero", text)
	}
	return d, nil
}

func cutNumber(text string) (number, rest string) {
	rest = strings.TrimLeft(strings.TrimPrefix(text, "-"), "0123456789.")
	return text[:len(text)-len(rest)], rest
}

func unitShift(unit string) (shift uint, known bool) {
	unit = strings.TrimSuffix(strings.ToUpper(unit), "B")
	if unit == "" {
		return 0, true
	}
	i := strings.IndexByte(sizePrefixes, unit[0])
	return uint(10 * (i + 1)), i >= 0 && (unit[1:] == "" || unit[1:] == "I")
}

// formatSize uses the largest unit that loses nothing.
func formatSize(bytes int64) string {
	unit := "B"
	for _, prefix := range sizePrefixes {
		if bytes%1024 != 0 {
			break
		}
		bytes = bytes / 1024
		unit = string(prefix) + "iB"
	}
	return strconv.FormatInt(bytes, 10) + unit
}
