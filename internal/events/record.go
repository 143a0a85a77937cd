package events

import (
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/records"
)

// Record describes the verdict for the journal. It has no fix, as only advice
// may turn Lacks into one.
func (v Verdict) Record() records.Violation {
	kind, operation, target := describe(v.Attempt)
	return records.Violation{
		Decision: v.Decision, Kind: kind, Operation: operation, Target: target,
		Binary: v.By.Binary, PID: v.By.PID, Policies: v.Policies, Reason: v.Reason,
	}
}

func describe(attempt Attempt) (kind records.Kind, operation, target string) {
	switch a := attempt.(type) {
	case File:
		if a.Op == fsrules.Exec {
			return records.Exec, string(a.Op), a.Path
		}
		return records.File, string(a.Op), a.Path
	case Connect:
		return records.Network, "connect", a.Target
	case Listen:
		return records.Network, "listen", a.Address.String()
	case Lookup:
		return records.Network, "lookup", a.Name
	case Request:
		return records.HTTP, a.Method, a.Target
	case Syscall:
		return records.Syscall, a.Name, a.Detail
	case Outsider:
		return records.Process, a.Operation, a.Target
	case Limit:
		return records.Limit, a.Name, a.Target
	case Gated:
		return a.Kind, a.Operation, a.Target
	}
	return "", "", ""
}
