package fsrules

import (
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Op is an operation on a file, named as in violation records.
type Op string

// The operations. Create, Delete and Rename act on a directory's entries, so
// they need the directory to be writable, or a grant of that very entry.
const (
	Read     Op = "read"
	Write    Op = "write"
	Create   Op = "create"
	Delete   Op = "delete"
	Rename   Op = "rename"
	Metadata Op = "metadata" // mode, owner, times and attributes
	Exec     Op = "exec"
)

func (op Op) changesName() bool { return op == Create || op == Delete || op == Rename }

// Decision is the answer for one operation. The zero value refuses.
type Decision struct {
	Allowed bool
	// ByKernel means that the Landlock ruleset gives this same answer. Without
	// it, the broker must carry out what is allowed and refuse what is not.
	ByKernel bool
	// Rule is the deciding rule's "file:line", "include_workdir", "protect" or
	// "sandboxd". It is empty when no rule covers the path.
	Rule string
	// Review says how the broker may carry out a refused change after all.
	Review Review
	// CompletesRepository means that the new entry makes a git repository of its
	// directory. The broker must first put its own copy in the place of each
	// configuration file there, since the tool may still have one open.
	CompletesRepository bool
	// TmpEntry is the entry of /tmp or /var/tmp that the answer depends on.
	TmpEntry string
	// Vacant means that it was allowed because nothing had the name TmpEntry.
	Vacant bool

	op     Op
	path   string
	holds  FileType // for Create
	cause  cause
	danger danger
	lacks  lacks
	// liftable means that protect.except can let the path through.
	liftable bool
	// byMode means that it was allowed for the permissions of what has the name.
	byMode bool
}

// Path returns the path that was judged.
func (d Decision) Path() string { return d.path }

// ForFormerName adapts a decision to a file that no longer has the path.
func (d Decision) ForFormerName() Decision {
	if d.Allowed && d.byMode {
		d.Allowed, d.ByKernel, d.cause = false, false, notPublic
	}
	return d
}

// ForAnotherProgramsFile turns a decision that rested on TmpEntry into a
// refusal, for a file that is not the one which now has that name.
func (d Decision) ForAnotherProgramsFile() Decision {
	return Decision{TmpEntry: d.TmpEntry, op: d.op, path: d.path, cause: foreignTmp}
}

// LacksKernelRule reports whether only the want of a Landlock rule keeps a
// program from running. No rule can be added once the tool has started.
func (d Decision) LacksKernelRule() bool { return d.cause == madeSinceStart }

// lacks is what a policy would have to add to allow a refused operation. It is
// zero where no addition would.
type lacks struct{ grant, program bool }

type cause uint8

const (
	notGranted cause = iota
	notPublic
	foreignTmp
	notWritable
	protected
	runsLater
	concealed
	inTheWay
	linkNeedsDirectory
	madeSinceStart
	unlistedProgram
	shell
	loader
	owned // the one cause of a grant
)

// Decide judges one operation. Create is that of a regular file.
func (r *Rules) Decide(op Op, p string) Decision { return r.decideFully(op, p, RegularFile) }

// DecideNew judges giving the name p to a file of some type.
func (r *Rules) DecideNew(p string, holds FileType) Decision {
	d := r.decideFully(Create, p, holds)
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
		return Decision{Rule: e.source, op: Create, path: p, cause: inTheWay}
	}
	// A link in the place of a granted path would steer the next run's grant.
	// In a writable directory, that run sees that a tool could have made it.
	g, granted := r.grants[p]
	if granted && r.covering(parent(p)).level != Writable {
		return Decision{Rule: g.source, op: Create, path: p, cause: inTheWay}
	}
	return d
}

func (r *Rules) decideFully(op Op, p string, holds FileType) Decision {
	c := r.covering(p)
	d := r.decide(change{op: op, path: p, holds: holds, cover: c})
	d.op = op
	d.path = p
	d.holds = holds
	if c.foreign && c.level < Writable && !d.Allowed && d.cause <= notWritable {
		d.cause = foreignTmp
		d.TmpEntry = c.tmpEntry
	}
	if !c.foreign {
		d.TmpEntry, d.Vacant = c.tmpEntry, c.vacant
	}

	granted := r.kernelGrants(op, p, c)
	if op == Exec && d.Allowed && !granted {
		// Nobody can exec on a process's behalf.
		d.Allowed = false
		d.cause = madeSinceStart
		if c.level == Public {
			d.cause = notPublic
		}
	}
	d.ByKernel = op != Metadata && granted == d.Allowed
	if !d.Allowed {
		d.lacks = r.lacking(d, c)
	}
	return d
}

// kernelGrants works out Landlock's answer.
func (r *Rules) kernelGrants(op Op, p string, c cover) bool {
	var needed uint64
	switch op {
	case Read:
		needed = ll.AccessFSReadFile
	case Write:
		needed = ll.AccessFSWriteFile
	case Exec:
		needed = ll.AccessFSReadFile | ll.AccessFSExecute
	default:
		return false // the broker makes every change to a name
	}
	return (r.kernelRights(p)|r.kernelRightsInTmp(p, c))&needed == needed
}

func (r *Rules) lacking(d Decision, c cover) lacks {
	if d.cause > notWritable && d.cause != unlistedProgram {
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

func (r *Rules) decide(c change) Decision {
	if e := r.excepted(c.path, hidden); e != nil {
		return Decision{Rule: e.source, cause: concealed, liftable: e.liftable}
	}
	g := c.cover
	if g.level == None {
		if g.top != "" {
			return Decision{Rule: g.source, cause: concealed}
		}
		return Decision{}
	}
	if c.op != Read && c.op != Exec {
		return r.decideChange(c)
	}
	if g.level == Public && !worldReadable(c.path, g.top) {
		return Decision{Rule: g.source, cause: notPublic}
	}
	if c.op == Exec {
		return r.programs.decide(c.path, g.source)
	}
	return Decision{Allowed: true, Rule: g.source, byMode: g.level == Public}
}

func (r *Rules) decideChange(c change) Decision {
	if e := r.excepted(c.path, readOnly); e != nil {
		return Decision{Rule: e.source, cause: protected, liftable: e.liftable}
	}
	if c.op.changesName() && c.path == c.cover.top && c.cover.level == Writable && !c.cover.replaceable {
		// The name belongs to the directory above.
		c.cover = r.covering(parent(c.path))
	}
	if c.cover.level != Writable {
		return Decision{Rule: c.cover.source, cause: notWritable}
	}
	if e := r.pinning(c.path); e != nil && c.op.changesName() {
		return Decision{Rule: e.source, cause: inTheWay}
	}
	return Decision{Allowed: true, Rule: c.cover.source}.underGuard(r.guard(c))
}

// DecideLink judges an operation on whatever the symlink at p leads to. A
// wildcard that matches the link protects that too, when it is reached by this name.
func (r *Rules) DecideLink(op Op, p string) Decision {
	d := Decision{Allowed: true, op: op, path: p}
	if e := r.excepted(p, hidden); e != nil {
		d.Allowed, d.Rule, d.cause, d.liftable = false, e.source, concealed, e.liftable
		return d
	}
	if op == Read || op == Exec {
		return d
	}
	// A link that only lies in a read-only tree, as to /dev/stdout, is still of use.
	if e := r.excepted(p, readOnly); e != nil && r.excepted(parent(p), readOnly) == nil {
		d.Allowed, d.Rule, d.cause, d.liftable = false, e.source, protected, e.liftable
	}
	return d
}

// JudgesLinks reports whether DecideLink can refuse anything.
func (r *Rules) JudgesLinks() bool { return r.hasWildcards }

// DecideTreeMove judges what renaming a directory does to its contents, once
// both names have passed Decide. It refuses any move that could change what is
// protected. Where nothing could lose protection, copy is set: the tool may copy
// the tree instead, file by judged file.
func (r *Rules) DecideTreeMove(from, to string) (d Decision, copy bool) {
	if e, loses := r.changedBy(from, to); e != nil {
		return Decision{Rule: e.source, op: Rename, path: from, cause: inTheWay}, !loses
	}
	if r.changesLifted(from, to) || r.mustCopyTree(from, to) {
		return Decision{Rule: defaultSource, op: Rename, path: from, cause: inTheWay}, true
	}
	return Decision{Allowed: true}, false
}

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
