package broker

// resolverFor returns what answers one process's DNS queries, and records those that it refuses.
func (b *Broker) resolverFor(binary string, pid int) func(query []byte) []byte {
	return func(query []byte) []byte {
		if v, refused := b.net.names.Refusal(query); refused {
			v.Binary = binary
			v.PID = pid
			b.Report(v)
		}
		return b.net.names.Answer(query)
	}
}
