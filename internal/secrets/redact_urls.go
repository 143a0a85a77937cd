package secrets

import "strings"

const (
	// maxPasswordWithSlash bounds the search past an authority's end, which keeps it linear.
	maxPasswordWithSlash = 256
	// leastTokenAsUser is the length from which a user's name is taken for a token.
	leastTokenAsUser = 20
)

// redactURLs replaces the password in each URL.
func redactURLs(text string) string {
	r := redactor{text: text}
	for at := 0; ; {
		found := strings.Index(text[at:], "://")
		if found < 0 {
			return r.String()
		}
		at += found + len("://")
		userinfo := userinfoOf(text[at:])
		user, password, _ := strings.Cut(userinfo, ":")
		if strings.HasPrefix(userinfo, Placeholder("")) && isReference(userinfo) {
			continue
		}
		if len(user) >= leastTokenAsUser && hasDigit(user) && skip(user, 0, isName) == len(user) {
			r.replace(at, at+len(user))
		}
		at += len(userinfo)
		r.replacePassword(at-len(password), at)
	}
}

// userinfoOf takes what follows "://", and returns what precedes the host's "@".
func userinfoOf(rest string) string {
	inAuthority := func(c byte) bool { return isInWord(c) && c != '/' && c != '?' && c != '#' }
	authority := rest[:skip(rest, 0, inAuthority)]
	end := strings.LastIndexByte(authority, '@')
	if _, port, _ := strings.Cut(authority, ":"); end < 0 && mayBePassword(port) && authority[0] != '[' {
		// People leave a password's "/", "?" and "#" unescaped.
		near := rest[:min(len(rest), maxPasswordWithSlash)]
		end = strings.IndexByte(near[:skip(near, 0, isInWord)], '@')
	}
	// A container image's tag and digest have the same shape.
	if end < 0 || strings.HasPrefix(rest[end:], "@sha256:") {
		return ""
	}
	return rest[:end]
}

func mayBePassword(afterColon string) bool {
	return skip(afterColon, 0, isDigit) < len(afterColon) && !isReference(afterColon)
}

// replacePassword leaves a shell's operators, so that a record of a script
// still shows where one command ends.
func (r *redactor) replacePassword(start, end int) {
	if isReference(r.text[start:end]) {
		return
	}
	for start < end {
		stop := skip(r.text[:end], start, func(c byte) bool { return !isOperator(c) })
		r.replace(start, stop)
		start = stop + 1
	}
}
