// Package syscalls holds the one table of system calls that the sandbox does
// not simply allow. The table feeds the seccomp filter, the broker's choice of
// a handler, the violation records and the manual.
package syscalls

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/ipc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/process"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/sockets"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

//go:generate go run -tags generate ./gen

// Newest is the highest system call number that the table has been checked
// against. Later ones answer ENOSYS, or a new variant of a trapped call would
// walk past the broker.
const Newest = 472

// RecentCalls numbers the table's calls that libseccomp 2.5.4 does not know. The
// numbers are the same on every architecture. Their rules can have no conditions.
func RecentCalls() map[string]uint32 {
	return map[string]uint32{
		"lsm_set_self_attr": unix.SYS_LSM_SET_SELF_ATTR,
		"setxattrat":        unix.SYS_SETXATTRAT,
		"getxattrat":        unix.SYS_GETXATTRAT,
		"listxattrat":       unix.SYS_LISTXATTRAT,
		"removexattrat":     unix.SYS_REMOVEXATTRAT,
		"open_tree_attr":    unix.SYS_OPEN_TREE_ATTR,
		"file_setattr":      unix.SYS_FILE_SETATTR,
		"listns":            unix.SYS_LISTNS,
		"fchroot":           472,
	}
}

// Action is what happens to a call that a rule matches.
type Action uint8

const (
	// Refuse fails the call and records a violation.
	Refuse Action = iota
	// Answer returns Errno from the filter with no record: runtimes probe for
	// these calls and carry on without them.
	Answer
	// Trap hands the call to the broker, which decides it.
	Trap
)

// Rule covers the calls in Names whose arguments meet all of When.
type Rule struct {
	Names    []string
	When     []Condition
	Action   Action
	Errno    unix.Errno
	Liftable bool // by syscalls.allow
	Only     func(Variant) bool
	Why      string
	Handle   Handler // set for Trap
	Quick    *Quick  // tried before Handle, if set
}

// Quick answers a rule's commonest calls, on several threads at once. It must
// change nothing that they share, and may use only the call's Files.
type Quick struct {
	// Suits tells from the registers whether a call is worth trying.
	Suits func(*Call) bool
	// Handle may leave the call to the rule's own handler after all.
	Handle func(*Call) (r trap.Reply, answered bool)
}

// Handler answers a trapped call.
type Handler func(*Call) trap.Reply

// Call is a trapped call, as each subject's handlers see it.
type Call struct {
	trap.Call
	Files   files.Call
	Process process.Call
	Sockets sockets.Call
	IPC     ipc.Call
}

// Condition tests one argument register.
type Condition struct {
	Arg     uint
	Mask    uint64 // holds when the masked register equals Value
	Value   uint64
	Differs bool // instead, holds when the whole register is not Value
}

// is compares an int argument. The kernel ignores the upper half of the
// register, so the filter must too, or junk there would dodge the rule.
func is(arg uint, value uint64) Condition {
	return Condition{Arg: arg, Mask: 0xffffffff, Value: value}
}

func has(arg uint, bits uint64) Condition {
	return Condition{Arg: arg, Mask: bits, Value: bits}
}

func isNot(arg uint, value uint64) Condition {
	return Condition{Arg: arg, Value: value, Differs: true}
}

func (c Condition) holds(args *[6]uint64) bool {
	if c.Differs {
		return args[c.Arg] != c.Value
	}
	return args[c.Arg]&c.Mask == c.Value
}

// Index holds the rules that bring a call to the broker, by the call's name.
type Index map[string][]*Rule

// NewIndex indexes the rules of a variant, for this architecture.
func NewIndex(v Variant) Index {
	index := make(Index, 192)
	table := Table(v)
	for i := range table {
		rule := &table[i]
		if rule.Action == Answer {
			continue
		}
		for _, name := range rule.Names {
			index[name] = append(index[name], rule)
		}
	}
	return index
}

// Find returns the first rule that matches a call, or nil. Refusals come first.
func (index Index) Find(name string, args *[6]uint64) *Rule {
	for _, rule := range index[name] {
		if rule.matches(args) {
			return rule
		}
	}
	return nil
}

func (r *Rule) matches(args *[6]uint64) bool {
	for _, c := range r.When {
		if !c.ForArch(runtime.GOARCH).holds(args) {
			return false
		}
	}
	return true
}
