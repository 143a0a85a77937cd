package fsrules

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// A Landlock ruleset cannot grow. So a path that is granted to a running sandbox is
// served by the broker alone, and can be taken back. No program can run from one.

// Extra is a path that is granted after the start. It is resolved once, by Locate, so
// that no link which a tool makes later can lead it elsewhere.
type Extra struct {
	path  string
	grant grant
}

// Path returns the resolved path.
func (e Extra) Path() string { return e.path }

// Locate resolves an addition's paths.
func (r *Rules) Locate(a *policies.Addition) (extras []Extra, err error) {
	scratch := r.model
	publicLevel := Readable
	if r.host.Root {
		publicLevel = Public
	}
	listed := slices.Concat(scratch.resolveEach(a.ReadWrite, Writable), scratch.resolveEach(a.ReadOnly, Readable), scratch.resolveEach(a.ReadPublic, publicLevel))
	for _, l := range listed {
		if l.err != nil && l.entry.Optional {
			continue
		}
		if err := r.checkExtra(l); err != nil {
			return nil, fmt.Errorf("%s: %q %w", l.entry.Source, l.entry.Text, err)
		}
		extras = append(extras, Extra{path: l.path, grant: scratch.placedGrant(l)})
	}
	return extras, nil
}

func (r *Rules) checkExtra(l listedPath) error {
	switch {
	case !l.grantsSomething():
		return fmt.Errorf("would grant nothing: %w", l.err)
	case r.steerable(l.resolution):
		return fmt.Errorf("leads to %q through a link that a tool could have made; name the real path", l.path)
	case l.path == "/" && l.level == Writable:
		return errors.New("is the root directory, which cannot be writable")
	case slices.Contains(r.tmpDirs, l.path):
		return errors.New("holds the files of every other program; name one of its entries")
	case r.host.State != "" && paths.Within(l.path, r.host.State):
		return errors.New("belongs to sandboxd, and no policy can grant it")
	}
	return nil
}

// Widened returns rules that grant the extras too. Every restriction holds inside them.
func (r *Rules) Widened(extras []Extra) (*Rules, error) {
	if len(extras) == 0 {
		return r, nil
	}
	w := &Rules{
		model: r.model, policy: r.policy, programs: r.programs, upwards: r.upwards, standIn: r.standIn,
		kernelReads: r.kernelReads, mayTrace: r.mayTrace, kernel: r.kernel, narrowest: r.enforced(),
	}
	w.grants = maps.Clone(r.grants)
	w.exceptions = slices.Clone(r.exceptions)
	w.lifts = slices.Clone(r.lifts)
	w.everWritable = slices.Clone(r.everWritable)
	w.hiddenElsewhere = nil
	w.warnings = nil
	for _, extra := range extras {
		w.addExtra(extra)
	}
	// What is granted less inside a new writable tree must not be moved out of its rule.
	for p, g := range w.grants {
		if g.level != Writable && r.levelAt(parent(p)) != Writable {
			w.pin(g.source, resolution{path: p})
		}
	}
	// Restrictions that took nothing from the first grants were left out then.
	if err := w.addExceptions(r.policy); err != nil {
		return nil, err
	}
	return w, nil
}

func (r *Rules) addExtra(extra Extra) {
	g := extra.grant
	g.granted = true
	if g.level == Writable {
		r.everWritable = append(r.everWritable, extra.path)
		g.level = writableFor(r.policy.Within)
	}
	if r.covering(extra.path).level < g.level {
		r.grants[extra.path] = g
	}
}

// writableFor returns what a writable grant gives to a named tool, which may be nil.
func writableFor(tool *policies.Tool) Level {
	switch {
	case tool == nil || tool.Can(policies.FilesystemWrite):
		return Writable
	case tool.Can(policies.FilesystemRead):
		return Readable
	}
	return None
}

// enforced returns the rules that the Landlock ruleset is built from.
func (r *Rules) enforced() *Rules {
	if r.narrowest != nil {
		return r.narrowest
	}
	return r
}
