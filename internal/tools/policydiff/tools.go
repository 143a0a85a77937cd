package policydiff

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
)

func tools(a, b *side) (changes []Change) {
	for i := range a.Tools {
		mine := &a.Tools[i]
		call := func(words ...string) Change { return change(mine.Source, "call", mine.Name, phrase(words...)) }
		theirs := b.Tool(mine.Name)
		switch {
		case theirs == nil:
			changes = append(changes, call(fmt.Sprintf("as %q", mine.Argv)))
			continue
		case !slices.Equal(mine.Argv, theirs.Argv):
			changes = append(changes, eitherWay(call(fmt.Sprintf("as %q in place of %q", mine.Argv, theirs.Argv))))
		}
		if !mine.Rate.Within(theirs.Rate) {
			changes = append(changes, call(atRate(mine.Rate, theirs.Rate)))
		}
		for _, how := range capabilities(a, b, mine, theirs) {
			changes = append(changes, call(how))
		}
		for _, name := range slices.Sorted(maps.Keys(mine.Args)) {
			// An argument cannot come or go without a change to argv.
			if other := theirs.Args[name]; other != nil {
				for _, keyword := range a.looser(mine.Args[name], other) {
					changes = append(changes, call("with", name, "beyond its", keyword))
				}
			}
		}
	}
	return changes
}

func capabilities(a, b *side, mine, theirs *policies.Tool) (how []string) {
	for _, c := range mine.Capabilities {
		if !theirs.Can(c) || !slices.Contains(theirs.Capabilities, c) && b.cedar.mentions("capabilities") {
			how = append(how, "with "+string(c))
		}
	}
	// Declaring less can also slip past whatever goes by the declaration.
	writes := func(t *policies.Tool) bool { return t.Can(policies.FilesystemWrite) || t.Can(policies.NetworkWrite) }
	if b.cedar.mentions("capabilities") || b.refuses(theirs) && !a.refuses(mine) || a.mode() == policies.AskWrites && writes(theirs) && !writes(mine) {
		for _, c := range theirs.Capabilities {
			if !slices.Contains(mine.Capabilities, c) {
				how = append(how, "without the checks on "+string(c))
			}
		}
	}
	return how
}

// looser lists the keywords of theirs that a value of mine may break. Each is
// compared only with itself.
func (s *side) looser(mine, theirs *policies.Argument) (keywords []string) {
	check := func(keyword string, holds bool) {
		if !holds {
			keywords = append(keywords, keyword)
		}
	}
	check("type", mine.Type == theirs.Type || mine.Type == "integer" && theirs.Type == "number")
	check("default", mine.Default == "" || mine.Default == theirs.Default)
	check("const", theirs.Const == "" || mine.Const == theirs.Const)
	if theirs.Enum == nil {
		// Only a value from an enum can be an option, or name one after a dash.
		check("ban on options", every(mine.Enum, func(l policies.Literal) bool {
			return !strings.HasPrefix(strings.TrimPrefix(string(l), `"`), "-") && l != `""` && mine.Type != "array"
		}))
	} else {
		check("enum", mine.Enum != nil && every(mine.Enum, func(l policies.Literal) bool { return slices.Contains(theirs.Enum, l) }))
	}
	check("minimum", within(mine.Minimum, theirs.Minimum, -1))
	check("maximum", within(mine.Maximum, theirs.Maximum, 1))
	check("exclusiveMinimum", within(mine.ExclusiveMinimum, theirs.ExclusiveMinimum, -1))
	check("exclusiveMaximum", within(mine.ExclusiveMaximum, theirs.ExclusiveMaximum, 1))
	check("multipleOf", theirs.MultipleOf == "" || mine.MultipleOf == theirs.MultipleOf)
	check("minLength", within(mine.MinLength, theirs.MinLength, -1))
	check("maxLength", within(mine.MaxLength, theirs.MaxLength, 1))
	check("pattern", theirs.Pattern == "" || mine.Pattern == theirs.Pattern)
	check("minItems", within(mine.MinItems, theirs.MinItems, -1))
	check("maxItems", within(mine.MaxItems, theirs.MaxItems, 1))
	check("uniqueItems", mine.UniqueItems || !theirs.UniqueItems)
	// A path is checked as given and passed as resolved, which other keywords might have refused.
	check("format", mine.Format == theirs.Format ||
		theirs.Format == "" && theirs.Pattern == "" && theirs.Enum == nil && theirs.Const+theirs.MinLength+theirs.MaxLength == "")
	if mine.Format != "" && theirs.Format != "" {
		check("roots", every(s.roots(mine), func(inner string) bool {
			return slices.ContainsFunc(s.roots(theirs), func(outer string) bool { return s.rootHolds(outer, inner) })
		}))
	}
	if mine.Items != nil && theirs.Items != nil {
		for _, keyword := range s.looser(mine.Items, theirs.Items) {
			keywords = append(keywords, "items' "+keyword)
		}
	}
	return keywords
}

// within compares upper bounds if sign is 1, and lower ones if it is -1.
func within(mine, theirs policies.Literal, sign float64) bool {
	m, errMine := strconv.ParseFloat(string(mine), 64)
	t, errTheirs := strconv.ParseFloat(string(theirs), 64)
	return theirs == "" || errMine == nil && errTheirs == nil && sign*m <= sign*t
}

func (s *side) roots(a *policies.Argument) (all []string) {
	if a.Roots == nil {
		return []string{s.workdir}
	}
	for _, root := range a.Roots {
		all = append(all, policies.Path{Text: root}.Expand(s.workdir, s.home))
	}
	return all
}

// rootHolds follows links as a call does: only those of roots outside the workdir.
func (s *side) rootHolds(outer, inner string) bool {
	under := func(dir, path string) bool {
		rest, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(rest)
	}
	place := func(root string) string {
		if rest, _ := filepath.Rel(s.workdir, root); under(s.workdir, root) {
			return filepath.Join(s.resolve(policies.Path{Text: s.workdir}), rest)
		}
		return s.resolve(policies.Path{Text: root})
	}
	return under(place(outer), place(inner))
}
