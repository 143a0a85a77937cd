package fsrules

import (
	"fmt"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Rights are picked here rather than by go-landlock's BestEffort, which
// reports success when it enforces nothing.
const (
	readRights  = ll.AccessFSReadFile | ll.AccessFSReadDir
	writeRights = ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev
	fileRights  = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSExecute | ll.AccessFSTruncate | ll.AccessFSIoctlDev

	ioctlABI = 5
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
// connecting, or any use of UDP: the broker connects every socket and carries
// every datagram, so that is a second lock.
func handled(abi int) ll.RulesetAttr {
	attr := ll.RulesetAttr{HandledAccessFS: ll.AccessFSRefer - 1}
	for _, added := range [...]struct {
		abi             int
		fs, net, scoped uint64
	}{
		{abi: 2, fs: ll.AccessFSRefer},
		{abi: 3, fs: ll.AccessFSTruncate},
		{abi: 4, net: ll.AccessNetConnectTCP},
		{abi: ioctlABI, fs: ll.AccessFSIoctlDev},
		{abi: scopeABI, scoped: ll.ScopeSignal | ll.ScopeAbstractUnixSocket},
		{abi: 9, fs: ll.AccessFSResolveUnix},
		{abi: 10, net: ll.AccessNetBindUDP | ll.AccessNetConnectSendUDP},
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
		{ioctlABI, "ioctls work on devices granted read-only"},
		{scopeABI, "the supervisor judges signals"},
	} {
		if abi < added.abi {
			lacks = append(lacks, added.without)
		}
	}
	return lacks
}

func (r *Rules) ioctlGap() string {
	_, g := r.nearest("/dev")
	if r.host.ABI < ioctlABI && g.level == Readable {
		return fmt.Sprintf("%s: Landlock ABI %d cannot refuse ioctls on the devices that this grants for reading", g.source, r.host.ABI)
	}
	return ""
}

// CheckFilesystem refuses a workdir on a file system where grants do not work.
func CheckFilesystem(workdir string, fsType int64) error {
	if fsType == unix.V9FS_MAGIC {
		return fmt.Errorf("the workdir %q is on 9p, where Landlock grants do not hold; on WSL2, work in the Linux file system and not under /mnt", workdir)
	}
	return nil
}
