// Package toolrules compiles a policy's Cedar rules and guardrails, and judges
// one action by them. It does no I/O.
package toolrules

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/cedar-policy/cedar-go"
	cedarast "github.com/cedar-policy/cedar-go/ast"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/sandboxd/sandboxd/policies"
)

// Rules is safe for concurrent use.
type Rules struct {
	all         []*rule
	sets        map[Kind]cedar.PolicyMap // the rules that can match each kind
	byID        map[cedar.PolicyID]*rule
	needsPermit map[Kind]bool
	arguments   arguments
	Warnings    []policies.Problem
}

type rule struct {
	*cedar.Policy
	id        cedar.PolicyID
	guardrail bool
	reason    string
	approval  bool
	role      string // empty for whoever started the run
	wait      time.Duration
	// ofChanges means that the approval is of what the action changes in a dry run.
	ofChanges bool
	byOther   bool // than whoever started the run
}

func (r *rule) tree() *ast.Policy { return (*ast.Policy)(r.AST()) }

// policyFor returns the form of the rule that judges actions of one kind.
func (r *rule) policyFor(k Kind) *cedar.Policy {
	if k != HTTP {
		return r.Policy
	}
	widened := *r.tree()
	widened.Conditions = r.mapTests(anySpellingOfPath)
	return cedar.NewPolicyFromAST((*cedarast.Policy)(&widened))
}

func (r *rule) problem(message, hint string) policies.Problem {
	at := r.Position()
	return policies.Problem{File: at.Filename, Line: at.Line, Column: at.Column, Message: message, Hint: hint}
}

// actions returns those that the rule's scope names, or none if it takes any.
func (r *rule) actions() []cedar.EntityUID {
	switch scope := r.tree().Action.(type) {
	case ast.ScopeTypeEq:
		return []cedar.EntityUID{scope.Entity}
	case ast.ScopeTypeIn:
		return []cedar.EntityUID{scope.Entity}
	case ast.ScopeTypeInSet:
		return scope.Entities
	}
	return nil
}

// kinds returns those that the rule's scope can match.
func (r *rule) kinds() []Kind {
	named := r.actions()
	inServer := false
	if scope, ok := r.tree().Resource.(ast.ScopeTypeIn); ok {
		inServer = scope.Entity.Type == serverType
	}
	return slices.DeleteFunc([]Kind{Exec, Call, HTTP}, func(k Kind) bool {
		return named != nil && !slices.Contains(named, k.uid()) || k == Exec && inServer
	})
}

// names reports whether the rule mentions an action, in its scope or a condition.
func (r *rule) names(k Kind) bool {
	found := slices.Contains(r.actions(), k.uid())
	r.inspect(func(n ast.IsNode) {
		if v, ok := n.(ast.NodeValue); ok && v.Value.Equal(k.uid()) {
			found = true
		}
	})
	return found
}

// speaksOfPrograms reports whether a rule is about exec without naming that action.
func (r *rule) speaksOfPrograms() (found bool) {
	switch scope := r.tree().Resource.(type) {
	case ast.ScopeTypeEq:
		found = scope.Entity.Type == programType
	case ast.ScopeTypeIn:
		found = scope.Entity.Type == programType
	case ast.ScopeTypeIs:
		found = scope.Type == programType
	}
	r.inspect(func(n ast.IsNode) {
		switch n := n.(type) {
		case ast.NodeValue:
			uid, _ := n.Value.(cedar.EntityUID)
			found = found || uid.Type == programType
		case ast.NodeTypeIs:
			found = found || n.EntityType == programType
		case ast.NodeTypeAccess:
			variable, _ := n.Arg.(ast.NodeTypeVariable)
			found = found || variable.Name == "resource" && slices.Contains([]cedar.String{"binary", "argv", "command"}, n.Value)
		}
	})
	return found
}

func (r *rule) inspect(visit func(ast.IsNode)) {
	for _, condition := range r.tree().Conditions {
		ast.Inspect(ast.NewNode(condition.Body), func(n ast.IsNode) bool {
			visit(n)
			return true
		})
	}
}

// Compile parses a policy's rules and guardrails. Any error is a policies.Problems.
func Compile(p *policies.ToolPolicy) (*Rules, error) {
	r := &Rules{sets: map[Kind]cedar.PolicyMap{Exec: {}, Call: {}, HTTP: {}}, byID: map[cedar.PolicyID]*rule{},
		needsPermit: map[Kind]bool{Call: p.Rules != nil, HTTP: p.Rules != nil}}
	var problems policies.Problems
	for _, file := range p.Rules {
		problems = append(problems, r.addFile(file, false)...)
	}
	for _, file := range p.Guardrails {
		problems = append(problems, r.addFile(file, true)...)
	}
	for _, each := range r.all {
		l := linter{rule: each, policy: p}
		l.check()
		problems = append(problems, l.errors...)
		r.Warnings = append(r.Warnings, l.warnings...)
	}
	if problems != nil {
		return nil, problems
	}
	for _, each := range r.all {
		r.needsPermit[Exec] = r.needsPermit[Exec] || each.Effect() == cedar.Permit && each.names(Exec)
		for _, condition := range each.tree().Conditions {
			r.arguments.note(condition.Body)
		}
	}
	for _, each := range r.all {
		for _, k := range each.kinds() {
			if each.Effect() == cedar.Forbid || r.needsPermit[k] || each.approval && each.speaksOfPrograms() {
				r.sets[k][each.id] = each.policyFor(k)
			}
		}
	}
	return r, nil
}

func (r *Rules) addFile(file policies.RuleFile, guardrail bool) (problems policies.Problems) {
	list, err := cedar.NewPolicyListFromBytes(file.Name, []byte(file.Text))
	if err != nil {
		return policies.Problems{syntaxProblem(file, err)}
	}
	for i, policy := range list {
		each := &rule{Policy: policy, guardrail: guardrail, id: cedar.PolicyID("policy" + strconv.Itoa(len(r.all)))}
		if guardrail {
			each.id = cedar.PolicyID(filepath.Base(file.Name) + "#policy" + strconv.Itoa(i))
		}
		problems = append(problems, r.annotate(each)...)
		switch earlier := r.byID[each.id]; {
		case guardrail && policy.Effect() == cedar.Permit:
			problems = append(problems, each.problem("a guardrail cannot permit", "write forbid, or move this to tool_policy.rules"))
		case earlier != nil && !guardrail:
			problems = append(problems, each.problem(fmt.Sprintf("the id %.80q is taken by the rule on line %d", each.id, earlier.Position().Line), ""))
		case earlier != nil:
			// Guardrails have other authors, and a clash must neither drop one nor stop every run.
			each.id = cedar.PolicyID(fmt.Sprintf("%s#%s:%d", file.Name, each.id, len(r.all)))
		}
		r.all = append(r.all, each)
		r.byID[each.id] = each
	}
	return problems
}

func (r *Rules) annotate(each *rule) (problems policies.Problems) {
	fail := func(message, hint string) { problems = append(problems, each.problem(message, hint)) }
	for _, annotation := range each.tree().Annotations {
		key := string(annotation.Key)
		text := string(annotation.Value)
		switch key {
		case "id":
			each.id = cmp.Or(cedar.PolicyID(text), each.id)
		case "reason":
			each.reason = text
		case "approval":
			role, named := strings.CutPrefix(text, "role:")
			each.approval = true
			each.role = strings.TrimSpace(role)
			if text != "" && (!named || each.role == "") {
				fail(fmt.Sprintf("@approval cannot be %.80q", text), `write "role:GROUP", or "" for whoever starts the run`)
			}
		case "approval_wait":
			var err error
			each.wait, err = policies.ParseDuration(text)
			if err != nil {
				fail("@approval_wait: "+err.Error(), "")
			}
		case "approval_of":
			each.ofChanges = true
			if text != "changes" {
				fail(fmt.Sprintf("@approval_of cannot be %.80q", text), `write "changes"`)
			}
		case "approval_by":
			each.byOther = true
			if text != "other" {
				fail(fmt.Sprintf("@approval_by cannot be %.80q", text), `write "other"`)
			}
		default:
			// A misspelt approval would leave a plain permit.
			if lower := strings.ToLower(key); strings.Contains(lower, "approv") || len(key) < 32 && levenshtein.ComputeDistance(lower, "approval") <= 2 {
				fail(fmt.Sprintf("unknown annotation @%.80s", key), "did you mean @approval, @approval_by, @approval_of or @approval_wait?")
			} else {
				r.Warnings = append(r.Warnings, each.problem(fmt.Sprintf("@%.80s has no effect", key), "those that do are @id, @reason, @approval, @approval_by, @approval_of and @approval_wait"))
			}
		}
	}
	switch {
	case each.approval && each.Effect() == cedar.Forbid:
		fail("a forbid cannot be approved", "write permit")
	case each.wait > 0 && !each.approval:
		fail("@approval_wait needs @approval", "")
	case each.byOther && !each.approval:
		fail("@approval_by needs @approval", "")
	case each.ofChanges && !each.approval:
		fail("@approval_of needs @approval", "")
	case each.ofChanges && slices.Equal(each.kinds(), []Kind{HTTP}):
		fail("@approval_of is for commands and named tools, as a request cannot be tried in a dry run", "")
	}
	return problems
}

// ReviewsChanges reports whether some rule asks for approval of an action's changes.
func (r *Rules) ReviewsChanges() bool {
	return slices.ContainsFunc(r.all, func(each *rule) bool { return each.ofChanges })
}

// Judges reports whether some rule could refuse or hold up an action of that kind.
func (r *Rules) Judges(k Kind) bool { return r.needsPermit[k] || len(r.sets[k]) > 0 }
