package toolrules

import (
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// anySpellingOfPath widens a restriction on a request's path to any letter
// case, with or without a final slash. Many servers treat those as one, so
// /Admin/ would otherwise get round a forbid on /admin.
func anySpellingOfPath(test ast.IsNode, lean leaning) ast.IsNode {
	for _, c := range comparisonsOf(test) {
		if c.name != "resource.path" || lean != restricts {
			continue
		}
		c.subject = ast.Resource().Access(lowerPath).AsIsNode()
		for _, parts := range spellingsOf(c) {
			test = either(test, comparison{subject: c.subject, pattern: parts}.node())
		}
	}
	return test
}

// spellingsOf returns patterns in lower case for the paths that a comparison names.
func spellingsOf(c comparison) [][]any {
	parts := slices.Clone(c.pattern)
	if text, ok := c.value.(cedar.String); ok {
		parts = []any{string(text)}
	}
	if len(parts) == 0 {
		return nil
	}
	for i, part := range parts {
		if literal, ok := part.(string); ok {
			parts[i] = strings.ToLower(literal)
		}
	}
	end, literal := parts[len(parts)-1].(string)
	if !literal || strings.HasSuffix(end, "/") {
		return [][]any{parts}
	}
	return [][]any{parts, append(slices.Clone(parts), "/")}
}
