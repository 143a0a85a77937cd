package netrules

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/urlpath"
)

const maxPathBytes = 4096

// target is one reading of a request's path and query.
type target struct {
	path         string
	encodedSlash bool
	query        url.Values
}

// sentTarget is a request's path and query, with all that they could mean.
type sentTarget struct {
	urlpath.Path
	query url.Values
	// splitQuery is the query of a server that also splits it at ";". It is nil if that is no different.
	splitQuery url.Values
}

func parseTarget(text string) (t sentTarget, err error) {
	path, query, _ := strings.Cut(text, "?")
	switch {
	case !strings.HasPrefix(path, "/"):
		return t, errors.New("the path does not start with /")
	case len(path) > maxPathBytes:
		return t, fmt.Errorf("the path is longer than %d bytes", maxPathBytes)
	case strings.ContainsFunc(text, func(c rune) bool { return c == '#' || urlpath.IsControl(c) }) || strings.ContainsFunc(path, func(c rune) bool { return c > '~' }):
		return t, errors.New("the target holds #, a control character or unescaped non-ASCII")
	case strings.Contains(path, `\`):
		return t, errors.New("the path has a backslash, which some servers take for a slash; write it as %5C")
	}
	t.Path, err = urlpath.Parse(path)
	if err != nil {
		return t, err
	}
	t.query, err = parseQuery(query)
	if err == nil && strings.Contains(query, ";") {
		t.splitQuery, err = parseQuery(strings.ReplaceAll(query, ";", "&"))
	}
	return t, err
}

func (t sentTarget) readAs(path string) target { return target{path, t.EncodedSlash, t.query} }

// everyPath returns the readings and then the misreadings.
func (t sentTarget) everyPath() []string { return slices.Concat(t.Readings, t.Misreadings) }

// everyMeaning returns all that a deny rule is held against.
func (t sentTarget) everyMeaning() []target {
	paths := t.everyPath()
	// Most routers take "/a/" for "/a".
	for _, path := range t.everyPath() {
		if bare, slashed := strings.CutSuffix(path, "/"); slashed && bare != "" {
			paths = append(paths, bare)
		}
	}
	var all []target
	for _, path := range paths {
		all = append(all, t.readAs(path))
		if t.splitQuery != nil {
			all = append(all, target{path, t.EncodedSlash, t.splitQuery})
		}
	}
	return all
}

// parseQuery takes ";" as an ordinary character, where url.ParseQuery refuses it.
func parseQuery(query string) (url.Values, error) {
	values, err := url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
	if err != nil {
		return nil, errors.New("the query has a malformed escape, or too many parameters")
	}
	return values, nil
}
