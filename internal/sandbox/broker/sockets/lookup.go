package sockets

import (
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// resolverFor returns what answers one process's DNS queries, and records those that it refuses.
func (b *Sandbox) resolverFor(asker trap.Caller) func(query []byte) []byte {
	return func(query []byte) []byte {
		if v, refused := b.network.names.Refusal(query); refused {
			asker.Report(v)
		}
		return b.network.names.Answer(query)
	}
}
