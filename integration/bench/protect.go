package main

import "fmt"

// measureProtect compares protect's rules with plain strict.
func measureProtect(b *bench) error {
	const filesPerDir, secretsPerDir = 1000, 20
	dirs := 100
	if b.quick {
		dirs = 5
	}
	for dir := 1; dir <= dirs && b.ctx.Err() == nil; dir++ {
		for i := range filesPerDir {
			name := fmt.Sprintf("large/%d/%d", dir, i)
			if i < secretsPerDir {
				name += ".secret1"
			}
			b.file(name, "")
		}
	}
	strict := b.policy("unprotected")
	readOnly := b.policy("protect-read-only", "protect: {read_only: "+secretGlobs("")+"}")
	hidden := b.policy("protect-hidden", "protect: {hidden: "+secretGlobs("")+"}")
	empty, large := b.dir("empty"), b.dir("large")
	shell := func(workdir, script string) func(string) contender {
		return func(policy string) contender { return b.job(workdir, "sh", "-c", script).in(policy).seconds }
	}
	for _, c := range []struct {
		measure string
		rounds  int
		under   func(policy string) contender
	}{
		{"`true` in an empty workdir", 50, func(policy string) contender { return b.startUp(empty, policy) }},
		{fmt.Sprintf("`true` among %d files", dirs*filesPerDir), 50, func(policy string) contender { return b.startUp(large, policy) }},
		{"`grep -r` over 4900 files", 5, shell(large, "grep -r --exclude='*.secret1' absent 1 2 3 4 5; test $? = 1")},
		{"Making and removing 2000 files", 5, shell(empty, "mkdir new && cd new && seq 2000 | xargs touch && rm -r ../new")},
	} {
		err := b.against("`strict`", c.under(strict), c.rounds,
			trial{c.measure + ", 15 `protect.read_only` globs", c.under(readOnly)},
			trial{c.measure + ", 15 `protect.hidden` globs", c.under(hidden)})
		if err != nil {
			return err
		}
	}
	return nil
}
