// Package mcp speaks the Model Context Protocol on stdio: as a server of the
// policy's tools, or in front of another server that runs in a sandbox.
//
// The client's messages and the other server are not trusted. Hiding a tool
// only spares the model a refusal: every call is judged, listed or not.
package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
)

const (
	maxMessageBytes = 16 << 20
	maxBatch        = 64
	// maxCalls counts those that wait for approval too.
	maxCalls = 32
	maxOpen  = 1024

	methodList      = "tools/list"
	methodCancelled = "notifications/cancelled"
)

// JSON-RPC's error codes, and one of MCP's.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeBadVersion     = -32022
)

var errTooLarge = errors.New("a message is larger than 16 MiB")

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

type response struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

// encode is for our own types, and for JSON that has been parsed once.
func encode[T any](value T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}

// outgoing writes one message, without the newline.
type outgoing func(*bufio.Writer)

func whole(message json.RawMessage) outgoing {
	if message == nil {
		return nil
	}
	return func(out *bufio.Writer) { _, _ = out.Write(message) }
}

func listOf(messages []outgoing) outgoing {
	return func(out *bufio.Writer) {
		separator := "["
		for _, message := range messages {
			_, _ = out.WriteString(separator)
			message(out)
			separator = ","
		}
		_, _ = out.WriteString("]")
	}
}

func success(id, result json.RawMessage) json.RawMessage {
	return encode(response{Version: "2.0", ID: id, Result: result})
}

func failure(id json.RawMessage, code int, message string) json.RawMessage {
	return encode(response{Version: "2.0", ID: id, Error: &rpcError{Code: code, Message: "sandboxd: " + message}})
}

// keyOf is the same for each spelling of an id, since a server echoes the
// value and not the text. It is empty unless the id is a string or a number.
func keyOf(id json.RawMessage) string {
	var text string
	if bytes.HasPrefix(id, []byte(`"`)) && json.Unmarshal(id, &text) == nil {
		return "s" + text
	}
	if number, err := strconv.ParseFloat(string(id), 64); err == nil {
		return "n" + strconv.FormatFloat(number+0, 'g', -1, 64) // adding 0 turns -0 into 0
	}
	return ""
}

// readLine skips the rest of a line that is too large, and returns its start.
func readLine(from *bufio.Reader) (line []byte, err error) {
	for tooLarge := false; ; {
		part, err := from.ReadSlice('\n')
		tooLarge = tooLarge || len(line)+len(bytes.TrimSuffix(part, []byte("\n"))) > maxMessageBytes
		if !tooLarge {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case tooLarge:
			return line, errTooLarge
		case len(line) > 0:
			return line, nil
		default:
			return nil, err
		}
	}
}

// findID looks for the id of a message that is refused, even one that is cut
// short, so that its sender does not wait for ever.
func findID(message []byte) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(message))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			break
		}
		if key == "id" && keyOf(value) != "" {
			return value
		}
	}
	return nil
}
