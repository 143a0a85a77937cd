package main

import "path/filepath"

func measureSearch(b *bench) error {
	const needle = "func ListenAndServeTLS"
	tree := filepath.Join(b.goroot, "src")
	all := b.policy("search-all", readOnly(tree), "watch: all")
	// Reads stay trapped for as long as the supervisor has to judge some
	// itself, as it does in /proc and in strict's read_public /etc.
	untrapped := b.file("policies/search-untrapped.yaml", "version: 1\nwatch: writes\n"+
		"filesystem_policy: {include_workdir: true, read_write: [/tmp], read_only: "+
		list([]string{"/usr", "/bin", "/lib", "/lib64", "/etc", "/proc", "/sys/devices/system/cpu", tree})+"}\n")
	hidden := b.policy("search-hidden", readOnly(tree), "protect: {hidden: "+secretGlobs(tree+"/")+"}")
	for _, tool := range []struct {
		name string
		argv []string
	}{
		{"`grep -r`", []string{"grep", "-r", needle, tree}},
		{"ripgrep", []string{"rg", needle, tree}},
	} {
		j := b.job(b.dir("empty"), tool.argv...)
		err := b.against("bare", j.seconds, 9,
			trial{tool.name + " over Go's source", j.in(all).seconds},
			trial{tool.name + ", reads not watched", j.in(untrapped).seconds},
			trial{tool.name + ", 15 `protect.hidden` globs", j.in(hidden).seconds})
		if err != nil {
			return err
		}
	}
	return nil
}
