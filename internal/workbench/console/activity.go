package console

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/workbench/console/runindex"
	"github.com/sandboxd/sandboxd/policies"
)

// maxSearchWords bounds a search, each of whose words is looked for everywhere.
const maxSearchWords = 8

func filterOf(r *http.Request) (runindex.Filter, error) {
	query := r.URL.Query()
	f := runindex.Filter{Text: query.Get("q"), Agent: query.Get("agent"), Session: query.Get("session"), Workdir: query.Get("workdir"), Only: query.Get("only")}
	switch {
	case len(strings.Fields(f.Text)) > maxSearchWords:
		return f, badRequest("a search has at most %d words", maxSearchWords)
	case !slices.Contains([]string{"", "denied", "failed", "changed", "running"}, f.Only):
		return f, badRequest("only is denied, failed, changed or running")
	case query.Get("since") == "":
		return f, nil
	}
	period, err := policies.ParseDuration(query.Get("since"))
	if err != nil {
		return f, badRequest("since: %.200v", err)
	}
	f.Since = time.Now().Add(-period)
	return f, nil
}

func (c *Console) overview(r *http.Request) (any, error) {
	f, err := filterOf(r)
	if err != nil {
		return nil, err
	}
	return c.runs().Overview(f, time.Now()), nil
}

func (c *Console) filters(*http.Request) (any, error) { return c.runs().Facets(), nil }

func (c *Console) listRuns(r *http.Request) (any, error) {
	f, err := filterOf(r)
	if err != nil {
		return nil, err
	}
	offset, limit, err := pageOf(r)
	if err != nil {
		return nil, err
	}
	return c.runs().Search(f, offset, limit), nil
}

func (c *Console) findRun(r *http.Request) (*runindex.Found, error) {
	return c.runs().Find(r.PathValue("key"))
}

func (c *Console) showRun(r *http.Request) (any, error) {
	found, err := c.findRun(r)
	if err != nil {
		return nil, err
	}
	return found.Detail()
}

func (c *Console) showTimeline(r *http.Request) (any, error) {
	offset, limit, err := pageOf(r)
	if err != nil {
		return nil, err
	}
	found, err := c.findRun(r)
	if err != nil {
		return nil, err
	}
	return found.Timeline(offset, limit)
}
