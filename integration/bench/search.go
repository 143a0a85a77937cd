package main

import (
	_ "embed"
	"path/filepath"
	"slices"
)

//go:embed testdata/floor.c
var floorSource string

// measureSearch times programs that do little but open files.
func measureSearch(b *bench) error {
	const needle = "func ListenAndServeTLS"
	floor := filepath.Join(b.dir("floor"), "floor")
	// The tree is the workdir, since that is where local hides files.
	tree := b.dir("search")
	for _, setup := range [][]string{
		{"cc", "-O2", "-pthread", "-o", floor, b.file("floor/floor.c", floorSource)},
		{"cp", "-r", "--no-preserve=mode", filepath.Join(b.goroot, "src") + "/.", tree},
		// A search that meets a hidden file fails, and Go's tests have some keys.
		{"find", tree, "(", "-name", "*.key", "-o", "-name", "*key.pem", ")", "-delete"},
	} {
		if _, _, err := b.job(tree, setup...).run(); err != nil {
			return err
		}
	}
	if err := b.compareSearches("`grep -r`", b.job(tree, "grep", "-r", needle, "."), floor); err != nil {
		return err
	}
	return b.compareSearches("ripgrep", b.job(tree, "rg", needle, "."), floor)
}

func (b *bench) compareSearches(name string, search job, floorProgram string) error {
	supervised := search
	supervised.argv = slices.Concat([]string{floorProgram}, search.argv)
	taken, err := b.compare(21, search.seconds, supervised.seconds,
		search.in("strict").seconds, search.in("local").seconds, search.in("fast").seconds)
	if err != nil {
		return err
	}
	bare, floor, strict, local, fast := taken[0], taken[1], taken[2], taken[3], taken[4]
	timeRow(name+" under the minimal supervisor", floor, "bare", bare).print()
	timeRow(name+" under `strict`", strict, "bare", bare).print()
	timeRow(name+" under `strict`", strict, "minimal supervisor", floor).print()
	timeRow(name+" under `local`", local, "`strict`", strict).print()
	timeRow(name+" under `fast`", fast, "bare", bare).print()
	return nil
}
