package fsrules

import (
	"maps"
	"path"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// Outline is what a policy's own lines grant and protect, for those who review
// it. Links are resolved on this host, but every listed path is taken to exist,
// and what every sandbox gets is left out.
type Outline struct{ model }

// NewOutline places a policy in a workdir, even one that no run could start under.
func NewOutline(p *policies.Policy, workdir, home string) *Outline {
	// Only for root does read_public differ from read_only.
	o := &Outline{newModel(p, Host{Workdir: workdir, Home: home, Root: true})}
	o.forAnyHost = true
	_ = o.addGrants(p)
	_ = o.addExceptions(p)
	return o
}

// Grant gives a level to a tree, down to the next grant in it. The zero value
// stands for no grant.
type Grant struct {
	policies.Path        // as listed
	Top           string // resolved
	Level         Level
	// OwnEntriesOnly means that it covers only what runs in the workdir made there.
	OwnEntriesOnly bool
}

func describeGrant(top string, g grant) Grant {
	return Grant{Path: policies.Path{Text: g.text, Source: g.source}, Top: top, Level: g.level, OwnEntriesOnly: g.ownEntriesOnly}
}

// Tops lists the paths at which the level can change.
func (o *Outline) Tops() []string { return slices.Sorted(maps.Keys(o.grants)) }

// Nearest returns the innermost grant around p.
func (o *Outline) Nearest(p string) Grant { return describeGrant(o.nearest(p)) }

// SurelyCovering returns the grant that covers p whoever made it.
func (o *Outline) SurelyCovering(p string) Grant {
	c := o.covering(p)
	if !c.foreign {
		return o.Nearest(p)
	}
	return describeGrant(c.top, c.grant)
}

// Reaches reports whether anything at or beneath p has the level.
func (o *Outline) Reaches(p string, level Level) bool {
	return o.reaches(p, level) || level <= Readable && o.reachesUpwards(p)
}

// Protects reports whether a protection keeps p from being changed.
func (o *Outline) Protects(p string) bool { return o.excepted(p, readOnly) != nil }

// Hides reports whether a protection keeps p, or else all that it holds, from being read.
func (o *Outline) Hides(p string) bool {
	return o.excepted(p, hidden) != nil || o.excepted(p+AnyEntry, hidden) != nil
}

// AnyEntry, after a directory's path, names an entry that no policy names.
const AnyEntry = "/<entry>"

// Protection is one alternative of a protected pattern. It matches in any
// letter case, and covers all that lies beneath a match.
type Protection struct {
	policies.Path        // as listed
	Base          string // the literal start, resolved
	Rest          string // a glob, or ""
	Hidden        bool
}

// Protections lists those of protect, and those that the policy's credentials
// and sockets bring with them.
func (o *Outline) Protections() []Protection {
	var all []Protection
	for _, e := range o.exceptions {
		if e.listed.Text != "" {
			all = append(all, Protection{Path: e.listed, Base: e.base, Rest: e.rest(), Hidden: e.effect == hidden})
		}
	}
	return all
}

// Runnable returns globs for the files that an absolute glob in exec.allow lets run.
func (o *Outline) Runnable(allowed string) []string {
	placed, _ := o.placeProgram(allowed) // a malformed glob matches nothing
	if placed.baseSteered {
		return nil
	}
	base := glob.Escape(placed.base.path)
	globs := []string{path.Join(base, placed.rest)}
	if placed.rest == "" && (placed.base.dir || placed.base.err != nil) {
		globs = append(globs, path.Join(base, "**"))
	}
	for _, file := range placed.files {
		// A link that the glob matches allows its target, wherever that is.
		if len(file.links) > 0 {
			globs = append(globs, glob.Escape(file.path))
		}
	}
	return globs
}
