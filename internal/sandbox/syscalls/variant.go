package syscalls

// Variant selects one of the compiled filters. The zero value traps the most.
type Variant struct {
	// Scoped is set where Landlock keeps signals inside the sandbox.
	Scoped bool
	// SkipReads is set where the broker has nothing to add to a read-only open.
	SkipReads bool
}

// Name is the variant's file name beneath filters/ARCH.
func (v Variant) Name() string {
	name := "unscoped"
	if v.Scoped {
		name = "scoped"
	}
	if v.SkipReads {
		name += "-skipreads"
	}
	return name + ".bpf"
}

func unscoped(v Variant) bool     { return !v.Scoped }
func readsTrapped(v Variant) bool { return !v.SkipReads }
func readsSkipped(v Variant) bool { return v.SkipReads }
