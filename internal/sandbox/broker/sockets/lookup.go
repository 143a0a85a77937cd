package sockets

import (
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// resolverFor returns what answers one process's DNS queries, and records those that it refuses.
func (sb *Sandbox) resolverFor(asker trap.Caller) func(query []byte) []byte {
	return func(query []byte) []byte {
		if v, refused := sb.network.names.Refusal(query); refused {
			asker.Report(v)
		}
		return sb.network.names.Answer(query)
	}
}
