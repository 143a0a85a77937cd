package policies

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// Ports is a set of ports, in ascending order. A range in a file is held as all
// its ports, so that no reader of the set can overlook one.
type Ports []uint16

// PortRange is the ports from First to Last, both included.
type PortRange struct{ First, Last uint16 }

// String spells the range as a policy does.
func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

func (r PortRange) size() int { return int(r.Last) - int(r.First) + 1 }

// Has reports whether the port is in the set.
func (p Ports) Has(port uint16) bool {
	_, found := slices.BinarySearch(p, port)
	return found
}

// Ranges returns the set as a person would write it: three or more ports in a
// row are one range, and every other port stands alone.
func (p Ports) Ranges() []PortRange {
	const shortestRange = 3
	var ranges []PortRange
	for len(p) > 0 {
		length := 1
		for length < len(p) && p[length] == p[length-1]+1 {
			length++
		}
		if length < shortestRange {
			length = 1
		}
		ranges = append(ranges, PortRange{p[0], p[length-1]})
		p = p[length:]
	}
	return ranges
}

// MarshalJSON writes a single port as a number, and a range as a string.
func (p Ports) MarshalJSON() ([]byte, error) {
	items := []json.RawMessage{}
	for _, r := range p.Ranges() {
		text := r.String()
		if r.First != r.Last {
			text = strconv.Quote(text)
		}
		items = append(items, json.RawMessage(text))
	}
	return json.Marshal(items)
}

// MarshalYAML writes the same list as MarshalJSON.
func (p Ports) MarshalYAML() (any, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, r := range p.Ranges() {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: r.String()})
	}
	return list, nil
}

// portsIn returns the set of the ports in the ranges, which may overlap.
func portsIn(ranges ...PortRange) Ports {
	slices.SortFunc(ranges, func(a, b PortRange) int { return int(a.First) - int(b.First) })
	var ports Ports
	next := 0
	for _, r := range ranges {
		ports = slices.Grow(ports, r.size())
		for next = max(next, int(r.First)); next <= int(r.Last); next++ {
			ports = append(ports, uint16(next))
		}
	}
	return ports
}

func (p Ports) union(more Ports) Ports { return portsIn(append(p.Ranges(), more.Ranges()...)...) }

// sharePort reports whether two sets have a port in common.
func sharePort(a, b Ports) bool {
	for len(a) > 0 && len(b) > 0 {
		at, found := slices.BinarySearch(a, b[0])
		if found {
			return true
		}
		a, b = b, a[at:]
	}
	return false
}

// parsePortRange reads "443" or "8000-8100".
func parsePortRange(text string) (r PortRange, ok bool) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	r = PortRange{parsePort(first), parsePort(last)}
	return r, r.First != 0 && r.First <= r.Last
}

// parsePort returns 0 for what is no port. Some readers take a leading zero for octal.
func parsePort(text string) uint16 {
	text = strings.Trim(text, " ")
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || text[0] == '0' {
		return 0
	}
	return uint16(n)
}

// readPortRange reads a port or a range. It returns the zero range after an error.
func readPortRange(v value) PortRange {
	if !strings.ContainsAny(strings.TrimPrefix(v.node.Value, "-"), "-:.–") || v.node.Tag == "!!float" {
		port := uint16(v.number(1, math.MaxUint16))
		return PortRange{port, port}
	}
	r, ok := parsePortRange(v.node.Value)
	if !ok {
		v.failType("a port or a range of ports from 1 to 65535", "write a range as 8000-8100, with the lower port first")
		return PortRange{}
	}
	return v.withinPortBudget(r)
}

// withinPortBudget bounds the memory that a small file can take with its ranges.
func (v value) withinPortBudget(r PortRange) PortRange {
	v.d.rangedPorts += r.size()
	if v.d.rangedPorts > maxRangedPorts {
		v.fail(fmt.Sprintf("the file's ranges hold more than %d ports in all", maxRangedPorts), "use wildcard hosts, or narrower ranges")
		return PortRange{}
	}
	return r
}

func readPortList(v value) Ports { return portsIn(collect(v, readPortRange)...) }

func readPorts(one, many value) Ports {
	var ports Ports
	if one.given() {
		ports = portsIn(readPortRange(one))
	}
	list := readPortList(many)
	if len(list) == 0 {
		return ports
	}
	if slices.ContainsFunc(ports, func(port uint16) bool { return !list.Has(port) }) {
		one.advise("port has no effect beside ports", "move it into ports")
	}
	return list
}
