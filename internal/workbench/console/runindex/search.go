package runindex

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// maxFacets bounds the agents, sessions and workdirs that a filter offers.
const maxFacets = 200

// Filter picks runs. Its zero value takes them all.
type Filter struct {
	// Text is words, each of which must be in a run's id, command, task, paths, hosts or programs.
	Text                    string
	Agent, Session, Workdir string
	// Only is "denied", "failed", "changed" or "running".
	Only  string
	Since time.Time
}

// Page is some of the runs that a filter picks, newest first.
type Page struct {
	Runs  []Summary `json:"runs"`
	Total int       `json:"total"`
}

// term is one word of a search, with the texts that have it.
type term struct {
	text string
	in   []bool
}

func (x *Index) matcher(f Filter) func(*run) bool {
	var terms []term
	for text := range strings.FieldsSeq(strings.ToLower(f.Text)) {
		t := term{text: text, in: make([]bool, len(x.words.texts))}
		for id, candidate := range x.words.texts {
			t.in[id] = strings.Contains(strings.ToLower(candidate), text)
		}
		terms = append(terms, t)
	}
	allows := func(wanted, have string) bool { return wanted == "" || wanted == have }
	return func(r *run) bool {
		if r.unlisted || r.Started.Before(f.Since) || !r.is(f.Only) || !allows(f.Agent, r.Agent) || !allows(f.Session, r.Session) || !allows(f.Workdir, r.Workdir) {
			return false
		}
		for _, t := range terms {
			if !strings.HasPrefix(r.RunID, t.text) && !slices.ContainsFunc(r.words, func(id word) bool { return t.in[id] }) {
				return false
			}
		}
		return true
	}
}

func (r *run) is(only string) bool {
	switch only {
	case "denied":
		return r.Denials > 0
	case "failed":
		return r.ExitCode != 0
	case "changed":
		return r.Changes > 0
	case "running":
		return r.State == Running
	}
	return true
}

// Search returns up to limit runs, having passed over offset of them.
func (x *Index) Search(f Filter, offset, limit int) Page {
	x.mu.RLock()
	defer x.mu.RUnlock()
	matches := x.matcher(f)
	page := Page{Runs: []Summary{}}
	for _, r := range slices.Backward(x.runs) {
		if !matches(r) {
			continue
		}
		if page.Total >= offset && len(page.Runs) < limit {
			page.Runs = append(page.Runs, r.Summary)
		}
		page.Total++
	}
	return page
}

// Facets are the values that the latest runs have.
type Facets struct {
	Agents   []string `json:"agents"`
	Sessions []string `json:"sessions"`
	Workdirs []string `json:"workdirs"`
}

// Facets lists what a filter can name.
func (x *Index) Facets() Facets {
	all := func(*run) bool { return true }
	return Facets{
		Agents:   x.latest(all, func(r *run) string { return r.Agent }),
		Sessions: x.latest(all, func(r *run) string { return r.Session }),
		Workdirs: x.latest(all, func(r *run) string { return r.Workdir }),
	}
}

// A file of records may be anyone's, so only the history says which of this user's files
// the console may open.
func isOwn(r *run) bool { return r.InHistory }

// OwnPolicyFiles lists those that this user's latest runs had.
func (x *Index) OwnPolicyFiles() []string {
	return x.latest(isOwn, func(r *run) string { return r.PolicyFile })
}

// OwnWorkdirs lists those that this user's latest runs had.
func (x *Index) OwnWorkdirs() []string {
	return x.latest(isOwn, func(r *run) string { return r.Workdir })
}

func (x *Index) latest(counts func(*run) bool, field func(*run) string) []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	seen := map[string]bool{}
	last := ""
	for _, r := range slices.Backward(x.runs) {
		if value := field(r); value != "" && value != last && counts(r) && len(seen) < maxFacets {
			seen[value] = true
			last = value
		}
	}
	return append([]string{}, slices.Sorted(maps.Keys(seen))...)
}
