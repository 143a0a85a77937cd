package fsrules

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
	// guessed means that a preset takes the path for a secret's. See ForHarmless.
	guessed bool
	// byMode means that it was allowed for the permissions of what has the name.
	byMode bool
}

// Path returns the path that was judged.
func (d Decision) Path() string { return d.path }

// ForFormerName adapts a decision to a file that no longer has the path.
func (d Decision) ForFormerName() Decision {
	if d.Allowed && d.byMode {
		d.Allowed = false
		d.ByKernel = false
		d.cause = notPublic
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

// cause is why an operation was refused.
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
	grantedSinceStart
	unlistedProgram
	shell
	loader
	owned // the one cause of a grant
)

// wantsGrant reports whether a wider grant would remove the cause.
func (c cause) wantsGrant() bool {
	return c == notGranted || c == notPublic || c == foreignTmp || c == notWritable
}

// refusal is the decision that an exception makes.
func (e *exception) refusal(op Op, p string, why cause) Decision {
	return Decision{Rule: e.source, op: op, path: p, cause: why, liftable: e.liftable, guessed: e.guess && why == concealed}
}
