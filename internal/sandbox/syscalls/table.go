package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Requests that x/sys/unix does not name. They are equal on amd64 and arm64.
const (
	fsSetXattr    = 0x401c5820 // FS_IOC_FSSETXATTR
	fsSetVersion  = 0x40087602 // FS_IOC_SETVERSION
	ext4SetGen    = 0x40086604 // EXT4_IOC_SETVERSION
	ext4Migrate   = 0x6609     // EXT4_IOC_MIGRATE
	fatSetAttr    = 0x40047211 // FAT_IOCTL_SET_ATTRIBUTES
	btrfsSnap     = 0x50009401 // BTRFS_IOC_SNAP_CREATE
	btrfsSubvol   = 0x5000940e // BTRFS_IOC_SUBVOL_CREATE
	btrfsDestroy  = 0x5000940f // BTRFS_IOC_SNAP_DESTROY
	btrfsSnap2    = 0x50009417 // BTRFS_IOC_SNAP_CREATE_V2
	btrfsSubvol2  = 0x50009418 // BTRFS_IOC_SUBVOL_CREATE_V2
	btrfsSetFlags = 0x4008941a // BTRFS_IOC_SUBVOL_SETFLAGS
	btrfsReceived = 0xc0c89425 // BTRFS_IOC_SET_RECEIVED_SUBVOL
	btrfsDestroy2 = 0x5000943f // BTRFS_IOC_SNAP_DESTROY_V2
	btrfsRecv32   = 0xc0c09425 // BTRFS_IOC_SET_RECEIVED_SUBVOL_32
	fileAsync     = 0x5452     // FIOASYNC
	fileSetOwner  = 0x8901     // FIOSETOWN
	tmpfileBit    = 0x400000   // __O_TMPFILE
)

// HandOver is the flags of the one sendmsg that is not trapped: the one that
// gives the supervisor its listener. A tool that copies them gains nothing, as
// no socket in the sandbox heeds a destination that is given with its data.
const HandOver = unix.MSG_NOSIGNAL | unix.MSG_DONTROUTE

// Table returns the rules of one filter variant. A call that no rule matches
// is allowed, up to Newest.
func Table(v Variant) []Rule {
	return slices.DeleteFunc(slices.Concat(refused(), answered(), trapped()), func(r Rule) bool {
		return r.Only != nil && !r.Only(v)
	})
}

func refused() []Rule {
	const ownerInMemory = "the process to signal is named in memory, and this kernel cannot keep signals inside the sandbox"
	return slices.Concat(
		refuse("ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp",
			"one process could borrow the network grants of another").liftable(),
		refuse("mount umount2 pivot_root chroot fchroot fsopen fsconfig fsmount fspick move_mount open_tree open_tree_attr mount_setattr",
			"changing mounts or the root would change what the policy's paths mean"),
		refuse("setns", "another namespace has other files and another network"),
		refuse("unshare clone", "a new namespace would give the tool capabilities").forEach(0, has,
			unix.CLONE_NEWUSER, unix.CLONE_NEWNS, unix.CLONE_NEWNET, unix.CLONE_NEWPID,
			unix.CLONE_NEWIPC, unix.CLONE_NEWUTS, unix.CLONE_NEWCGROUP),
		refuse("unshare", "a new namespace would give the tool capabilities").when(has(0, unix.CLONE_NEWTIME)),
		refuse("clone", "a process must not choose its parent, whose network grants it inherits").when(has(0, unix.CLONE_PARENT)),
		refuse("open_by_handle_at", "a file handle opens a file without a path"),
		refuse("fanotify_init fanotify_mark", "it would report on files that the policy does not grant"),
		refuse("seccomp", "a second listener could approve the calls that sandboxd traps").
			when(is(0, unix.SECCOMP_SET_MODE_FILTER), has(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
		refuse("bpf perf_event_open userfaultfd modify_ldt", "it is a common step in kernel exploits"),
		refuse("lsm_set_self_attr", "another security profile could allow more than the one that the tool started under"),
		refuse("add_key request_key keyctl", "keyrings are shared with the user's other processes"),
		refuse("mq_open mq_unlink", "POSIX message queues are shared with the user's other processes"),
		refuse("init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct "+
			"settimeofday clock_settime sethostname setdomainname syslog quotactl quotactl_fd iopl ioperm vhangup",
			"it acts on the whole machine"),
		refuse("ioctl", "it would type into or take over the user's terminal").forEach(1, is,
			unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS, unix.TIOCSETD, unix.TIOCVHANGUP),
		refuse("ioctl", "it changes a file system in ways that Landlock does not see").forEach(1, is,
			fsSetVersion, ext4SetGen, ext4Migrate, fatSetAttr, unix.FS_IOC_ENABLE_VERITY,
			unix.FS_IOC_SET_ENCRYPTION_POLICY, unix.FS_IOC_ADD_ENCRYPTION_KEY, unix.FS_IOC_REMOVE_ENCRYPTION_KEY,
			btrfsSnap, btrfsSnap2, btrfsSubvol, btrfsSubvol2, btrfsDestroy, btrfsDestroy2, btrfsSetFlags, btrfsReceived, btrfsRecv32),
		refuse("ioctl", ownerInMemory).forEach(1, is, fileSetOwner, unix.SIOCSPGRP).only(brokerSignals),
		refuse("fcntl", ownerInMemory).when(is(1, unix.F_SETOWN_EX)).only(brokerSignals),
		refuse("sendto sendmmsg", fastOpen).when(has(3, unix.MSG_FASTOPEN)).failing(unix.EOPNOTSUPP),
		refuse("sendmsg", fastOpen).when(has(2, unix.MSG_FASTOPEN)).failing(unix.EOPNOTSUPP),
		refuse("setsockopt", sendsPackets).when(is(1, unix.SOL_IP)).forEach(2, is,
			unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP),
		refuse("setsockopt", sendsPackets).when(is(1, unix.SOL_IPV6)).forEach(2, is,
			unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS, unix.IPV6_JOIN_GROUP, unix.IPV6_JOIN_ANYCAST,
			unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP),
	)
}

const (
	fastOpen     = "TCP Fast Open connects without the connect call that the egress rules judge"
	sendsPackets = "source routes and multicast groups send packets past the egress rules"
)

func answered() []Rule {
	return slices.Concat(
		answer("io_uring_setup io_uring_enter io_uring_register", "ring operations never pass through seccomp"),
		answer("clone3", "its flags are in memory, where they can change after a check; callers fall back to the older call"),
		answer("setsockopt", "TCP Fast Open would put off a connection until after its check").
			when(is(1, unix.SOL_TCP), is(2, unix.TCP_FASTOPEN_CONNECT)).failing(unix.EOPNOTSUPP),
		answer("listns", "it lists the namespaces of processes outside the sandbox"),
		answer("uselib lookup_dcookie nfsservctl _sysctl", "it is obsolete"),
		answer("prctl", "the broker must be able to read the caller's arguments, so this reports success and does nothing").
			when(is(0, unix.PR_SET_DUMPABLE), is(1, 0)).failing(0),
	)
}

// noFollow is O_NOFOLLOW, which differs between architectures. It stands here
// as a bit that no open flag uses; ForArch puts the real one in.
const noFollow = 1 << 40

// ForArch returns the condition as it must be compiled for a GOARCH.
func (c Condition) ForArch(goarch string) Condition {
	if !c.Differs && c.Mask&noFollow != 0 {
		bit := uint64(0x20000)
		if goarch == "arm64" {
			bit = 0x8000
		}
		c.Mask = c.Mask&^noFollow | bit
		c.Value = c.Value&^noFollow | bit
	}
	return c
}

// Never trap close, fork, clone, read, write or wait: a signal can fail a
// queued call with EINTR, and programs do not expect that of these.
func trapped() []Rule {
	return slices.Concat(fileCalls(), metadataCalls(), socketCalls(), datagramCalls(), processCalls(), identityCalls(), ipcCalls())
}
