package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// table is what the text and the page both show. Its strings are raw: each of
// the two escapes them as it writes.
type table struct {
	title   string
	columns []string
	rows    []row
}

type row struct {
	cells   []string
	details []string
}

func (r *row) detail(label, text string) {
	if text != "" {
		r.details = append(r.details, label+text)
	}
}

func (r *Report) headline() string {
	t := r.Totals
	violations := plural(t.Violations, "violation")
	if t.IncompleteRuns+t.UnendedRuns+t.SkippedLines > 0 {
		violations = "at least " + violations
	}
	return fmt.Sprintf("%s, %s (%d with repeats), %s, %s", plural(t.Runs, "run"), violations,
		t.Occurrences, plural(t.Decisions, "tool decision"), plural(t.Approvals, "approval outcome"))
}

func (r *Report) tables() []table {
	tables := slices.Concat([]table{r.groupTable()}, r.activityTables(), []table{r.approvalTable(), r.runTable(), r.skippedTable()})
	return slices.DeleteFunc(tables, func(t table) bool { return len(t.rows) == 0 })
}

// keysAmong returns those of the names that --by has.
func (r *Report) keysAmong(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(r.By, name) })
}

func (r *Report) groupTable() table {
	// The target is last because it is the longest.
	columns := r.keysAmong("run", "agent", "decision", "tool", "binary", "target")
	t := table{title: "Actions", columns: append([]string{"count"}, columns...)}
	for _, g := range r.Groups {
		values := map[string]string{"run": g.Run, "agent": g.Agent, "decision": g.Decision, "tool": g.Tool, "binary": g.Binary,
			"target": strings.TrimLeft(cmp.Or(g.Operation, g.Kind)+" "+g.Target, " ")}
		line := row{cells: []string{strconv.Itoa(g.Count)}}
		for _, name := range columns {
			if g.Folded && values[name] == "" {
				values[name] = "(others)"
			}
			line.cells = append(line.cells, values[name])
		}
		line.detail("", g.Reason)
		line.detail("rules: ", strings.Join(g.Policies, ", "))
		t.rows = append(t.rows, line)
	}
	return t
}

func (r *Report) approvalTable() table {
	t := table{title: "Approvals", columns: []string{"time", "run", "id", "outcome", "by", "role", "expires"}}
	for _, a := range r.Approvals {
		line := row{cells: []string{clock(a.Time), a.Run, a.ID, a.Outcome, a.By, a.Role, clock(a.Expires)}}
		for shown := range strings.Lines(a.Shown) {
			line.detail("shown: ", strings.TrimSuffix(shown, "\n"))
		}
		line.detail("action: ", string(a.Action))
		line.detail("reason: ", a.Reason)
		line.detail("rules: ", strings.Join(a.Policies, ", "))
		t.rows = append(t.rows, line)
	}
	return t
}

func (r *Report) runTable() table {
	t := table{title: "Runs", columns: []string{"time", "run", "end", "violations", "policy", "command"}}
	for _, run := range r.Runs {
		var end string
		if run.ExitCode != nil {
			end = fmt.Sprintf("%s (%d)", run.Reason, *run.ExitCode)
		}
		var digests []string
		for _, digest := range run.Policies {
			digests = append(digests, fmt.Sprintf("%.12s", digest))
		}
		line := row{cells: []string{clock(run.Time), run.ID, end, strconv.Itoa(run.Violations), strings.Join(digests, " then "), run.Command}}
		if run.User != "" {
			line.detail("user: ", run.User+"@"+run.Host)
		}
		if run.DryRun {
			line.detail("", "a dry run, so its changes are not listed")
		}
		line.detail("agent: ", run.Agent)
		line.detail("task: ", run.Task)
		line.detail("session: ", run.Session)
		line.detail("tool: ", run.Tool)
		if run.BackgroundViolations > 0 {
			line.detail("after its end, by what it left running: ", plural(run.BackgroundViolations, "violation"))
		}
		for _, note := range run.Notes {
			line.detail("note: ", note)
		}
		t.rows = append(t.rows, line)
	}
	return t
}

func (r *Report) skippedTable() table {
	t := table{title: "Skipped lines", columns: []string{"line", "reason"}}
	for _, s := range r.Skipped {
		t.rows = append(t.rows, row{cells: []string{fmt.Sprint(s.File, ":", s.Line), s.Reason}})
	}
	if r.Totals.SkippedLines > len(r.Skipped) {
		t.title += fmt.Sprintf(" (the first %d)", len(r.Skipped))
	}
	return t
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func (p *policy) title() string {
	return fmt.Sprintf("%s (%s, %s)", p.SHA256, plural(p.Starts, "start"), plural(p.Reloads, "reload"))
}

// lines gives the policy as YAML, the form in which its author knows it.
func (p *policy) lines() []string {
	// A tree of nodes takes a hundred times the room of its text.
	const maxYAMLBytes = 128 << 10
	var lines []string
	for _, warning := range p.Warnings {
		lines = append(lines, "# warning: "+warning)
	}
	var tree yaml.Node
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if len(p.Policy) > maxYAMLBytes || yaml.Unmarshal(p.Policy, &tree) != nil || encoder.Encode(restyle(&tree, 0)) != nil {
		return append(lines, string(p.Policy))
	}
	return append(lines, strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")...)
}

func restyle(node *yaml.Node, depth int) *yaml.Node {
	// Indentation grows with the square of the depth. A value with a line break
	// keeps its quotes, so that it cannot pass for further keys.
	const maxDepth = 12
	if depth > maxDepth || strings.Contains(node.Value, "\n") {
		return node
	}
	node.Style = 0
	for _, child := range node.Content {
		restyle(child, depth+1)
	}
	return node
}
