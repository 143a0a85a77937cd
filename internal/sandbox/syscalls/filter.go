package syscalls

// Filter returns the compiled BPF program of a variant.
func Filter(v Variant) ([]byte, error) {
	return filters.ReadFile(filterDir + "/" + v.Name())
}

// Name returns the name of a system call in the table, or "".
func Name(arch uint32, number int32) string {
	if arch != auditArch || number < 0 || int(number) >= len(names) {
		return ""
	}
	return names[number]
}
