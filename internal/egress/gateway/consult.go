package gateway

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// maxShownBytes bounds the body that an approver or a classifier is given.
const maxShownBytes = 256 << 10

// consult puts a request that the sandbox allows to the tool policy, and
// answers it if that refuses. The gate writes the record.
func (x *exchange) consult() bool {
	// The question is withdrawn if the tool hangs up, or a reload refuses the request.
	ctx, cancel := context.WithCancel(x.abandoned)
	defer cancel()
	defer context.AfterFunc(x.done, cancel)()
	conn := x.link.Decision.Connection()
	for _, action := range gate.RequestActions(conn, x.verdict, x.r.URL.RawQuery) {
		attempt := gate.Attempt{Action: action, Detail: x.showBody, Caller: conn.Binary, PID: x.link.By.PID}
		var v toolrules.Verdict
		if action.Unlisted() {
			v = x.link.Gate.PassUnlisted(attempt)
		} else {
			v = x.link.Gate.Pass(ctx, attempt)
		}
		if v.Decision != records.Allow {
			x.verdict.Policies = v.Policies
			x.verdict.Reason = v.Reason
			x.verdict.Lacks = grant.Grant{}
			x.answerDenial(errorPolicy)
			return false
		}
	}
	return true
}

// showBody reads the body ahead. What it returns is what an approval is bound to.
func (x *exchange) showBody() string {
	x.bodyLock.Lock()
	defer x.bodyLock.Unlock()
	body, err := x.readAhead(maxShownBytes)
	switch {
	case err != nil || len(body) > maxShownBytes:
		// Unique, so that approving it can never be remembered for another.
		return fmt.Sprintf("A body that is over %d KiB or broke off, and is not shown (%s).", maxShownBytes>>10, rand.Text()[:8])
	case !utf8.Valid(body):
		return fmt.Sprintf("A binary body of %d bytes, with the SHA-256 %x.", len(body), sha256.Sum256(body))
	}
	return string(body)
}
