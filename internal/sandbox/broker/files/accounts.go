package files

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const accountsFile = "/etc/passwd"

// ignoresHome reports whether a program takes its home directory from
// accountsFile and not from $HOME. It would go straight for the user's own keys
// and settings, and be refused.
func ignoresHome(binary string) bool {
	name := path.Base(binary)
	return slices.Contains([]string{"ssh", "ssh-add", "ssh-keygen", "scp", "sftp", "java", "javac"}, name)
}

// accounts returns a copy of accountsFile in which the tool's user has the
// sandbox's home. Other programs get the file itself, as they may compare it
// with what stat says.
func (c *Call) accounts(f *File) (int, error) {
	text, err := os.ReadFile(trap.OwnLink(f.FD))
	if err != nil {
		return -1, err
	}
	var home string
	for _, variable := range c.command.Env {
		if value, ok := strings.CutPrefix(variable, "HOME="); ok && !strings.ContainsAny(value, ":\n") {
			home = value
		}
	}
	var out strings.Builder
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
		if len(fields) == 7 && fields[2] == strconv.Itoa(c.sandbox.UID) {
			fields[5] = home
		}
		fmt.Fprintln(&out, strings.Join(fields, ":"))
	}
	// ssh refuses to run as a uid that has no account, as under run_as_user.
	fmt.Fprintf(&out, "sandbox:x:%d:%d::%s:/bin/sh\n", c.sandbox.UID, c.sandbox.GID, home)
	return c.standIn("passwd", []byte(out.String()))
}

// standIn returns a file in memory, to hand over in place of the one that was opened.
func (c *Call) standIn(name string, content []byte) (int, error) {
	fd, err := c.CloseAtEnd(unix.MemfdCreate(name, unix.MFD_CLOEXEC))
	if err == nil {
		err = unix.Fchmod(fd, 0o444) // see Memfd
	}
	if err == nil {
		_, err = unix.Pwrite(fd, content, 0)
	}
	return fd, err
}
