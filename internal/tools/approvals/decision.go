package approvals

import (
	"fmt"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/policies"
)

// maxCommentBytes bounds the reason for a denial. Escaped, it still fits in an answer.
const maxCommentBytes = 500

// Scope is how far an approval reaches. The zero value is one use.
type Scope string

// The scopes beyond one use.
const (
	ForSession Scope = "session"
	// ForGood also has the run that asked add the grant to its policy file.
	ForGood Scope = "good"
)

// Invalid is a decision that makes no sense, whoever gives it.
type Invalid string

func (i Invalid) Error() string { return string(i) }

// Decision is an answer as a person gives it, by any route.
type Decision struct {
	Decision string `json:"decision"` // "approve" or "deny"
	// For is "once", "session", "good", or a duration within the session.
	For string `json:"for,omitempty"`
	// Remember is a duration for which any run may repeat the action.
	Remember string `json:"remember,omitempty"`
	// Reason goes with a denial, and the agent is told it.
	Reason string `json:"reason,omitempty"`
}

// ChangesPolicy reports whether the decision would have a policy file written.
func (d Decision) ChangesPolicy() bool { return strings.EqualFold(d.For, string(ForGood)) }

// Apply gives the answer.
func (d Decision) Apply(e *Entry) error {
	switch {
	case d.Decision == "deny" && d.For+d.Remember == "":
		return e.Deny(d.Reason)
	case d.Decision != "approve" || d.Reason != "":
		return Invalid(`decision must be "approve" or "deny"; only an approval takes for or remember, and only a denial a reason`)
	case d.For != "" && d.Remember != "":
		return Invalid("give either for, which is about this session, or remember, which is about every run")
	case d.Remember != "":
		period, err := policies.ParseDuration(d.Remember)
		if err != nil {
			return Invalid(fmt.Sprintf("remember: %.200v", err))
		}
		return e.Approve("", period)
	}
	scope, period, err := ParseScope(d.For)
	if err != nil {
		return err
	}
	return e.Approve(scope, period)
}

// ParseScope reads Decision.For. A duration is for the session, and ends sooner than that may.
func ParseScope(text string) (Scope, time.Duration, error) {
	switch scope := Scope(strings.ToLower(text)); scope {
	case "", "once":
		return "", 0, nil
	case ForSession, ForGood:
		return scope, 0, nil
	}
	period, err := policies.ParseDuration(text)
	if err != nil {
		return "", 0, Invalid(fmt.Sprintf("an approval is for once, session, good or a duration such as 1h, and not for %.80q", text))
	}
	return ForSession, period, nil
}
