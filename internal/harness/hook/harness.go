package hook

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// harness is one harness's dialect.
type harness struct {
	name, tool, matcher string
	before              string
	after               []string
	// background is the input field of a call that outlives its after event.
	background string
	// rewrite puts the new input where the harness looks for it.
	rewrite func(input strictjson.Object) output
}

func findHarness(name string) (harness, error) {
	all := []harness{{
		name: "claude", tool: "Bash", matcher: "Bash", background: "run_in_background",
		before: "PreToolUse", after: []string{"PostToolUse", "PostToolUseFailure"},
		// No decision, as "allow" would skip the user's permission prompt.
		rewrite: func(input strictjson.Object) output { return output{UpdatedInput: input} },
	}, {
		name: "codex", tool: "Bash", matcher: "^Bash$",
		before: "PreToolUse", after: []string{"PostToolUse"},
		// Without "allow", Codex drops the rewrite and runs the original.
		rewrite: func(input strictjson.Object) output { return output{Decision: "allow", UpdatedInput: input} },
	}, {
		name: "gemini", tool: "run_shell_command", matcher: "^run_shell_command$", background: "is_background",
		before: "BeforeTool", after: []string{"AfterTool"},
		rewrite: func(input strictjson.Object) output { return output{ToolInput: input} },
	}}
	i := slices.IndexFunc(all, func(h harness) bool { return h.name == name })
	if i < 0 {
		return harness{}, fmt.Errorf("unknown harness %.80q; want claude, codex, gemini or %s", name, prefixForm)
	}
	return all[i], nil
}

type reply struct {
	Output output `json:"hookSpecificOutput,omitzero"`
}

// output omits what is unset, since Codex ignores a reply with a field that it does not know.
type output struct {
	Event        string            `json:"hookEventName"`
	Decision     string            `json:"permissionDecision,omitempty"`
	UpdatedInput strictjson.Object `json:"updatedInput,omitempty"`
	ToolInput    strictjson.Object `json:"tool_input,omitempty"`
	Context      string            `json:"additionalContext,omitempty"`
}

// event is a harness's message about one shell call.
type event struct {
	name, session, callID, command string
	input                          strictjson.Object
}

func (h harness) parse(data []byte) (e event, err error) {
	if err := strictjson.Check(data); err != nil {
		return e, err
	}
	var message struct {
		Name    string          `json:"hook_event_name"`
		Session string          `json:"session_id"`
		CallID  string          `json:"tool_use_id"`
		Tool    string          `json:"tool_name"`
		Input   json.RawMessage `json:"tool_input"`
	}
	if err := json.Unmarshal(data, &message); err != nil {
		return e, err
	}
	if message.Name != h.before && !slices.Contains(h.after, message.Name) {
		return e, fmt.Errorf("%.80q is not an event of a %s tool call", message.Name, h.name)
	}
	if message.Tool != h.tool {
		return e, fmt.Errorf("the tool is %.80q, and only %s can be wrapped; check the matcher", message.Tool, h.tool)
	}
	e = event{name: message.Name, session: message.Session, callID: message.CallID}
	e.input, err = strictjson.ParseObject(message.Input, "command")
	if err != nil || !e.input.Has("command") {
		return e, fmt.Errorf("tool_input must be an object with a %q", "command")
	}
	e.command, err = e.input.Text("command")
	return e, err
}
