// Package jsonrpc reads the JSON-RPC and MCP messages that a client sends, as
// far as rules speak of them, and refuses any that are ambiguous.
package jsonrpc

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// ToolsCall is the MCP method that calls a tool.
const ToolsCall = "tools/call"

// Message is a call, a notification or, with no Method, a response.
type Message struct {
	Method string
	ID     json.RawMessage
	Params json.RawMessage
}

// Parse reads one message or a batch.
func Parse(data []byte) ([]Message, error) {
	batch, err := strictjson.Batch(data)
	if err != nil {
		return nil, err
	}
	messages := make([]Message, len(batch))
	for i, item := range batch {
		messages[i], err = parseMessage(item)
		if err != nil {
			return nil, err
		}
	}
	return messages, nil
}

func parseMessage(data []byte) (m Message, err error) {
	o, err := strictjson.ParseObject(data, "jsonrpc", "method", "params", "id", "result", "error")
	if err != nil {
		return m, err
	}
	m.ID = o["id"]
	if o.Has("params") {
		m.Params = o["params"]
	}
	version, _ := o.Text("jsonrpc")
	m.Method, err = o.Text("method")
	isResponse := o["result"] != nil || o["error"] != nil
	isCall := o["method"] != nil
	switch {
	case version != "2.0":
		return m, errors.New(`jsonrpc must be "2.0"`)
	case isResponse == isCall, isCall && m.Method == "":
		return m, cmp.Or(err, errors.New("a message needs either a method, or a result or error"))
	case strings.ContainsFunc(m.Method, unicode.IsControl):
		return m, errors.New("the method holds a control character")
	}
	return m, nil
}

// Subject checks an MCP message's parameters, and returns the tool, prompt or
// resource that it names, if its method names one.
func (m Message) Subject() (string, error) {
	var params strictjson.Object
	if m.Params != nil {
		var err error
		params, err = strictjson.ParseObject(m.Params, "name", "uri", "arguments")
		if err != nil {
			return "", fmt.Errorf("params: %w", err)
		}
	}
	var key string
	switch m.Method {
	case ToolsCall, "prompts/get":
		key = "name"
		if params.Has("arguments") && params["arguments"][0] != '{' {
			return "", errors.New("params.arguments must be an object")
		}
	case "resources/read", "resources/subscribe", "resources/unsubscribe":
		key = "uri"
	default:
		// A lenient server would run it, unjudged.
		if strings.EqualFold(strings.TrimSpace(m.Method), ToolsCall) {
			return "", fmt.Errorf("the method is spelled %s", ToolsCall)
		}
		return "", nil
	}
	if subject, err := params.Text(key); err == nil && subject != "" {
		return subject, nil
	}
	return "", fmt.Errorf("%s needs a string in params.%s", m.Method, key)
}

// Arguments returns those of a message whose Subject is sound, or nil.
func (m Message) Arguments() json.RawMessage {
	if params, _ := strictjson.ParseObject(m.Params); params.Has("arguments") {
		return params["arguments"]
	}
	return nil
}

// HeaderText undoes the encoding that MCP gives a header value that is not plain ASCII.
func HeaderText(value string) string {
	if inner, ok := strings.CutPrefix(value, "=?base64?"); ok && strings.HasSuffix(inner, "?=") {
		text, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(inner, "?="))
		return string(text)
	}
	return value
}
