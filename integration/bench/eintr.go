package main

import (
	_ "embed"
	"fmt"
)

//go:embed testdata/eintr.c
var eintrSource string

func measureEINTR(b *bench) error {
	work := b.dir("eintr")
	if _, _, err := b.job(work, "cc", "-O2", "-o", "eintr", b.file("eintr/eintr.c", eintrSource)).run(); err != nil {
		return err
	}
	j := b.job(work, work+"/eintr")
	taken, err := b.compare(5, j.in("strict").printed, j.printed)
	if err != nil {
		return err
	}
	row{
		measure:  "Opens that fail with `EINTR`, 1 kHz timer without `SA_RESTART`",
		ours:     fmt.Sprintf("%.3f%%", 100*taken[0].median()),
		baseline: fmt.Sprintf("%.3f%% bare", 100*taken[1].median()),
	}.print()
	return nil
}
