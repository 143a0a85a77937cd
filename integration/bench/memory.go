package main

import (
	"errors"
	"fmt"
	"os"
	"time"
)

func measureMemory(b *bench) error {
	taken, err := b.compare(5, b.idleMiB)
	if err != nil {
		return err
	}
	row{measure: "Supervisor's resident memory, idle run", ours: fmt.Sprintf("%.1f MiB", taken[0].median())}.print()
	return nil
}

func (b *bench) idleMiB() (float64, error) {
	j := b.job(b.dir("empty"), "sh", "-c", "echo && exec cat").in("strict")
	j.plain = true
	cmd := j.command()
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	var kib float64
	if _, err = stdout.Read(make([]byte, 1)); err == nil {
		time.Sleep(200 * time.Millisecond) // for what start-up left to the background
		var resident string
		if resident, err = procField(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmRSS"); err == nil {
			_, err = fmt.Sscan(resident, &kib)
		}
	}
	return kib / 1024, errors.Join(err, stdin.Close(), cmd.Wait())
}
