package policies

// LiftableSyscalls returns the names that syscalls.allow may list.
func LiftableSyscalls() []string {
	return []string{"ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "kcmp"}
}
