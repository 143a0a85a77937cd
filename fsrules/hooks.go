package fsrules

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// hookNames are the programs that git looks for, from githooks(5).
const hookNames = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg " +
	"post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update " +
	"reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman " +
	"p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change"

// maxHooks bounds the entries that are read from a directory of hooks.
const maxHooks = 1024

// isHook reports whether a path within a directory of hooks could be run.
func isHook(within string, kind repositoryKind) bool {
	if kind == sharedPart {
		return isAmong(within, strings.Fields(hookNames)...)
	}
	// Hooks run their neighbours, so only git's inert samples are free.
	return strings.Contains(within, "/") || !strings.HasSuffix(within, ".sample")
}

// hookEntries lists a directory of hooks.
func hookEntries(dir string) ([]fs.DirEntry, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(maxHooks)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if len(entries) == maxHooks {
		return entries, fmt.Errorf("%q has %d entries or more", dir, maxHooks)
	}
	return entries, err
}

// holdsHooks errs towards yes.
func holdsHooks(dir string, kind repositoryKind) bool {
	switch typeAt(dir) {
	case unix.S_IFLNK:
		return true
	case unix.S_IFDIR:
		entries, err := hookEntries(dir)
		return err != nil || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isHook(entry.Name(), kind) })
	}
	return false
}

func guardHooks(c change) guard {
	for at := c.path; at != ""; at = parent(at) {
		if !strings.EqualFold(path.Base(at), "hooks") {
			continue
		}
		kind := kindOf(parent(at), "")
		if kind == noRepository {
			continue
		}
		if at == c.path && !mayChangeHooksDir(c, kind) {
			return guard{danger: gitHook}
		}
		if at != c.path && isHook(c.path[len(at)+1:], kind) {
			return guard{danger: gitHook}
		}
	}
	return guard{}
}

// mayChangeHooksDir allows what git init, cp and rm do to the directory itself.
func mayChangeHooksDir(c change, kind repositoryKind) bool {
	switch c.op {
	case Create:
		return c.holds == Directory
	case Delete, Metadata:
		return !holdsHooks(c.path, kind)
	}
	return false
}

// hookPaths returns what to protect for a configured directory of hooks.
func hookPaths(dir, worktree string) []string {
	if paths.Within(worktree, Resolve(dir)) {
		// The project itself must stay writable.
		var hooks []string
		for name := range strings.FieldsSeq(hookNames) {
			hooks = append(hooks, dir+"/"+name)
		}
		return hooks
	}
	// Husky's hooks, in .husky/_, run the scripts of the same name beside it.
	if filepath.Base(dir) == "_" && parent(dir) != worktree {
		return []string{parent(dir)}
	}
	return []string{dir}
}

func linkedHooks(dir string) []string {
	entries, _ := hookEntries(dir) // what git cannot list, it does not run
	var links []string
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 && isHook(entry.Name(), wholeRepository) {
			links = append(links, dir+"/"+entry.Name())
		}
	}
	return links
}
