package hook

import (
	"fmt"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// endEvent is what all the harnesses send when a session of theirs ends.
const endEvent = "SessionEnd"

// harness is one harness's dialect.
type harness struct {
	name   string
	before string
	after  []string
	// afterMatcher names the tools whose after events we need.
	afterMatcher string
	tools        map[string]tool
	// respellings are what the harness may do to a path before it opens it.
	respellings []respelling
	// ownPlaces finds the directories that the harness itself sends the model to.
	ownPlaces func(event) []place
	// rewrite and refuse put an answer where the harness looks for it.
	rewrite func(input strictjson.Object) output
	refuse  func(reason string) reply
}

func findHarness(name string) (harness, error) {
	switch name {
	case "claude":
		return claude(), nil
	case "codex":
		return codex(), nil
	case "gemini":
		return gemini(), nil
	}
	return harness{}, fmt.Errorf("unknown harness %.80q; want claude, codex, gemini or %s", name, prefixForm)
}

type reply struct {
	Decision string `json:"decision,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Output   output `json:"hookSpecificOutput,omitzero"`
}

// output omits what is unset, since Codex ignores a reply with a field that it does not know.
type output struct {
	Event        string            `json:"hookEventName"`
	Decision     string            `json:"permissionDecision,omitempty"`
	Reason       string            `json:"permissionDecisionReason,omitempty"`
	UpdatedInput strictjson.Object `json:"updatedInput,omitempty"`
	ToolInput    strictjson.Object `json:"tool_input,omitempty"`
	Context      string            `json:"additionalContext,omitempty"`
}

func (h harness) rewritten(input strictjson.Object) reply {
	o := h.rewrite(input)
	o.Event = h.before
	return reply{Output: o}
}

func denyPermission(reason string) reply {
	return reply{Output: output{Event: "PreToolUse", Decision: "deny", Reason: reason}}
}
