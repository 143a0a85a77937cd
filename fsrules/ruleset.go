package fsrules

import (
	"errors"
	"fmt"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Stream is an open file that the tool inherits, and may open again with the
// same access, as through /dev/stdout.
type Stream struct {
	FD          int
	Read, Write bool
}

func (s Stream) rights() uint64 {
	var rights uint64
	if s.Read {
		rights |= ll.AccessFSReadFile
	}
	if s.Write {
		rights |= writeRights
	}
	return rights
}

// ruleset is a Landlock ruleset that is being built.
type ruleset struct {
	fd      int
	handled uint64
}

func newRuleset(attr ll.RulesetAttr) (ruleset, error) {
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	return ruleset{fd: fd, handled: attr.HandledAccessFS}, err
}

// Ruleset builds the Landlock ruleset and returns its descriptor. tmpFiles are
// descriptors of the workdir's entries in /tmp, and of spares for new ones. It
// must be called before the rules are shared between goroutines.
func (r *Rules) Ruleset(streams []Stream, tmpFiles []int) (int, error) {
	set, err := newRuleset(handled(r.host.ABI))
	if err != nil {
		return -1, fmt.Errorf("create the Landlock ruleset: %w", err)
	}
	if err := r.fill(set, streams, tmpFiles); err != nil {
		unix.Close(set.fd)
		return -1, err
	}
	return set.fd, nil
}

func (r *Rules) fill(set ruleset, streams []Stream, tmpFiles []int) error {
	r.ruleInodes = make(map[string]inode, len(r.kernel))
	for p, rights := range r.kernel {
		id, err := set.grantPath(p, rights)
		if err != nil {
			return fmt.Errorf("grant %q: %w", p, err)
		}
		r.ruleInodes[p] = id
	}
	for _, fd := range tmpFiles {
		if _, err := set.grantFile(fd, r.tmpRights()); err != nil {
			return fmt.Errorf("grant an entry of the temporary directory: %w", err)
		}
	}
	r.noteHiddenStreams(streams)
	for _, s := range streams {
		_ = set.add(s.FD, s.rights()) // pipes and sockets take no rule and need none
	}
	return nil
}

func (set ruleset) grantPath(p string, rights uint64) (inode, error) {
	// The path held no link when it was judged; one now would redirect the grant.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, p, &how)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		return inode{}, nil
	}
	if err != nil {
		return inode{}, err
	}
	defer unix.Close(fd)
	return set.grantFile(fd, rights)
}

func (set ruleset) grantFile(fd int, rights uint64) (inode, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return inode{}, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	return inode{stat.Dev, stat.Ino}, set.add(fd, rights)
}

func (set ruleset) add(fd int, rights uint64) error {
	rule := ll.PathBeneathAttr{ParentFd: fd, AllowedAccess: rights & set.handled}
	return ll.LandlockAddPathBeneathRule(set.fd, &rule, 0)
}

// KeepSocketsBeneath lets the calling thread bind sockets only beneath a
// directory, for good. The thread must be locked and never reused.
func KeepSocketsBeneath(dir int) error {
	set, err := newRuleset(ll.RulesetAttr{HandledAccessFS: ll.AccessFSMakeSock})
	if err != nil {
		return err
	}
	defer unix.Close(set.fd)
	if err := set.add(dir, ll.AccessFSMakeSock); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	return ll.LandlockRestrictSelf(set.fd, 0)
}
