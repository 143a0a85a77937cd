package runindex

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	mostBuckets      = 60
	mostRanked       = 8
	maxPolicyChanges = 50
)

// Overview sums up the runs that a filter picks.
type Overview struct {
	Runs       int `json:"runs"`
	DeniedRuns int `json:"denied_runs"`
	Denials    int `json:"denials"`
	Changes    int `json:"changes"`

	// Buckets are in order, each BucketSeconds long.
	BucketSeconds int64    `json:"bucket_seconds"`
	Buckets       []Bucket `json:"buckets"`

	// These rank denials.
	Agents []Count `json:"agents"`
	Paths  []Count `json:"paths"`
	Hosts  []Count `json:"hosts"`

	// PolicyChanges are the latest, newest first.
	PolicyChanges []PolicyChange `json:"policy_changes"`
}

// Bucket counts the denials of a period.
type Bucket struct {
	Start   time.Time `json:"start"`
	Files   int       `json:"files"`
	Network int       `json:"network"`
	Other   int       `json:"other"`
}

// Count is how many denials a name has.
type Count struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// PolicyChange is the first run of an agent, in a workdir, under another policy than its last.
type PolicyChange struct {
	Time       time.Time `json:"time"`
	Agent      string    `json:"agent"`
	PolicyFile string    `json:"policy_file,omitempty"`
	Run        string    `json:"run"` // its key
}

// Overview covers the time from the filter's start, or else from the first run, until now.
func (x *Index) Overview(f Filter, now time.Time) Overview {
	x.mu.RLock()
	defer x.mu.RUnlock()
	matches := x.matcher(f)
	first := f.Since
	if first.IsZero() {
		first = now.Add(-10 * time.Second)
		if i := slices.IndexFunc(x.runs, func(r *run) bool { return !r.Started.IsZero() }); i >= 0 && x.runs[i].Started.Before(first) {
			first = x.runs[i].Started
		}
	}
	t := tally{words: &x.words, agents: map[string]int{}, paths: map[word]int{}, hosts: map[word]int{}, policies: map[[3]string]string{}}
	t.makeBuckets(first, now)
	for _, r := range x.runs {
		changed := t.hasNewPolicy(r)
		if !matches(r) {
			continue
		}
		t.add(r)
		if changed {
			t.PolicyChanges = append(t.PolicyChanges, PolicyChange{Time: r.Started, Agent: r.Agent, PolicyFile: r.PolicyFile, Run: r.Key})
		}
	}
	return t.finish()
}

type tally struct {
	Overview
	words        *words
	agents       map[string]int
	paths, hosts map[word]int
	policies     map[[3]string]string
}

func (t *tally) makeBuckets(first, now time.Time) {
	const day = 24 * time.Hour
	length := now.Sub(first)/mostBuckets/day*day + day
	for _, shorter := range []time.Duration{
		12 * time.Hour, 6 * time.Hour, 3 * time.Hour, time.Hour, 30 * time.Minute, 10 * time.Minute, 5 * time.Minute, time.Minute,
		15 * time.Second, 5 * time.Second, time.Second,
	} {
		if now.Sub(first) < (mostBuckets+1)*shorter {
			length = shorter
		}
	}
	t.BucketSeconds = int64(length.Seconds())
	t.Buckets = []Bucket{{Start: first.Truncate(length)}}
	for start := first.Truncate(length).Add(length); !start.After(now); start = start.Add(length) {
		t.Buckets = append(t.Buckets, Bucket{Start: start})
	}
}

func (t *tally) hasNewPolicy(r *run) bool {
	if r.PolicySHA256 == "" || r.unlisted {
		return false
	}
	who := [3]string{r.Agent, r.Workdir, r.PolicyFile}
	last := t.policies[who]
	t.policies[who] = r.PolicySHA256
	return last != "" && last != r.PolicySHA256
}

func (t *tally) add(r *run) {
	t.Runs++
	t.Changes += r.Changes
	if r.Denials == 0 {
		return
	}
	t.DeniedRuns++
	t.Denials += r.Denials
	t.agents[r.Agent] += r.Denials
	for _, d := range r.denials {
		i := (d.time - t.Buckets[0].Start.Unix()) / t.BucketSeconds
		bucket := &t.Buckets[min(max(i, 0), int64(len(t.Buckets)-1))]
		switch t.words.texts[d.kind] {
		case "file", "exec":
			bucket.Files++
			t.paths[d.target]++
		case "network", "http":
			bucket.Network++
			t.hosts[d.target]++
		default:
			bucket.Other++
		}
	}
}

func (t *tally) finish() Overview {
	paths := make(map[string]int, len(t.paths))
	for id, count := range t.paths {
		paths[t.words.texts[id]] = count
	}
	hosts := map[string]int{}
	for id, count := range t.hosts {
		target := t.words.texts[id]
		address, _, _ := strings.Cut(target, "/")
		hosts[cmp.Or(address, target)] += count // a Unix socket has only a path
	}
	t.Agents = ranked(t.agents)
	t.Paths = ranked(paths)
	t.Hosts = ranked(hosts)
	slices.Reverse(t.PolicyChanges)
	t.PolicyChanges = append([]PolicyChange{}, t.PolicyChanges[:min(len(t.PolicyChanges), maxPolicyChanges)]...)
	return t.Overview
}

func ranked(counts map[string]int) []Count {
	order := func(a, b Count) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) }
	top := []Count{}
	for name := range maps.Keys(counts) {
		c := Count{name, counts[name]}
		if i, _ := slices.BinarySearchFunc(top, c, order); i < mostRanked {
			top = slices.Insert(top, i, c)
			top = top[:min(len(top), mostRanked)]
		}
	}
	return top
}
