package secrets

import (
	"slices"
	"strings"
)

const (
	// Shorter values are counts and switches, as in token=1.
	leastNamedValue = 4
	// Prose has colons too, so a value after one must look like a token.
	leastHeaderValue = 8
	// maxReread is the longest harmless value that is searched for further names.
	maxReread = 256
)

// secretEndings end the names of headers, variables, flags and keys whose value is a secret.
var secretEndings = [...]string{"token", "secret", "password", "passwd", "passphrase", "apikey", "api-key", "api_key",
	"access-key", "access_key", "secret-key", "secret_key"}

// schemes are the words that may begin an Authorization value, and are no secret.
var schemes = [...]string{"basic", "bearer", "token", "digest", "negotiate", "ntlm", "oauth", "apikey", "aws4-hmac-sha256"}

func endsWith(name, ending string) bool {
	return len(name) >= len(ending) && strings.EqualFold(name[len(name)-len(ending):], ending)
}

func namesSecret(name string) bool {
	return slices.ContainsFunc(secretEndings[:], func(ending string) bool { return endsWith(name, ending) })
}

func isSecretFlag(word string) bool {
	return strings.HasPrefix(word, "--") && !strings.HasPrefix(word, "--no-") && namesSecret(word) && skip(word, 0, isName) == len(word)
}

// isLoginFlag knows the flags by which curl and its kin take USER:PASSWORD.
func isLoginFlag(word string) bool { return word == "-u" || word == "--user" || word == "--proxy-user" }

// mayBeSecret is false for a path, a flag or a switch.
func mayBeSecret(value string) bool {
	return len(value) >= leastNamedValue && !strings.ContainsAny(value[:1], "/.~-=") && value != "true" && value != "false" && !isReference(value)
}

// passwordIn returns where the password begins in USER:PASSWORD. A pair of ids has none.
func passwordIn(login string) (start int, found bool) {
	user, password, _ := strings.Cut(login, ":")
	found = mayBePassword(strings.TrimRight(password, ";)")) && !strings.HasPrefix(password, "//") && !strings.HasPrefix(login, Placeholder(""))
	return len(user) + 1, found
}

// redactFlagValue redacts one argument by the argument before it.
func redactFlagValue(flag, value string) string {
	if isSecretFlag(flag) && mayBeSecret(value) {
		return redacted
	}
	if start, found := passwordIn(value); found && isLoginFlag(flag) {
		return value[:start] + redacted
	}
	return value
}

// redactMember redacts a string in a JSON object by its key.
func redactMember(key, value string) string {
	if endsWith(key, "authorization") {
		r := redactor{text: value}
		r.replaceValue(afterScheme(value, 0), len(value))
		return r.String()
	}
	if namesSecret(key) && mayBeSecret(value) {
		return redacted
	}
	return value
}

// redactNamedValues redacts the values of headers, assignments, flags and keys.
func redactNamedValues(text string) string {
	r := redactor{text: text}
	for at := 0; at < len(text); {
		end := skip(text, at, isName)
		switch name := text[at:end]; {
		case name == "":
			end++
		case endsWith(name, "authorization"):
			end = r.replaceAuthorization(end)
		case namesSecret(name):
			end = r.replaceNamed(name, end)
		case isLoginFlag(name):
			end = r.replaceLogin(end)
		}
		at = end
	}
	return r.String()
}

// separatorAt reads what lies between a name and its value: a colon or an
// equals sign, or else blanks alone, with any quotes around it.
func separatorAt(text string, at int) (separator byte, value int) {
	at = skip(text, at, isQuoting)
	value = skip(text, at, isBlank)
	if value > at {
		separator = ' '
	}
	if value < len(text) && (text[value] == ':' || text[value] == '=') {
		separator = text[value]
		value++
		// In a shell, what follows `NAME= ` is a command.
		if separator == ':' || value-1 > at {
			value = skip(text, value, isBlank)
		}
	}
	return separator, skip(text, value, isQuoting)
}

// replaceNamed, like the two after it, takes the index after a name, and returns
// where the search goes on.
func (r *redactor) replaceNamed(name string, at int) int {
	separator, start := separatorAt(r.text, at)
	if separator == 0 || separator == ' ' && !isSecretFlag(name) {
		return at
	}
	end := valueEnd(r.text, at-len(name), start)
	value := r.text[start:end]
	isKey := isQuoting(r.text[at]) && isQuoting(r.text[start-1])
	isHeader := strings.Contains(name, "-") && len(value) >= leastHeaderValue && hasDigit(value) && !isPortAndPath(value)
	if mayBeSecret(value) && (separator != ':' || isKey || isHeader) {
		r.replace(start, end)
		return end
	}
	if len(value) > maxReread {
		return end
	}
	return start
}

// valueEnd goes past a password's punctuation where something else bounds it:
// its quotes, or the end of an argument that is only NAME=VALUE.
func valueEnd(text string, name, start int) int {
	if name == 0 && skip(text, start, func(c byte) bool { return c > ' ' }) == len(text) {
		return len(text)
	}
	quote := text[start-1]
	near := text[start:min(len(text), start+maxReread)]
	if length := strings.IndexByte(near, quote); (quote == '"' || quote == '\'') && length > 0 && isInValue(near[0]) {
		return start + len(strings.TrimSuffix(near[:length], `\`))
	}
	return skip(text, start, isInValue)
}

// isPortAndPath tells a host's name from a header's.
func isPortAndPath(value string) bool {
	port, _, _ := strings.Cut(value, "/")
	return len(port) <= len("65535") && !mayBePassword(port)
}

func (r *redactor) replaceLogin(at int) int {
	separator, start := separatorAt(r.text, at)
	if separator != ' ' && separator != '=' {
		return at
	}
	end := skip(r.text, start, isInWord)
	if password, found := passwordIn(r.text[start:end]); found {
		r.replacePassword(start+password, end)
		return end
	}
	if end-start > maxReread {
		return end
	}
	return start
}

func (r *redactor) replaceAuthorization(at int) int {
	separator, start := separatorAt(r.text, at)
	if separator != ':' && separator != '=' {
		return at
	}
	value := afterScheme(r.text, start)
	end := skip(r.text, value, isInValue)
	r.replaceValue(value, end)
	// The first word may be a scheme that we do not know.
	if value == start && end > start && skip(r.text, start, isName) == end && isCredentialAt(r.text, end) {
		value = end + 1
		end = skip(r.text, value, isInValue)
		r.replaceValue(value, end)
	}
	if isParameterAt(r.text, value) {
		return r.replaceParameters(end)
	}
	return end
}

// isParameterAt tells name=value from base64 with its padding.
func isParameterAt(text string, at int) bool {
	rest, ok := strings.CutPrefix(text[skip(text, at, isName):], "=")
	value := skip(rest, 0, isQuoting)
	return ok && value < len(rest) && isAlphanumeric(rest[value])
}

// replaceParameters goes on through a list such as a=1;2, b="3", c=4.
func (r *redactor) replaceParameters(end int) int {
	for {
		start := end
		switch rest := r.text[end:]; {
		case strings.HasPrefix(rest, ";x-amz-") || strings.HasPrefix(rest, ";host"):
			start++
		case r.text[end-1] == ',':
			start = skip(r.text, end, isBlank)
		case r.text[end-1] == '=' || strings.HasPrefix(strings.TrimLeft(rest, `\"`), ","):
			start = skip(r.text, end, isQuoting)
		}
		next := skip(r.text, start, isInValue)
		if next == start {
			return end
		}
		if r.text[start:next] != "," {
			r.replaceValue(start, next)
		}
		end = next
	}
}

// afterScheme skips a known scheme, and the blanks after it.
func afterScheme(text string, at int) int {
	end := skip(text, at, isName)
	next := skip(text, end, isBlank)
	if next > end && slices.ContainsFunc(schemes[:], func(scheme string) bool { return strings.EqualFold(scheme, text[at:end]) }) {
		return skip(text, next, isQuoting)
	}
	return at
}

// isCredentialAt reports whether one blank and a word follow that is no flag, path or URL.
func isCredentialAt(text string, at int) bool {
	if !strings.HasPrefix(text[at:], " ") {
		return false
	}
	word := text[at+1 : skip(text, at+1, isInValue)]
	return mayBeSecret(word) && !strings.Contains(word, "://")
}
