// Package tracecontext reads the traceparent of W3C Trace Context.
package tracecontext

import "strings"

// Parent is a span of the caller's. Each field is in lower-case hexadecimal.
type Parent struct{ TraceID, SpanID, Flags string }

// Parse takes a later version as far as version 00 goes, as the standard asks.
func Parse(text string) (_ Parent, isValid bool) {
	fields := strings.SplitN(strings.TrimSpace(text), "-", 5)
	if len(fields) < 4 || fields[0] == "ff" || fields[0] == "00" && len(fields) > 4 {
		return Parent{}, false
	}
	for i, length := range [...]int{2, 32, 16, 2} {
		isID := length > 2
		if len(fields[i]) != length || strings.Trim(fields[i], "0123456789abcdef") != "" || isID && strings.Trim(fields[i], "0") == "" {
			return Parent{}, false
		}
	}
	return Parent{fields[1], fields[2], fields[3]}, true
}

func (p Parent) String() string { return "00-" + p.TraceID + "-" + p.SpanID + "-" + p.Flags }
