package cgroup

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// kcmpVM is KCMP_VM of linux/kcmp.h.
const kcmpVM = 1

// footprint is the memory of one address space, in bytes.
type footprint struct {
	tid       int   // a thread that shows it
	anonymous int64 // in memory or in swap
	shared    int64 // mapped from a tmpfs, a memfd or MAP_SHARED
	tables    int64
}

func (f footprint) total() int64 { return f.anonymous + f.shared + f.tables }

// readFootprint counts in full the pages that other processes map too.
func readFootprint(pid int) (footprint, bool) {
	if f, ok := readThreadFootprint(pid); ok {
		return f, true
	}
	// Once its first thread has exited, a process shows no memory under its
	// own pid, while its other threads allocate on.
	for _, name := range proc.Names(pid, "task") {
		tid, _ := strconv.Atoi(name)
		if f, ok := readThreadFootprint(tid); ok {
			return f, true
		}
	}
	return footprint{}, false
}

func readThreadFootprint(tid int) (footprint, bool) {
	status, _ := proc.Read(tid, "status")
	anonymous, ok := sumKiB(status, "RssAnon", "VmSwap")
	shared, _ := sumKiB(status, "RssShmem")
	tables, _ := sumKiB(status, "VmPTE")
	return footprint{tid: tid, anonymous: anonymous, shared: shared, tables: tables}, ok
}

// readShare splits each page among the processes that map it. That costs a
// walk of the process's page tables.
func readShare(pid int) footprint {
	whole, ok := readFootprint(pid)
	if !ok {
		return footprint{}
	}
	rollup, _ := proc.Read(whole.tid, "smaps_rollup")
	anonymous, ok := sumKiB(rollup, "Pss_Anon", "SwapPss")
	if !ok {
		// It has exited, or hides by being non-dumpable, and then counts in full.
		whole, _ = readFootprint(pid)
		return whole
	}
	shared, _ := sumKiB(rollup, "Pss_Shmem")
	return footprint{tid: whole.tid, anonymous: anonymous, shared: shared, tables: whole.tables}
}

// sumKiB adds up "Name: N kB" lines, in bytes, and reports whether any exists.
func sumKiB(fields proc.Fields, names ...string) (sum int64, found bool) {
	for _, name := range names {
		// Skip ahead, since Number is slow on every line that it passes.
		if at := bytes.Index(fields, []byte("\n"+name+":")); at >= 0 {
			n, ok := fields[at+1:].Number(name, 10)
			sum += int64(n) << 10
			found = found || ok
		}
	}
	return sum, found
}

// sameAddressSpace recognises a child between vfork and exec, which shows all
// its parent's memory as its own.
func sameAddressSpace(a, b int) bool {
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}
