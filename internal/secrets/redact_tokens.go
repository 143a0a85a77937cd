package secrets

import "strings"

// tokenForm is how one issuer's tokens look.
type tokenForm struct {
	prefix string
	least  int  // characters after the prefix
	solid  bool // those are letters and digits, as the prefix also begins ordinary names
	dotted bool // it has parts with dots between them
}

var tokenForms = [...]tokenForm{
	// GitHub and GitLab.
	{prefix: "ghp_", least: 16}, {prefix: "gho_", least: 16}, {prefix: "ghu_", least: 16}, {prefix: "ghr_", least: 16},
	{prefix: "ghs_", least: 16}, {prefix: "github_pat_", least: 20},
	{prefix: "glpat-", least: 16}, {prefix: "gldt-", least: 16}, {prefix: "glrt-", least: 16}, {prefix: "glptt-", least: 16},
	// Model providers.
	{prefix: "sk-ant-", least: 16}, {prefix: "sk-proj-", least: 16}, {prefix: "sk-svcacct-", least: 16},
	{prefix: "sk-admin-", least: 16}, {prefix: "sk-or-", least: 32}, {prefix: "sk-", least: 20, solid: true},
	{prefix: "hf_", least: 30, solid: true}, {prefix: "gsk_", least: 30, solid: true}, {prefix: "xai-", least: 30, solid: true},
	// AWS, Google, DigitalOcean and Vault.
	{prefix: "AKIA", least: 16, solid: true}, {prefix: "ASIA", least: 16, solid: true},
	{prefix: "AIza", least: 30}, {prefix: "GOCSPX-", least: 20}, {prefix: "ya29.", least: 20, dotted: true},
	{prefix: "dop_v1_", least: 20}, {prefix: "hvs.", least: 24},
	// Package registries.
	{prefix: "npm_", least: 30, solid: true}, {prefix: "pypi-Ag", least: 20}, {prefix: "dckr_pat_", least: 20},
	// Slack, Stripe and SendGrid.
	{prefix: "xoxb-", least: 10}, {prefix: "xoxp-", least: 10}, {prefix: "xoxa-", least: 10}, {prefix: "xoxr-", least: 10},
	{prefix: "xoxs-", least: 10}, {prefix: "xapp-1-", least: 20},
	{prefix: "sk_live_", least: 16}, {prefix: "sk_test_", least: 16}, {prefix: "rk_live_", least: 16}, {prefix: "whsec_", least: 16},
	{prefix: "SG.", least: 60, dotted: true},
	// An age key, and a JSON Web Token.
	{prefix: "AGE-SECRET-KEY-", least: 20}, {prefix: "eyJ", least: 30, dotted: true},
}

// redactTokens keeps each token's prefix, which tells a reader what kind it was.
func redactTokens(text string) string {
	r := redactor{text: text}
	for at := 0; at < len(text); at++ {
		if at < r.done || !isAlphanumeric(text[at]) || !startsWord(text, at) {
			continue
		}
		for i := range tokenForms {
			form := &tokenForms[i]
			if form.prefix[0] == text[at] && form.begins(text[at:]) {
				start := at + len(form.prefix)
				r.replace(start, start+form.length(text[start:]))
				break
			}
		}
	}
	return r.String()
}

// startsWord also holds after an escape, as in \n or %20, and after a short flag.
func startsWord(text string, at int) bool {
	switch {
	case at == 0 || !isAlphanumeric(text[at-1]):
		return true
	case at >= 2 && (text[at-2] == '\\' || text[at-2] == '-'):
		return true
	}
	return at >= 3 && text[at-3] == '%'
}

// begins looks only at a token's least length, which keeps the search linear.
func (f *tokenForm) begins(text string) bool {
	rest, ok := strings.CutPrefix(text, f.prefix)
	if !ok || len(rest) < f.least {
		return false
	}
	if f.solid {
		return skip(rest[:f.least], 0, isAlphanumeric) == f.least
	}
	return f.length(rest[:f.least]) == f.least
}

func (f *tokenForm) length(rest string) int {
	if !f.dotted {
		return skip(rest, 0, isName)
	}
	return skip(rest, 0, isDottedName)
}

// redactPrivateKeys replaces the body of each PEM private key.
func redactPrivateKeys(text string) string {
	const label = "PRIVATE KEY-----"
	inBody := func(c byte) bool { return isAlphanumeric(c) || strings.IndexByte("+/=\\\r\n", c) >= 0 }
	r := redactor{text: text}
	for at := 0; ; {
		found := strings.Index(text[at:], label)
		if found < 0 {
			return r.String()
		}
		labelled := text[at : at+found]
		at += found + len(label)
		if strings.LastIndex(labelled, "-----BEGIN ") > strings.LastIndex(labelled, "-----END ") {
			r.replace(at, skip(text, at, inBody))
		}
	}
}
