package policies

import (
	"path"
	"slices"
	"strings"
	"time"
)

// ShortestLifetime bounds how often a tool's requests can make a credential's command run.
const ShortestLifetime = time.Second

// SameOrigin reports whether two credentials get their values in the same way.
func (c *Credential) SameOrigin(other *Credential) bool {
	return c.FromEnv == other.FromEnv && c.FromFile.Text == other.FromFile.Text &&
		slices.Equal(c.FromCommand, other.FromCommand) && c.JSONField == other.JSONField && c.Lifetime == other.Lifetime
}

func (c *Credential) readCommand(s *section) {
	command := s.get("from_command").require()
	field := s.get("json_field").require()
	lifetime := s.get("lifetime")
	c.JSONField = field.text()
	c.Lifetime = quantity(lifetime, ParseDuration)
	if c.Lifetime > 0 && c.Lifetime < ShortestLifetime {
		lifetime.fail("lifetime must be at least 1s", "")
	}
	for _, v := range [...]value{field, lifetime} {
		if v.written() && !command.written() {
			v.fail(v.name+" is only for from_command", "a variable or a file is read once")
		}
	}
	if command.blank() {
		return
	}
	// Not quoted, as it could hold a secret.
	if !command.isList() {
		command.fail("from_command must be a list of words, as no shell reads it", "write [/usr/bin/gh, auth, token]")
		return
	}
	for _, word := range command.list() {
		c.FromCommand = append(c.FromCommand, word.scalar(maxTextBytes))
	}
	// It runs unconfined, so no PATH or workdir may choose it.
	if c.FromCommand == nil || !path.IsAbs(c.FromCommand[0]) && !strings.HasPrefix(c.FromCommand[0], "~/") {
		command.fail("from_command must start with a program's absolute path", "start it with / or ~/")
	}
}
