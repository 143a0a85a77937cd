package fsrules

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Decide judges one operation. Create is that of a regular file.
func (r *Rules) Decide(op Op, p string) Decision { return r.decideFully(change{op: op, path: p}) }

// LetsRead reports whether the policy lets p be read, whatever Landlock would say.
// It says no in an entry of a temporary directory, where the answer needs Decide.
func (r *Rules) LetsRead(p string) bool {
	c := r.covering(p)
	return c.tmpEntry == "" && r.decideByPolicy(change{op: Read, path: p, cover: c}).Allowed
}

// DecideNew judges giving the name p to a file of some type.
func (r *Rules) DecideNew(p string, holds FileType) Decision {
	d := r.decideFully(change{op: Create, path: p, holds: holds})
	if holds != Symlink {
		return d
	}
	if !d.Allowed {
		// A grant of this one name would not do: see below.
		if d.lacks.grant {
			d.cause = linkNeedsDirectory
			d.lacks = lacks{}
		}
		return d
	}
	// A link where an exception expects a directory would lead the protected
	// names somewhere unprotected.
	if e := r.leadsTo(p); e != nil {
		return e.refusal(Create, p, inTheWay)
	}
	// A link in the place of a granted path would steer the next run's grant.
	// In a writable directory, that run sees that a tool could have made it.
	g, granted := r.grants[p]
	if granted && r.covering(parent(p)).level != Writable {
		return Decision{Rule: g.source, op: Create, path: p, cause: inTheWay}
	}
	return d
}

// decideFully asks the policy, and then works out what the kernel would say.
func (r *Rules) decideFully(asked change) Decision {
	op, p := asked.op, asked.path
	c := r.covering(p)
	asked.cover = c
	d := r.decideByPolicy(asked)
	d.op = op
	d.path = p
	d.holds = asked.holds
	d = d.withTmpEntry(c)

	kernelAllows := r.kernelGrants(op, p, c)
	if op == Exec && d.Allowed && !kernelAllows {
		// Nobody can exec on a process's behalf.
		d.Allowed = false
		d.cause = madeSinceStart
		if c.level == Public {
			d.cause = notPublic
		} else if c.granted {
			d.cause = grantedSinceStart
		}
	}
	d.ByKernel = op != Metadata && kernelAllows == d.Allowed
	if !d.Allowed {
		d.lacks = r.lacking(d, c)
	}
	return d
}

// withTmpEntry notes the entry of a temporary directory that the answer rests on.
func (d Decision) withTmpEntry(c cover) Decision {
	if !c.foreign {
		d.TmpEntry = c.tmpEntry
		d.Vacant = c.vacant
		return d
	}
	if !d.Allowed && d.cause.wantsGrant() && c.level < Writable {
		d.cause = foreignTmp
		d.TmpEntry = c.tmpEntry
	}
	return d
}

func (r *Rules) lacking(d Decision, c cover) lacks {
	if !d.cause.wantsGrant() && d.cause != unlistedProgram {
		return lacks{}
	}
	if d.op == Exec {
		program := r.programs.decide(d.path, "")
		if program.cause == shell || program.cause == loader {
			return lacks{}
		}
		return lacks{grant: c.level < Readable, program: !program.Allowed}
	}
	if d.op.changesName() && c.top == d.path && c.level == Writable {
		return lacks{} // it is granted, and must stay where it is
	}
	return lacks{grant: true}
}

func (r *Rules) decideByPolicy(c change) Decision {
	if e := r.exceptedFile(c.path, hidden, c.harmless); e != nil {
		return e.refusal(c.op, c.path, concealed)
	}
	g := c.cover
	switch {
	case g.top == "" && c.op == Read:
		return r.decideUpwards(c.path)
	case g.top == "":
		return Decision{cause: notGranted}
	case g.level == None: // our state
		return Decision{Rule: g.source, cause: concealed}
	case c.op != Read && c.op != Exec:
		return r.decideChange(c)
	case g.level == Public && !worldReadable(c.path, g.top):
		return Decision{Rule: g.source, cause: notPublic}
	case c.op == Exec:
		return r.programs.decide(c.path, g.source)
	}
	return Decision{Allowed: true, Rule: g.source, byMode: g.level == Public}
}

func (r *Rules) decideChange(c change) Decision {
	if e := r.exceptedFile(c.path, readOnly, c.harmless); e != nil {
		return e.refusal(c.op, c.path, protected)
	}
	if c.op.changesName() && c.path == c.cover.top && c.cover.level == Writable && !c.cover.replaceable {
		// The name belongs to the directory above.
		c.cover = r.covering(parent(c.path))
	}
	if c.cover.level != Writable {
		return Decision{Rule: c.cover.source, cause: notWritable}
	}
	if c.op.changesName() {
		if e := r.pinning(c.path); e != nil {
			return e.refusal(c.op, c.path, inTheWay)
		}
	}
	return Decision{Allowed: true, Rule: c.cover.source}.underGuard(r.guard(c))
}

// DecideLink judges an operation on whatever the symlink at p leads to. A
// wildcard that matches the link protects that too, when it is reached by this name.
func (r *Rules) DecideLink(op Op, p string) Decision {
	allowed := Decision{Allowed: true, op: op, path: p}
	if !r.JudgesLinks() {
		return allowed
	}
	if e := r.excepted(p, hidden); e != nil {
		return e.refusal(op, p, concealed)
	}
	// A link that only lies in a read-only tree, as to /dev/stdout, is still of use.
	if op == Read || op == Exec || r.excepted(parent(p), readOnly) != nil {
		return allowed
	}
	if e := r.excepted(p, readOnly); e != nil {
		return e.refusal(op, p, protected)
	}
	return allowed
}

// JudgesLinks reports whether DecideLink can refuse anything.
func (r *Rules) JudgesLinks() bool { return r.hasWildcards }

func worldReadable(p, top string) bool {
	need := uint32(unix.S_IROTH)
	for at := p; paths.Within(at, top) && at != ""; at = parent(at) {
		var stat unix.Stat_t
		if err := unix.Lstat(at, &stat); err == nil && stat.Mode&need == 0 {
			return false
		}
		need = unix.S_IXOTH
	}
	return true
}
