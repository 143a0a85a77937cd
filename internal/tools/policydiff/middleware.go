package policydiff

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
)

// middlewares lists the hosts that b filters requests to, and a may not.
func middlewares(a, b *side) (changes []Change) {
	for _, theirs := range b.Middlewares {
		for _, host := range theirs.Hosts.Include {
			kept := slices.ContainsFunc(a.Middlewares, func(mine policies.Middleware) bool {
				return actsAsStrictly(mine, theirs) && selectsAll(mine.Hosts, host, theirs.Hosts.Exclude)
			})
			if !kept {
				changes = append(changes, change(theirs.Source, "send requests to", host, "that have not passed", theirs.Implementation))
			}
		}
	}
	return changes
}

func actsAsStrictly(mine, theirs policies.Middleware) bool {
	return mine.Implementation == theirs.Implementation && mine.Config == theirs.Config && (theirs.FailsOpen() || !mine.FailsOpen())
}

// selectsAll reports whether s surely selects every host that matches pattern and none of except.
func selectsAll(s policies.Selector, pattern string, except []string) bool {
	isGlob := func(text string) bool { return strings.ContainsAny(text, "*?[") }
	excepted := policies.Selector{Include: except}.Compile()
	if !isGlob(pattern) {
		return s.Compile()(pattern) || excepted(pattern)
	}
	included := slices.ContainsFunc(s.Include, func(own string) bool {
		domain, anyDepth := strings.CutPrefix(own, "**.")
		return own == pattern || own == "**" || anyDepth && !isGlob(domain) && strings.HasSuffix(pattern, "."+domain)
	})
	wanted := policies.Selector{Include: []string{pattern}, Exclude: except}.Compile()
	return included && every(s.Exclude, func(own string) bool { return slices.Contains(except, own) || !isGlob(own) && !wanted(own) })
}
