package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// holdings is what a server and all the processes beneath it take up.
type holdings struct {
	mebibytes                       float64 // proportional, so shared pages count once
	descriptors, threads, processes int
}

func (s *server) holdings() holdings {
	var h holdings
	for _, pid := range processTree(s.pid) {
		dir := "/proc/" + strconv.Itoa(pid)
		// A process may have ended meanwhile, and then holds nothing.
		size, _ := procField(dir+"/smaps_rollup", "Pss")
		kibibytes, _ := strconv.ParseFloat(strings.TrimSuffix(size, " kB"), 64)
		open, _ := os.ReadDir(dir + "/fd")
		threads, _ := os.ReadDir(dir + "/task")
		h.mebibytes += kibibytes / 1024
		h.descriptors += len(open)
		h.threads += len(threads)
		h.processes++
	}
	return h
}

func (h holdings) String() string {
	return fmt.Sprintf("%.0f MiB, descriptors: %d, threads: %d, processes: %d", h.mebibytes, h.descriptors, h.threads, h.processes)
}

func holdingsRow(measure string, now holdings, when string, then holdings) row {
	return row{measure: measure, ours: now.String(), baseline: then.String() + " " + when}
}

// processTree returns a process and its descendants.
func processTree(pid int) []int {
	tree := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			tree = append(tree, processTree(child)...)
		}
	}
	return tree
}

// processorSeconds is what a process and its descendants have used, with those that they have reaped.
func processorSeconds(root int) float64 {
	const ticksPerSecond = 100
	ticks := 0
	for _, pid := range processTree(root) {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			continue
		}
		afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		for _, field := range afterName[11:15] { // utime, stime, cutime and cstime
			used, _ := strconv.Atoi(field)
			ticks += used
		}
	}
	return float64(ticks) / ticksPerSecond
}

// processorTime gives the processor time of one call of c, in this program and
// all that it has started. Other load changes that less than it does the wall time.
func processorTime(c contender) contender {
	const calls = 200 // the kernel counts in hundredths of a second
	return func() (float64, error) {
		before := processorSeconds(os.Getpid())
		_, err := medianOf(calls, c)
		return (processorSeconds(os.Getpid()) - before) / calls, err
	}
}
