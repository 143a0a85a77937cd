package broker

// resolverFor returns what answers one process's DNS queries, and records those that it refuses.
func (b *Broker) resolverFor(asker caller) func(query []byte) []byte {
	return func(query []byte) []byte {
		if v, refused := b.net.names.Refusal(query); refused {
			asker.report(v)
		}
		return b.net.names.Answer(query)
	}
}
