package policies

import (
	"strings"
	"testing"
)

func TestCredentialCommands(t *testing.T) {
	parse := func(keys string) (*Policy, error) {
		return Parse("f", []byte("version: 1\ncredentials: {T: {"+keys+"}}"))
	}
	p := must(parse(`from_command: [~/bin/get, "a b", 1], json_field: Key, lifetime: 50m`))
	again := must(Parse("f", must(p.YAML())))
	equal(t, "loaded back", again.Credentials[0].SameOrigin(&p.Credentials[0]), true)
	for keys, want := range map[string]string{
		"from_command: /bin/get hunter2":          "list of words",
		"from_command: [gh, auth, token]":         "absolute path",
		"from_command: []":                        "absolute path",
		"from_command: [/bin/get], from_env: T":   "needs either",
		"from_env: T, lifetime: 1h":               "only for from_command",
		"from_command: [/bin/get], lifetime: 1ms": "at least 1s",
	} {
		if _, err := parse(keys); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: want %q, got %v", keys, want, err)
		}
	}
}
