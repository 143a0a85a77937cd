package gitconfig

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

func (c *copier) noteSigning(e entry) {
	if hasWord("commit.gpgsign tag.gpgsign tag.forcesignannotated push.gpgsign", e.key) && (e.bare || isTrue(e.value)) {
		c.signs = true
	}
	if (e.key == "gpg.program" || e.key == "gpg.openpgp.program") && !holdsSecret(e.value) {
		c.gpgProgram = c.inUserHome(e.value)
	}
}

// keyring has git's gpg look for the key where the caller keeps it. The policy
// then decides, and a refusal is recorded. In the tool's empty home, gpg would
// only report that there is no such key.
func (c *copier) keyring() []entry {
	if !c.signs {
		return nil
	}
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	keys := cmp.Or(os.Getenv("GNUPGHOME"), c.UserHome+"/.gnupg")
	script := fmt.Sprintf("#!/bin/sh\n[ -n \"$GNUPGHOME\" ] || export GNUPGHOME=%s\nexec %s \"$@\"\n", quote(keys), quote(c.gpgProgram))
	path := c.ToolHome + "/.gitconfig-gpg"
	c.Files = append(c.Files, File{Path: path, Text: []byte(script), Executable: true})
	return []entry{{key: "gpg.program", value: path}}
}
