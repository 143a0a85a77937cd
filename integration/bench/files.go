package main

import (
	"fmt"
	"os"
	"strings"
)

// measureFiles times work that does little but make and remove files. Each of those
// changes is made by the supervisor, judged against the protections, and journalled.
func measureFiles(b *bench) error {
	const rounds, dirs, each = 11, 100, 50
	work := b.dir("files")
	for d := range dirs {
		for f := range each {
			b.file(fmt.Sprintf("files/tree/module%d/file%d.js", d, f), strings.Repeat("// A line of source.\n", 100))
		}
	}
	if _, _, err := b.job(work, "git", "init", "--quiet").run(); err != nil {
		return err
	}
	protected := b.file("policies/protected.yaml", "version: 1\npresets: [strict, git]\n")
	hiding := b.file("policies/hiding.yaml", "version: 1\npresets: [local, git]\n")
	copying := b.job(work, "cp", "-r", "tree", "copy")
	clear := timed(func() error { return os.RemoveAll(work + "/copy") })
	for _, c := range []struct {
		measure string
		job     job
		prepare []contender
	}{
		{"`cp -r` and `rm -rf` of 5,000 files", b.job(work, "sh", "-c", "cp -r tree copy && rm -rf copy"), nil},
		{"`cp -r` alone", copying, []contender{clear}},
		// Here the files are older than the run, so each must be saved.
		{"`rm -rf` alone", b.job(work, "rm", "-rf", "copy"), []contender{clear, copying.seconds}},
	} {
		// A store of its own is on the workdir's file system, and goes with the scratch tree.
		c.job.stateParent = b.dir("files-state")
		under := func(policy string) contender { return after(c.prepare, c.job.in(policy).seconds) }
		err := b.against("bare", under(""), rounds,
			trial{c.measure + ", `strict` and `git`", under(protected)},
			trial{c.measure + ", `local` and `git`", under(hiding)})
		if err != nil {
			return err
		}
	}
	return nil
}

// after takes a sample once some steps are done, whose time does not count.
func after(steps []contender, sample contender) contender {
	return func() (float64, error) {
		for _, step := range steps {
			if _, err := step(); err != nil {
				return 0, err
			}
		}
		return sample()
	}
}
