package spawn

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// planner builds a plan, and keeps the memory that its steps point to.
type planner struct {
	*plan
	memory *arena
	// The plan's own lists, until they are complete and can move to the arena.
	before, after, orphaned, join, tool []namedStep
	err                                 error
	paths                               map[uint64]string // an errand's, by address
}

// namedStep is a step with what it does, for an error message. Names stay with
// the supervisor, as the forks cannot read its heap.
type namedStep struct {
	step
	what string
}

// planBytes is enough memory for a plan.
func planBytes(confinement Confinement, tool *Tool) int {
	const fixedSteps, pointerAndPadding = 200, 16
	size := (fixedSteps+len(confinement.CgroupFiles))*int(unsafe.Sizeof(step{})) + len(tool.Filter)
	for _, text := range slices.Concat(tool.Argv, tool.Env, confinement.OrphanArgv, []string{tool.Path, tool.Dir}) {
		size += len(text) + pointerAndPadding
	}
	if tool.Errand != nil {
		size += (MaxErrandDirs + 1) * (len(tool.Errand.Path) + pointerAndPadding + int(unsafe.Sizeof(step{})))
	}
	return size
}

// newPlanner puts the plan at the very start of memory.
func newPlanner(memory *arena, control, report int) *planner {
	return &planner{
		memory: memory,
		plan:   place(memory, plan{control: uintptr(control), report: uintptr(report)}),
		tool:   make([]namedStep, 0, 128),
	}
}

// complete moves the lists to the arena.
func (p *planner) complete() error {
	p.plan.before = p.placeSteps(p.before)
	p.plan.after = p.placeSteps(p.after)
	p.plan.orphaned = p.placeSteps(p.orphaned)
	p.plan.join = p.placeSteps(p.join)
	p.plan.tool = p.placeSteps(p.tool)
	return p.err
}

func (p *planner) placeSteps(named []namedStep) []step {
	steps := placeAll(p.memory, make([]step, len(named)))
	for i := range named {
		steps[i] = named[i].step
	}
	return steps
}

// stepNames is in the order by which the forks number their steps.
func (p *planner) stepNames() []string {
	var names []string
	for _, list := range [...][]namedStep{p.before, p.join, p.tool, p.after} {
		for _, s := range list {
			names = append(names, s.what)
		}
	}
	return names
}

// add appends to the steps of the guardian's first process.
func (p *planner) add(steps ...namedStep) { p.tool = append(p.tool, steps...) }

func do(what string, number uintptr, args ...uintptr) namedStep {
	s := namedStep{what: what}
	s.number = number
	copy(s.args[:], args)
	return s
}

func (s namedStep) ifPossible() namedStep {
	s.optional = true
	return s
}

func (s namedStep) into(result *int32) namedStep {
	s.result = result
	return s
}

func address[T any](p *planner, value T) uintptr {
	return uintptr(unsafe.Pointer(place(p.memory, value)))
}

func (p *planner) text(s string) uintptr {
	if strings.Contains(s, "\x00") {
		p.err = fmt.Errorf("an argument, variable or path holds a NUL byte: %w", unix.EINVAL)
	}
	return addressOf(placeAll(p.memory, []byte(s)))
}

func (p *planner) texts(list []string) uintptr {
	pointers := make([]uintptr, len(list))
	for i, s := range list {
		pointers[i] = p.text(s)
	}
	return addressOf(placeAll(p.memory, pointers))
}
