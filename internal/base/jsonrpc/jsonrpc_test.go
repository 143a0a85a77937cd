package jsonrpc

import (
	"encoding/json"
	"strings"
	"testing"
)

const envelope = `{"jsonrpc":"2.0","id":1,`

// bodies maps each to its methods and subjects, or to "refused".
var bodies = map[string]string{
	envelope + `"method":"tools/call","params":{"name":"a","arguments":{}}}`: "tools/call a;",
	envelope + `"method":"resources/read","params":{"uri":"u"}}`:             "resources/read u;",
	`[` + envelope + `"method":"a"},` + envelope + `"result":null}]`:         "a ; ;",
	envelope + `"method":"tools/call","params":{"name":"a","arguments":[]}}`: "refused",
	envelope + `"method":"tools/call","params":{"Name":"a"}}`:                "refused",
	envelope + `"method":"tools/call","params":{"name":1}}`:                  "refused",
	envelope + `"method":"tools/call","params":["a"]}`:                       "refused",
	envelope + `"method":"tools/call"}`:                                      "refused",
	envelope + `"method":"a","result":1}`:                                    "refused",
	envelope + `"Method":"a","result":1}`:                                    "refused",
	envelope + `"method":"a\u0000b"}`:                                        "refused",
	envelope + `"method":["a"]}`:                                             "refused",
	envelope + `"method":""}`:                                                "refused",
	`{"jsonrpc":"1.0","method":"a"}`:                                         "refused",
	`[[` + envelope + `"method":"a"}]]`:                                      "refused",
	`[]`:                                                                     "refused",
	`null`:                                                                   "refused",
}

func describe(body string) (text string) {
	messages, err := Parse([]byte(body))
	if err != nil {
		return "refused"
	}
	for _, m := range messages {
		subject, err := m.Subject()
		if err != nil {
			return "refused"
		}
		text += m.Method + " " + subject + ";"
	}
	return text
}

func TestMethodsAndSubjects(t *testing.T) {
	for body, want := range bodies {
		if got := describe(body); got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

// encoding/json stands for a server that ignores case and keeps the last of two keys.
func FuzzLenientServerReadsTheSameCalls(f *testing.F) {
	for body := range bodies {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		messages, err := Parse([]byte(body))
		if err != nil {
			return
		}
		if !strings.HasPrefix(strings.TrimSpace(body), "[") {
			body = "[" + body + "]"
		}
		var calls []struct {
			Method string
			Params json.RawMessage
		}
		if err := json.Unmarshal([]byte(body), &calls); err != nil || len(calls) != len(messages) {
			t.Fatalf("%d messages, and the server reads %d: %v", len(messages), len(calls), err)
		}
		for i, m := range messages {
			var params struct{ Name string }
			_ = json.Unmarshal(calls[i].Params, &params) // a failure leaves no name
			if tool, err := m.Subject(); m.Method != calls[i].Method || err == nil && m.Method == ToolsCall && tool != params.Name {
				t.Fatalf("we read %q %q, and the server %q %q", m.Method, tool, calls[i].Method, params.Name)
			}
		}
	})
}
