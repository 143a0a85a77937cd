package syscalls

// Variant selects one of the compiled filters. The zero value traps the most.
type Variant struct {
	// Scoped is set where Landlock keeps signals inside the sandbox.
	Scoped bool
	// SharedDomain is set where the tool's Landlock domain also holds processes
	// of ours, from which Landlock therefore keeps no signal.
	SharedDomain bool
	// SkipReads is set where the broker has nothing to add to a read-only open.
	SkipReads bool
}

// Variants lists one variant for each compiled filter.
func Variants() []Variant {
	return []Variant{
		{}, {SkipReads: true},
		{Scoped: true}, {Scoped: true, SkipReads: true},
		{Scoped: true, SharedDomain: true}, {Scoped: true, SharedDomain: true, SkipReads: true},
	}
}

// KernelJudgesSignals reports whether a signal that is left to the kernel can
// reach only the sandbox's members.
func (v Variant) KernelJudgesSignals() bool { return v.Scoped && !v.SharedDomain }

// Name is the variant's file name beneath filters/ARCH.
func (v Variant) Name() string {
	name := "unscoped"
	if v.Scoped {
		name = "scoped"
	}
	if v.Scoped && v.SharedDomain {
		name = "shared"
	}
	if v.SkipReads {
		name += "-skipreads"
	}
	return name + ".bpf"
}

func brokerSignals(v Variant) bool { return !v.KernelJudgesSignals() }
func unscoped(v Variant) bool      { return !v.Scoped }
func readsTrapped(v Variant) bool  { return !v.SkipReads }
func readsSkipped(v Variant) bool  { return v.SkipReads }
