package advice

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/records"
)

func (a *Adviser) adviseFile(v records.Violation, g grant.Grant) Advice {
	if g.Files.Empty() {
		return Advice{Grant: g, Reason: v.Reason} // a program that the tool can already read
	}
	if why := Unwritable(v.Target); why != "" {
		return withhold(v, "its path "+why)
	}
	places := a.places()
	op := fsrules.Op(v.Operation)
	write := op != fsrules.Read && op != fsrules.Exec
	if what := places.known(v.Target, write); what != "" {
		return withhold(v, "it is "+what)
	}
	// One file of a toolchain is of no use without the rest.
	if preset := places.toolchainOf(v.Target); preset != "" && !write {
		reason := fmt.Sprintf("%q is part of a toolchain that the policy does not grant; add the %s preset.", v.Target, preset)
		return offer(reason, grant.Grant{Presets: []string{preset}, Exec: g.Exec})
	}

	path := v.Target
	if write {
		path = firstMissing(path)
		g.Files = grant.Files{ReadWrite: []string{path}}
	}
	if why := a.Unsafe(path, write); why != "" {
		return withhold(v, why)
	}
	// Writing the section would otherwise take the default grants away.
	if a.policy.Filesystem.Default {
		g.Presets = []string{DefaultPreset}
	}
	return offer(v.Reason, g)
}

// Unsafe says why a path must not be granted with all beneath it, or returns "".
func (a *Adviser) Unsafe(path string, write bool) string {
	return a.places().unsafe(path, write)
}

// firstMissing returns the first entry that would have to be made for a path to
// exist, or else the path. A grant beneath a missing directory allows nothing.
func firstMissing(path string) string {
	for {
		parent := filepath.Dir(path)
		if _, err := os.Lstat(parent); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
		path = parent
	}
}
