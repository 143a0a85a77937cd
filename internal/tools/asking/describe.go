package asking

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/records"
)

// access is a question's action, as records and the store have it.
type access struct {
	Kind     string    `json:"kind"`
	Attempts []attempt `json:"attempts"`
}

type attempt struct {
	Kind      records.Kind `json:"kind"`
	Operation string       `json:"operation"`
	Target    string       `json:"target"`
	Binary    string       `json:"binary"`
}

// describe fills in what is asked for. The same attempts give the same text in any
// order, so that a remembered approval is found again.
func (q *question) describe(request *approvals.Request, wanted grant.Grant, g *Grant) {
	hide := q.desk.Hide
	action := access{Kind: "access"}
	var cautions []string
	for _, it := range q.items {
		v := it.verdict.Record()
		action.Attempts = append(action.Attempts, attempt{v.Kind, v.Operation, v.Target, v.Binary})
		if caution := it.offer.NeedsPerson; caution != "" && !slices.Contains(cautions, caution) {
			cautions = append(cautions, caution)
		}
	}
	slices.SortFunc(action.Attempts, func(a, b attempt) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Binary, b.Binary))
	})

	var detail strings.Builder
	for _, a := range action.Attempts {
		// Escaped here, as a line break in a name could pass for a line of ours.
		fmt.Fprintln(&detail, records.Printable(fmt.Sprintf("%s: %s %s", a.Binary, a.Operation, a.Target)))
	}
	detail.WriteString("\nThis widens the policy:\n" + g.Widens)

	summary := q.likeness.verb + " " + action.Attempts[0].Target
	if more := len(action.Attempts) - 1; more > 0 {
		summary += fmt.Sprintf(", and %d more like it", more)
	}
	encoded, _ := json.Marshal(action) // it always encodes
	request.Action = json.RawMessage(hide(string(encoded)))
	request.Summary = hide(summary)
	request.Detail = hide(detail.String())
	request.Grant = hide(wanted.Fix())
	request.Policies = []string{"on_violation"}
	request.Reason = hide(strings.Join(append([]string{strings.TrimSuffix(q.items[0].verdict.Reason, ".") + "."}, cautions...), " "))
}
