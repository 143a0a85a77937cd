package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// maxMessageBytes leaves room for the tool's output in an after event.
const maxMessageBytes = 32 << 20

// event is a harness's message. The model wrote its input, and chose its directory.
type event struct {
	Name       string          `json:"hook_event_name"`
	Session    string          `json:"session_id"`
	CallID     string          `json:"tool_use_id"`
	Transcript string          `json:"transcript_path"`
	Dir        string          `json:"cwd"`
	Tool       string          `json:"tool_name"`
	RawInput   json.RawMessage `json:"tool_input"`

	input strictjson.Object
}

func (h harness) read(in io.Reader) (event, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxMessageBytes+1))
	if err != nil {
		return event{}, err
	}
	if len(data) > maxMessageBytes {
		return event{}, fmt.Errorf("it is larger than %d MiB", maxMessageBytes>>20)
	}
	return h.parse(data)
}

func (h harness) parse(data []byte) (event, error) {
	var e event
	if !json.Valid(data) {
		return e, errors.New("it is not valid JSON in UTF-8")
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return e, err
	}
	if e.Name == endEvent {
		return e, nil
	}
	if e.Name != h.before && !slices.Contains(h.after, e.Name) {
		return e, fmt.Errorf("%.80q is not an event of a %s tool call", e.Name, h.name)
	}
	e.input = strictjson.Object{}
	if len(e.RawInput) == 0 || e.RawInput[0] != '{' {
		return e, nil // a tool that needs a field reports its lack
	}
	if err := strictjson.Check(e.RawInput); err != nil {
		return e, err
	}
	return e, json.Unmarshal(e.RawInput, &e.input)
}

// optional returns a field of the input, or "".
func (e event) optional(field string) (string, error) {
	text, err := e.input.Text(field)
	if err == nil && strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s holds a NUL", field)
	}
	return text, err
}

func (e event) required(field string) (string, error) {
	if !e.input.Has(field) {
		return "", fmt.Errorf("the input of %.80q must be an object with a %q", e.Tool, field)
	}
	return e.optional(field)
}

// set changes a field of the input, for a reply that rewrites it.
func (e event) set(field, text string) {
	e.input[field], _ = json.Marshal(text) // no string fails
}

// command returns that of a shell call, or "".
func (e event) command() string {
	text, _ := e.input.Text("command")
	return text
}
