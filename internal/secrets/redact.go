package secrets

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// redacted stands for a secret that is not one of the policy's credentials.
const redacted = "[redacted]"

// Redact makes text fit for a record: it hides the store's credentials, and
// whatever else has the place or the form of a secret. Its cost is linear.
//
// A tool can dress any word as a secret. So never redact what a person or a
// rule is to decide on, nor what an approval is bound to; Hide is for those.
// See TestApproverSeesWhatRecordsMask.
func (s Store) Redact(text string) string {
	text = s.Hide(text)
	text = redactPrivateKeys(text)
	text = redactURLs(text)
	text = redactNamedValues(text)
	return redactTokens(text)
}

// RedactAll redacts each of a list of texts, into a new list.
func (s Store) RedactAll(texts []string) []string {
	all := make([]string, len(texts))
	for i, text := range texts {
		all[i] = s.Redact(text)
	}
	return all
}

// RedactArgv also knows a secret by the flag before it.
func (s Store) RedactArgv(argv []string) []string {
	all := s.RedactAll(argv)
	for i := 1; i < len(all); i++ {
		all[i] = redactFlagValue(argv[i-1], all[i])
	}
	return all
}

// RedactJSON redacts the strings of a valid JSON text, and leaves it valid.
// It also knows a secret by its key, or by the flag before it in a list.
func (s Store) RedactJSON(data json.RawMessage) json.RawMessage {
	var out []byte
	var previous string
	for {
		before, literal, rest := cutJSONString(data)
		out = append(out, before...)
		if literal == nil {
			return out
		}
		text := decodeJSONString(literal)
		clean := s.Redact(text)
		switch string(bytes.TrimSpace(before)) {
		case ":":
			clean = redactMember(previous, clean)
		case ",":
			clean = redactFlagValue(previous, clean)
		}
		if clean != text {
			literal, _ = json.Marshal(clean) // a string always can be
		}
		out = append(out, literal...)
		previous = text
		data = rest
	}
}

func cutJSONString(data []byte) (before, literal, rest []byte) {
	start := bytes.IndexByte(data, '"')
	for at := start + 1; start >= 0 && at < len(data); at++ {
		switch data[at] {
		case '\\':
			at++
		case '"':
			return data[:start], data[start : at+1], data[at+1:]
		}
	}
	return data, nil, nil
}

func decodeJSONString(literal []byte) (text string) {
	if slices.Contains(literal, '\\') && json.Unmarshal(literal, &text) == nil {
		return text
	}
	return string(literal[1 : len(literal)-1])
}

// redactor replaces parts of a text, from left to right.
type redactor struct {
	text string
	out  strings.Builder
	done int // how much of text is in out
}

func (r *redactor) replace(start, end int) {
	if start >= r.done && start < end {
		r.out.WriteString(r.text[r.done:start])
		r.out.WriteString(redacted)
		r.done = end
	}
}

// replaceValue spares a value that only says where the secret comes from.
func (r *redactor) replaceValue(start, end int) {
	if !isReference(r.text[start:end]) {
		r.replace(start, end)
	}
}

func (r *redactor) String() string {
	if r.done == 0 {
		return r.text
	}
	return r.out.String() + r.text[r.done:]
}

// isReference reports whether value is a placeholder, or a shell's variable or substitution.
func isReference(value string) bool {
	if name, ok := strings.CutPrefix(value, Placeholder("")); ok {
		return skip(name, 0, isIdentifier) == len(name)
	}
	if name, ok := strings.CutPrefix(value, "$"); ok && skip(name, 0, isVariable) == len(name) {
		return true
	}
	return strings.Contains(value, "$(") || strings.Contains(value, "${")
}

// skip returns the first index from at on whose byte is not in a class.
func skip(text string, at int, class func(byte) bool) int {
	for at < len(text) && class(text[at]) {
		at++
	}
	return at
}

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isAlphanumeric(c byte) bool { return isDigit(c) || isUpper(c) || 'a' <= c && c <= 'z' }
func isVariable(c byte) bool     { return isDigit(c) || isUpper(c) || c == '_' }
func isIdentifier(c byte) bool   { return isAlphanumeric(c) || c == '_' }
func isName(c byte) bool         { return isIdentifier(c) || c == '-' }
func isDottedName(c byte) bool   { return isName(c) || c == '.' }
func isBlank(c byte) bool        { return c == ' ' || c == '\t' }
func isQuoting(c byte) bool      { return c == '"' || c == '\'' || c == '\\' }
func isOperator(c byte) bool     { return strings.IndexByte(";|&<>", c) >= 0 }
func isInWord(c byte) bool       { return c > ' ' && c != '`' && !isQuoting(c) }
func isInValue(c byte) bool      { return isInWord(c) && !isOperator(c) && c != '(' && c != ')' }
func hasDigit(text string) bool  { return strings.ContainsAny(text, "0123456789") }
