package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

func printHeading(quick bool) {
	var host unix.Utsname
	_ = unix.Uname(&host) // fails only for a bad pointer
	cpu, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		cpu = runtime.GOARCH // arm64 kernels give no name
	}
	user, rounds := "root", "Medians of interleaved rounds"
	if os.Getuid() != 0 {
		user = "an ordinary user"
	}
	if quick {
		rounds += ", shortened by `-quick`"
	}
	fmt.Printf("%s, %d cores, Linux %s, as %s. %s.\n\n", cpu, runtime.NumCPU(), unix.ByteSliceToString(host.Release[:]), user, rounds)
	row{"Measure", "sandboxd", "Baseline", "Ratio", "Spread"}.print()
	fmt.Println("|---|--:|--:|--:|--:|")
}

// procField reads one "key: value" line.
func procField(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, key)
}

type row struct {
	measure, ours, baseline, ratio, spread string
}

func (r row) print() {
	fmt.Printf("| %s | %s | %s | %s | %s |\n", r.measure, r.ours, r.baseline, r.ratio, r.spread)
}

// ratioRow gives the median of ratios, and the range that holds their middle half.
func ratioRow(measure string, ratios samples) row {
	return row{
		measure: measure,
		ratio:   times(ratios.median()),
		spread:  times(ratios.quantile(0.25)) + " to " + times(ratios.quantile(0.75)),
	}
}

// timeRow compares two times, taken in the same rounds.
func timeRow(measure string, ours samples, against string, baseline samples) row {
	r := ratioRow(measure, ours.over(baseline))
	r.ours = duration(ours.median())
	r.baseline = duration(baseline.median()) + " " + against
	return r
}

func times(ratio float64) string {
	if ratio < 0.1 {
		return fmt.Sprintf("%.3fx", ratio)
	}
	return fmt.Sprintf("%.2fx", ratio)
}

func duration(seconds float64) string {
	switch {
	case seconds < 1e-3:
		return fmt.Sprintf("%.1f µs", seconds*1e6)
	case seconds < 0.1:
		return fmt.Sprintf("%.2f ms", seconds*1e3)
	}
	return fmt.Sprintf("%.0f ms", seconds*1e3)
}
