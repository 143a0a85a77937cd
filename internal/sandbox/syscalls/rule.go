// Package syscalls holds the one table of system calls that the sandbox does
// not simply allow. The table feeds the seccomp filter, the violation records
// and the manual.
package syscalls

import "golang.org/x/sys/unix"

//go:generate go run -tags generate ./gen

// Newest is the highest system call number that the table has been checked
// against. Later ones answer ENOSYS, or a new variant of a trapped call would
// walk past the broker.
const Newest = 456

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

// Refusals indexes the refusing rules by system call name.
type Refusals map[string][]Rule

// NewRefusals returns the refusing rules of a variant.
func NewRefusals(v Variant) Refusals {
	index := make(Refusals, 96)
	for _, rule := range Table(v) {
		if rule.Action == Refuse {
			for _, name := range rule.Names {
				index[name] = append(index[name], rule)
			}
		}
	}
	return index
}

// Find returns the rule that refuses a call, or nil.
func (r Refusals) Find(name string, args *[6]uint64) *Rule {
	rules := r[name]
next:
	for i := range rules {
		for _, c := range rules[i].When {
			if !c.holds(args) {
				continue next
			}
		}
		return &rules[i]
	}
	return nil
}

// Liftable returns the names that a policy's syscalls.allow may list.
func Liftable() []string {
	var names []string
	for _, rule := range Table(Variant{}) {
		if rule.Liftable {
			names = append(names, rule.Names...)
		}
	}
	return names
}
