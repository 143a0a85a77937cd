package files

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// A preset hides files for their names. These are the broker's parts in keeping
// that from breaking work which touches no secret. See fsrules.ForHarmless.

// noteOwn lists a harmless file that the tool may be about to write, so that it
// stays harmless. A file that cannot be listed becomes hidden.
func (c *Call) noteOwn(d fsrules.Decision, fd int) {
	var stat unix.Stat_t
	if !d.Allowed || !d.NamedLikeSecret() || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	lease, err := c.LeaseAfterSweep(1)
	if err == nil {
		err = c.sandbox.Own.Note(fd, lease.Release)
	}
	if err != nil {
		c.command.Warn(fmt.Sprintf("%q could not be listed as the tool's own, so it is hidden: %v", d.Path(), err))
	}
}

// hasOtherName reports whether a file that gets a secret's name would keep
// another, by which the tool could read what the user saves there later.
func hasOtherName(arriving fsrules.Decision, f *File) bool {
	return arriving.NamedLikeSecret() && f.Is(unix.S_IFREG) && f.Stat.Nlink > 1
}

// envLoaders are the programs, without their versions, that load environment
// files. Most fail on one that exists and cannot be read. Those that copy or
// commit files are left out, as they would store an empty one.
const envLoaders = "node nodejs bun deno python pypy uv ruby php java dotnet perl beam.smp " +
	"make gmake just task mise docker docker-compose podman"

func (o *opening) loadsEnvironment(d fsrules.Decision, f *File) bool {
	if !d.NamedLikeSecret() || o.writes() || !f.Is(unix.S_IFREG) || !strings.HasPrefix(path.Base(d.Path()), ".env") {
		return false
	}
	name := strings.TrimRight(strings.TrimSuffix(path.Base(o.Binary()), ".exe"), "0123456789.")
	loads := slices.Contains(strings.Fields(envLoaders), name) || o.runsScript(name)
	return loads && f.Permits(unix.R_OK) == nil
}

// runsScript reports whether the caller is a shell that runs a file. One that
// runs a typed command should show the refusal to whoever typed it.
func (o *opening) runsScript(binary string) bool {
	if !slices.Contains([]string{"sh", "dash", "bash", "zsh"}, binary) {
		return false
	}
	line, _ := proc.Read(o.TID(), "cmdline")
	words := strings.Split(string(line), "\x00")
	return len(words) > 2 && !strings.HasPrefix(words[1], "-")
}

// refuseExisting refuses to open a file. A program that loads environment files
// gets an empty one, and the same record.
func (o *opening) refuseExisting(d fsrules.Decision, op fsrules.Op, f *File, access uint32) trap.Reply {
	if !o.loadsEnvironment(d, f) {
		return o.Deny(d, op, f, f.Permits(access))
	}
	o.ReportFile(op, d.Path(), d.Policies(), d.Reason()+" The program got an empty file in its place.")
	empty, err := o.CloseAtEnd(unix.MemfdCreate("hidden", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))
	if err == nil {
		_, err = unix.FcntlInt(uintptr(empty), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_WRITE|unix.F_SEAL_SEAL)
	}
	return o.hand(empty, err)
}
