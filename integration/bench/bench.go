package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

type options struct {
	sandboxd, srt string
	quick         bool
}

// bench is the scratch tree and the settings that all groups share.
type bench struct {
	options
	ctx                context.Context
	root, goroot, self string
	// setupError is the first failure to make a file. It stops the next
	// command, so that fixtures need not check every write.
	setupError error
}

func newBench(ctx context.Context, o options) (*bench, error) {
	b := &bench{options: o, ctx: ctx}
	goroot, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env GOROOT: %w", err)
	}
	if b.goroot, err = filepath.EvalSymlinks(strings.TrimSpace(string(goroot))); err != nil {
		return nil, err
	}
	if b.sandboxd, err = filepath.Abs(o.sandboxd); err != nil {
		return nil, err
	}
	if _, err = exec.LookPath(b.sandboxd); err != nil {
		return nil, err
	}
	if b.self, err = os.Executable(); err != nil {
		return nil, err
	}
	// Not /tmp, which strict can write: a policy file there would be
	// protected, and that makes the supervisor open files itself.
	b.root, err = os.MkdirTemp("/var/tmp", "bench.")
	return b, err
}

func (b *bench) takeSetupError() error {
	err := b.setupError
	b.setupError = nil
	return err
}

// dir makes a directory in the scratch tree and returns its path.
func (b *bench) dir(name string) string {
	path := filepath.Join(b.root, name)
	b.setupError = cmp.Or(b.setupError, os.MkdirAll(path, 0o755))
	return path
}

// file writes a file in the scratch tree and returns its path.
func (b *bench) file(name, text string) string {
	path := filepath.Join(b.dir(filepath.Dir(name)), filepath.Base(name))
	b.setupError = cmp.Or(b.setupError, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// policy writes a policy that adds the given lines to strict.
func (b *bench) policy(name string, lines ...string) string {
	return b.file("policies/"+name+".yaml", "version: 1\npresets: [strict]\n"+strings.Join(lines, "\n")+"\n")
}

func readOnly(paths ...string) string {
	return "filesystem_policy: {read_only: " + list(paths) + "}"
}

func list(items []string) string {
	return "[" + strings.Join(generate(len(items), func(i int) string { return fmt.Sprintf("%q", items[i]) }), ", ") + "]"
}

func generate(n int, item func(i int) string) []string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// secretGlobs is about as many patterns as the protect-secrets preset has.
func secretGlobs(prefix string) string {
	return list(generate(15, func(i int) string { return fmt.Sprintf("%s**/*.secret%d", prefix, i+1) }))
}

// uninterrupted returns a copy whose commands a signal does not end.
func (b *bench) uninterrupted() *bench {
	lasting := *b
	lasting.ctx = context.WithoutCancel(b.ctx)
	return &lasting
}
