package fsrules

import (
	"errors"
	"fmt"
	"os"
	"path"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Rights are picked here rather than by go-landlock's BestEffort, which
// reports success when it enforces nothing.
const (
	readRights  = ll.AccessFSReadFile | ll.AccessFSReadDir
	writeRights = ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev
	fileRights  = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSExecute | ll.AccessFSTruncate | ll.AccessFSIoctlDev

	scopeABI = 6
)

// ABI returns the Landlock ABI that this kernel can be relied on for.
func ABI() (int, error) {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0, fmt.Errorf("this kernel offers no Landlock (%w); sandboxd needs Linux 5.14 or later, with landlock in the lsm= boot parameter", err)
	}
	// Some vendor kernels report an ABI whose scopes they then reject.
	if abi >= scopeABI {
		fd, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{Scoped: ll.ScopeSignal}, 0)
		if err != nil {
			return scopeABI - 1, nil
		}
		unix.Close(fd)
	}
	return abi, nil
}

// ScopesSignals reports whether Landlock keeps signals inside the sandbox.
func (r *Rules) ScopesSignals() bool { return r.host.ABI >= scopeABI }

// KernelTruncates reports whether Landlock judges truncation.
func (r *Rules) KernelTruncates() bool {
	return handled(r.host.ABI).HandledAccessFS&ll.AccessFSTruncate != 0
}

// handled is what the ruleset denies unless a rule grants it. No rule grants
// connecting: the broker connects every socket, so that is a second lock.
func handled(abi int) ll.RulesetAttr {
	attr := ll.RulesetAttr{HandledAccessFS: ll.AccessFSRefer - 1}
	for _, added := range [...]struct {
		abi             int
		fs, net, scoped uint64
	}{
		{abi: 2, fs: ll.AccessFSRefer},
		{abi: 3, fs: ll.AccessFSTruncate},
		{abi: 4, net: ll.AccessNetConnectTCP},
		{abi: 5, fs: ll.AccessFSIoctlDev},
		{abi: scopeABI, scoped: ll.ScopeSignal | ll.ScopeAbstractUnixSocket},
		{abi: 9, fs: ll.AccessFSResolveUnix},
	} {
		if abi >= added.abi {
			attr.HandledAccessFS |= added.fs
			attr.HandledAccessNet |= added.net
			attr.Scoped |= added.scoped
		}
	}
	return attr
}

// Lacks says what an ABI leaves to the supervisor, or undone.
func Lacks(abi int) (lacks []string) {
	for _, added := range [...]struct {
		abi     int
		without string
	}{
		{3, "the supervisor judges truncation"},
		{5, "ioctls work on devices granted read-only"},
		{scopeABI, "the supervisor judges signals"},
	} {
		if abi < added.abi {
			lacks = append(lacks, added.without)
		}
	}
	return lacks
}

func (r *Rules) ioctlGap() string {
	if _, g := r.nearest("/dev"); r.host.ABI < 5 && g.level == Readable {
		return fmt.Sprintf("%s: Landlock ABI %d cannot refuse ioctls on the devices that this grants for reading", g.source, r.host.ABI)
	}
	return ""
}

// KernelReads reports whether the broker has no read to add or take away,
// /dev/shm apart.
func (r *Rules) KernelReads() bool {
	for p, g := range r.grants {
		if g.level != None && (r.kernelRights(p) == 0 || typeAt(p) == 0 && g.level == Writable) {
			return false
		}
	}
	return !r.hidesFiles && !r.LimitsExec() && r.kernelRights("/proc")&readRights == readRights
}

func (r *Rules) planKernel() {
	r.kernel = make(map[string]uint64, usualGrants)
	for p, g := range r.grants {
		// A rule inside /proc lapses when the kernel evicts the entry from its cache.
		if g.level < Readable || paths.Within(parent(p), "/proc") {
			continue
		}
		// Landlock has no rule that takes rights away, so it gets only own entries.
		if g.ownEntriesOnly {
			continue
		}
		rights := uint64(readRights)
		if !r.programs.restricted {
			rights |= ll.AccessFSExecute
		}
		// Any directory could come to hold a protected file, so the broker makes
		// every change in one. On its one thread, no rename can race a check.
		if g.level == Writable && !g.dir && r.excepted(p, readOnly) == nil {
			rights |= writeRights
		}
		r.grantAround(p, rights)
	}
	if r.programs.restricted {
		for _, p := range r.programs.executable() {
			r.kernel[p] |= ll.AccessFSExecute
		}
	}
}

// grantAround grants a tree. If our state is in it, it grants what lies beside
// the way there instead, and the broker supplies the directories on the way.
func (r *Rules) grantAround(p string, rights uint64) {
	if r.host.State == "" || !paths.Within(r.host.State, p) {
		r.kernel[p] |= rights
		return
	}
	entries, _ := os.ReadDir(p) // unreadable: grant nothing in it
	for _, entry := range entries {
		if child := path.Join(p, entry.Name()); child != r.host.State && entry.Type()&os.ModeSymlink == 0 {
			r.grantAround(child, rights)
		}
	}
}

func (r *Rules) kernelRights(p string) (rights uint64) {
	for at := p; at != ""; at = parent(at) {
		if granted := r.kernel[at]; granted != 0 && r.ruleHolds(at) {
			rights |= granted
		}
	}
	return rights
}

type inode struct{ dev, ino uint64 }

// ruleHolds reports whether p is still the file that its rule was made for. A
// rule is tied to an inode, so it is lost when someone replaces the file.
func (r *Rules) ruleHolds(p string) bool {
	// Nobody replaces /usr, and most opens are spared the look.
	if r.ruleInodes == nil || parent(p) == "/" && r.grants[p].level != Writable {
		return true
	}
	var stat unix.Stat_t
	if err := unix.Lstat(p, &stat); err != nil {
		return true // then no call gets that far
	}
	return r.ruleInodes[p] == inode{stat.Dev, stat.Ino}
}

// Aliased reports whether the kernel would allow what d denies. Landlock goes by
// inode, so a bind mount or hard link can reach a grant under another name.
func (r *Rules) Aliased(d Decision) bool {
	if d.cause != notGranted || d.op != Read {
		return false
	}
	above := map[inode]bool{}
	var stat unix.Stat_t
	for at := d.path; at != ""; at = parent(at) {
		if unix.Lstat(at, &stat) == nil {
			above[inode{stat.Dev, stat.Ino}] = true
		}
	}
	for p, rights := range r.kernel {
		if rights&readRights != 0 && !paths.Within(d.path, p) && unix.Lstat(p, &stat) == nil && above[inode{stat.Dev, stat.Ino}] {
			return true
		}
	}
	return false
}

// Stream is an open file that the tool inherits, and may open again with the
// same access, as through /dev/stdout.
type Stream struct {
	FD          int
	Read, Write bool
}

// Ruleset builds the Landlock ruleset and returns its descriptor. tmpFiles are
// descriptors of the workdir's entries in /tmp, and of spares for new ones. It
// must be called before the rules are shared between goroutines.
func (r *Rules) Ruleset(streams []Stream, tmpFiles []int) (int, error) {
	attr := handled(r.host.ABI)
	ruleset, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return -1, fmt.Errorf("create the Landlock ruleset: %w", err)
	}
	add := func(fd int, rights uint64) error {
		return ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{ParentFd: fd, AllowedAccess: rights & attr.HandledAccessFS}, 0)
	}
	r.ruleInodes = make(map[string]inode, len(r.kernel))
	for p, rights := range r.kernel {
		r.ruleInodes[p], err = addPath(p, rights, add)
		if err != nil {
			unix.Close(ruleset)
			return -1, fmt.Errorf("grant %q: %w", p, err)
		}
	}
	for _, fd := range tmpFiles {
		if _, err := addFile(fd, r.tmpRights(), add); err != nil {
			unix.Close(ruleset)
			return -1, fmt.Errorf("grant an entry of the temporary directory: %w", err)
		}
	}
	for _, s := range streams {
		var rights uint64
		if s.Read {
			rights |= ll.AccessFSReadFile
		}
		if s.Write {
			rights |= fileRights &^ (ll.AccessFSReadFile | ll.AccessFSExecute)
		}
		_ = add(s.FD, rights) // pipes and sockets take no rule and need none
	}
	return ruleset, nil
}

func addPath(p string, rights uint64, add func(int, uint64) error) (inode, error) {
	// The path held no link when it was judged; one now would redirect the grant.
	fd, err := unix.Openat2(unix.AT_FDCWD, p, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		return inode{}, nil
	}
	if err != nil {
		return inode{}, err
	}
	defer unix.Close(fd)
	return addFile(fd, rights, add)
}

func addFile(fd int, rights uint64, add func(int, uint64) error) (inode, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return inode{}, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	return inode{stat.Dev, stat.Ino}, add(fd, rights)
}

// KeepSocketsBeneath lets the calling thread bind sockets only beneath a
// directory, for good. The thread must be locked and never reused.
func KeepSocketsBeneath(dir int) error {
	ruleset, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: ll.AccessFSMakeSock}, 0)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return errors.Join(ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{ParentFd: dir, AllowedAccess: ll.AccessFSMakeSock}, 0),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ll.LandlockRestrictSelf(ruleset, 0))
}

// CheckFilesystem refuses a workdir on a file system where grants do not work.
func CheckFilesystem(workdir string, fsType int64) error {
	if fsType == unix.V9FS_MAGIC {
		return fmt.Errorf("the workdir %q is on 9p, where Landlock grants do not hold; on WSL2, work in the Linux file system and not under /mnt", workdir)
	}
	return nil
}
