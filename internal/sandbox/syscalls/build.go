package syscalls

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

type rules []Rule

func refuse(names, why string) rules {
	return rules{{Names: strings.Fields(names), Action: Refuse, Errno: unix.EPERM, Why: why}}
}

func answer(names, why string) rules {
	return rules{{Names: strings.Fields(names), Action: Answer, Errno: unix.ENOSYS, Why: why}}
}

func handle(names, why string, handler Handler) rules {
	return rules{{Names: strings.Fields(names), Action: Trap, Why: why, Handle: handler}}
}

func (rs rules) with(change func(*Rule)) rules {
	for i := range rs {
		change(&rs[i])
	}
	return rs
}

func (rs rules) when(all ...Condition) rules { return rs.with(func(r *Rule) { r.When = all }) }

func (rs rules) failing(errno unix.Errno) rules { return rs.with(func(r *Rule) { r.Errno = errno }) }

func (rs rules) liftable() rules { return rs.with(func(r *Rule) { r.Liftable = true }) }

func (rs rules) only(v func(Variant) bool) rules { return rs.with(func(r *Rule) { r.Only = v }) }

func (rs rules) quickly(quick *Quick) rules { return rs.with(func(r *Rule) { r.Quick = quick }) }

// forEach repeats a rule once for each value of an argument.
func (rs rules) forEach(arg uint, test func(uint, uint64) Condition, values ...uint64) rules {
	all := make(rules, len(values))
	for i, value := range values {
		all[i] = rs[0]
		all[i].When = append(slices.Clip(rs[0].When), test(arg, value))
	}
	return all
}
