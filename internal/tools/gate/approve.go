package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// maxWaiting bounds a run's open questions, to people and to the classifier.
const maxWaiting = 16

var errTooMany = errors.New("this run already has " + strconv.Itoa(maxWaiting) + " questions open")

// refusedProgram is the last program that was not approved.
type refusedProgram struct {
	pid     int
	summary string
	dir     string
	at      time.Time
	verdict toolrules.Verdict
}

// approve asks each role in turn.
func (g *Gate) approve(ctx context.Context, a Attempt, v toolrules.Verdict) toolrules.Verdict {
	if by := g.plannedBy(a, v); by != "" {
		return toolrules.Verdict{Decision: records.Allow, Policies: v.Policies, Reason: "Approved by " + by + ", as part of a plan."}
	}
	defer g.waiting.Add(-1)
	full := g.waiting.Add(1) > maxWaiting
	action, _ := json.Marshal(a.Action) // its arguments have been parsed once
	s := g.setting()
	request := approvals.Request{Agent: s.Agent, Workdir: cmp.Or(a.Dir, s.Workdir), Task: g.Hide(s.Task), PolicySHA256: *g.digest.Load(), Policies: v.Policies, Reason: v.Reason,
		Action: json.RawMessage(g.Hide(string(action))), Summary: g.Hide(summary(a.Action)), Detail: g.Hide(a.Detail()),
		OtherApprover: v.OtherApprover, Session: g.Session, RunID: g.RunID, Holder: g.Grants.ID}
	// JSON would store all bytes that are not UTF-8 alike, and one approval would cover them all.
	for _, text := range []*string{&request.Summary, &request.Workdir, &request.Detail} {
		if !utf8.ValidString(*text) {
			*text = strconv.Quote(*text)
		}
	}
	// A shell tries the same program again under each directory of its PATH.
	if last := g.refused.Load(); last != nil && last.pid == a.PID && last.summary == request.Summary && last.dir == a.Dir && time.Since(last.at) < time.Second {
		return last.verdict
	}
	var approvers []string
	for _, request.Role = range v.Roles {
		var entry *approvals.Entry
		err := errTooMany
		if !full {
			entry, err = g.await(ctx, request, cmp.Or(v.Wait, g.policy.Approvals.Patience()), a.Prompt)
		}
		outcome := approvals.CouldNotAsk(err)
		if err == nil {
			outcome = entry.WhyNot()
		}
		if outcome == "" {
			approvers = append(approvers, entry.By)
			continue
		}
		v = toolrules.Verdict{Decision: records.Deny, Policies: v.Policies, Reason: v.Reason + " " + outcome}
		if a.Nested && ctx.Err() == nil {
			g.refused.Store(&refusedProgram{a.PID, request.Summary, a.Dir, time.Now(), v})
		}
		return v
	}
	return toolrules.Verdict{Decision: records.Allow, Policies: v.Policies, Reason: "Approved by " + strings.Join(approvers, " and ") + "."}
}

func (g *Gate) await(ctx context.Context, request approvals.Request, wait time.Duration, prompt bool) (*approvals.Entry, error) {
	if request.OtherApprover && request.Role == "" && os.Getuid() == 0 {
		return nil, errors.New("it needs an approver other than root, and the rule names no role")
	}
	ticket, err := approvals.Ask(g.State, request, wait)
	if err != nil {
		return nil, err
	}
	if ticket.State == approvals.Pending {
		g.Events(events.Approval{Approval: ticket.Record(), IsNew: true, Summary: request.Summary})
		asking, stop := context.WithCancel(ctx)
		var terminal sync.WaitGroup
		if shown := *ticket.Entry; prompt {
			terminal.Go(func() { shown.Prompt(asking) })
		}
		ticket.Wait(ctx)
		stop()
		terminal.Wait()
	}
	outcome := *ticket.Entry // a copy, as Grants goes on reading the ticket
	if ticket.State == approvals.Granted && ticket.Owned() {
		err = g.Grants.Hold(ticket, nil)
	} else {
		err = ticket.Close()
	}
	if err != nil {
		return nil, err
	}
	g.Events(events.Approval{Approval: outcome.FinalRecord()})
	return &outcome, nil
}

// plannedBy returns who approved a plan that names the command, or "". Whoever started the
// run can approve a plan, so it stands in for no role, no other approver and no review.
func (g *Gate) plannedBy(a Attempt, v toolrules.Verdict) string {
	isCommand := a.Server == "" && len(a.Argv) > 0
	if !isCommand || v.OtherApprover || !slices.Equal(v.Roles, []string{""}) || a.Detail() != "" {
		return ""
	}
	return g.Grants.Approver(cmp.Or(a.Binary, a.Argv[0]), a.Argv)
}

// summary spells an action out in full, on one line.
func summary(a toolrules.Action) string {
	var words []string
	for _, word := range a.Argv {
		if quoted := strconv.Quote(word); word == "" || strings.Contains(word, " ") || len(quoted) != len(word)+2 {
			word = quoted
		}
		words = append(words, word)
	}
	command := strings.Join(words, " ")
	switch {
	case a.Kind == toolrules.Exec:
		return fmt.Sprintf("run %s as: %s", a.Binary, command)
	case a.Kind == toolrules.HTTP:
		return strings.TrimSuffix(a.Method+" "+a.Target()+"?"+a.Query, "?")
	case command != "":
		return fmt.Sprintf("call %s, which runs: %s", a.Target(), command)
	}
	return fmt.Sprintf("call %s with %s", a.Target(), cmp.Or(string(a.Args), "{}"))
}
