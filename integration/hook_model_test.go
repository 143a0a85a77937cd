package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// modelCall is a call that the mock model makes. The input of Codex's patch tool is a text.
type modelCall struct {
	tool  string
	input any
}

// mockModel makes its calls one at a time, in the streaming dialect of whichever
// harness asks, and keeps what it was told after each.
type mockModel struct {
	mu    sync.Mutex
	calls []modelCall
	told  []string // the requests, the first being the one before any call
}

func (m *mockModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request toolInput
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		http.NotFound(w, r)
		return
	}
	call, id := m.next(request)
	events := geminiEvents(call)
	switch {
	case strings.HasSuffix(r.URL.Path, "/messages"):
		events = claudeEvents(call, id)
	case strings.HasSuffix(r.URL.Path, "/responses"):
		events = codexEvents(call, id)
	case !strings.Contains(r.URL.Path, "stream"):
		_ = json.NewEncoder(w).Encode(events[0])
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", asJSON(event))
	}
}

// next returns no call once all are made, or for a side request, which has no tools.
func (m *mockModel) next(request toolInput) (*modelCall, string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if tools, _ := request["tools"].([]any); len(tools) == 0 {
		return nil, "side"
	}
	m.told = append(m.told, asJSON([]any{request["messages"], request["input"], request["contents"]}))
	id := fmt.Sprint("call_", len(m.told))
	if len(m.told) > len(m.calls) {
		return nil, id
	}
	return &m.calls[len(m.told)-1], id
}

// heard returns the whole conversation.
func (m *mockModel) heard() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat([]string{""}, m.told)[len(m.told)]
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func claudeEvents(call *modelCall, id string) []toolInput {
	block, delta, stop := toolInput{"type": "text", "text": ""}, toolInput{"type": "text_delta", "text": "done"}, "end_turn"
	if call != nil {
		block = toolInput{"type": "tool_use", "id": id, "name": call.tool, "input": toolInput{}}
		delta = toolInput{"type": "input_json_delta", "partial_json": asJSON(call.input)}
		stop = "tool_use"
	}
	usage := toolInput{"input_tokens": 1, "output_tokens": 1}
	return []toolInput{
		{"type": "message_start", "message": toolInput{"id": "m" + id, "type": "message", "role": "assistant", "model": "m", "content": []any{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": toolInput{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

func codexEvents(call *modelCall, id string) []toolInput {
	item := toolInput{"type": "message", "role": "assistant", "content": []toolInput{{"type": "output_text", "text": "done"}}}
	if call != nil {
		item = toolInput{"type": "function_call", "call_id": id, "name": call.tool, "arguments": asJSON(call.input)}
		if text, isText := call.input.(string); isText {
			item = toolInput{"type": "custom_tool_call", "call_id": id, "name": call.tool, "input": text}
		}
	}
	return []toolInput{
		{"type": "response.created", "response": toolInput{"id": id}},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": toolInput{"id": id}},
	}
}

func geminiEvents(call *modelCall) []toolInput {
	part := toolInput{"text": "done"}
	if call != nil {
		part = toolInput{"functionCall": toolInput{"name": call.tool, "args": call.input}}
	}
	return []toolInput{{"candidates": []toolInput{{"content": toolInput{"role": "model", "parts": []toolInput{part}}, "finishReason": "STOP"}}}}
}
