package policydiff

import (
	"maps"
	"math"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// portCuts are the ports, in order, at which either of two policies may begin
// to act differently. Between two of them one port speaks for all.
type portCuts []int

func cutsOf(sides ...*side) portCuts {
	cuts := map[int]bool{math.MaxUint16 + 1: true}
	add := func(ports policies.Ports) {
		for _, r := range ports.Ranges() {
			cuts[int(r.First)] = true
			cuts[int(r.Last)+1] = true
		}
	}
	add(glob.ControlPorts())
	for _, s := range sides {
		for _, e := range s.endpoints {
			add(e.Ports)
		}
		for _, c := range s.Credentials {
			for _, e := range c.Endpoints {
				add(e.Ports)
			}
		}
	}
	return slices.Sorted(maps.Keys(cuts))
}

// split returns one side's ports as ranges that no cut runs through.
func (cuts portCuts) split(ports policies.Ports) (pieces []policies.PortRange) {
	for _, r := range ports.Ranges() {
		at, _ := slices.BinarySearch(cuts, int(r.First))
		for ; cuts[at] <= int(r.Last); at++ {
			pieces = append(pieces, policies.PortRange{First: uint16(cuts[at]), Last: uint16(cuts[at+1] - 1)})
		}
	}
	return pieces
}
