package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func measureUndo(b *bench) error {
	for _, measure := range []func(*bench) error{measureUndoInBuilds, measureLargeDeletion, measureStartAmongMany} {
		if err := measure(b); err != nil {
			return err
		}
	}
	return nil
}

const withoutUndo = "with `undo: false`"

func measureUndoInBuilds(b *bench) error {
	const rounds = 21
	saving := b.buildPolicy("saving")
	listing := b.buildPolicy("listing", "undo: false")
	c := b.cProject()
	if err := b.against(withoutUndo, c.in(listing).seconds, rounds, trial{"A C build that can be undone", c.in(saving).seconds}); err != nil {
		return err
	}
	golang := b.goProject()
	return b.against(withoutUndo, b.reseeded(golang.in(listing)), rounds, trial{"A `go build` that can be undone", b.reseeded(golang.in(saving))})
}

// measureLargeDeletion writes the file afresh for each sample. Under undo: false,
// the time includes freeing its blocks.
func measureLargeDeletion(b *bench) error {
	mebibyte := []byte(strings.Repeat("x", 1<<20))
	work := b.dir("deletion")
	deletion := func(policy string) contender {
		return func() (float64, error) {
			file, err := os.Create(work + "/large")
			for i := 0; i < 1024 && err == nil; i++ {
				_, err = file.Write(mebibyte)
			}
			file.Close()
			if err != nil {
				return 0, err
			}
			j := b.job(work, "rm", "large").in(policy)
			// A store of its own is on the workdir's file system, and goes with the scratch tree.
			j.stateParent = b.dir("state-" + filepath.Base(policy))
			return j.seconds()
		}
	}
	// The limit holds every sample, so that none pays for pruning.
	saving := b.policy("deleting", "undo: {max_size: 8GiB}")
	return b.against(withoutUndo, deletion(b.policy("losing", "undo: false")), 3, trial{"Deleting 1 GiB", deletion(saving)})
}

func measureStartAmongMany(b *bench) error {
	fill := func(name string, dirs, each int) string {
		for d := range dirs {
			for f := range each {
				b.file(fmt.Sprintf("%s/%d/%d", name, d, f), "")
			}
		}
		return b.dir(name)
	}
	few := b.startUp(fill("few", 1, 10), "strict")
	many := b.startUp(fill("many", 1000, 1000), "strict")
	return b.against("among ten", few, 200, trial{"`true` among a million files", many})
}
