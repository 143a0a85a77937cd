package integration

import "testing"

func TestLookupsThatGetNoAnswerAreRecorded(t *testing.T) {
	t.Parallel()
	// The sandbox answers for port 53 of loopback, so the query reaches nobody else.
	const lookUp = `import socket, struct, sys
transport, name, kind = sys.argv[1:]
query = struct.pack(">6H", 1, 256, 1, 0, 0, 0) + b"".join(bytes([len(l)]) + l.encode() for l in name.split(".")) + struct.pack(">BHH", 0, int(kind), 1)
tcp = transport == "tcp"
s = socket.socket(type=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM)
s.connect(("127.0.0.1", 53))
s.send(struct.pack(">H", len(query)) * tcp + query)
print(s.recv(512)[2 * tcp + 7], "answers", end="")`
	eachUser(t, func(b *box) {
		python := b.need("python3")
		b.use(`network_policies: {a: {endpoints: [{host: a.test, port: 80}], binaries: [{path: "/**"}]}}`)
		ask := func(transport, name, kind string) *result {
			return b.run("--", python, "-ISBc", lookUp, transport, name, kind)
		}
		for _, c := range []struct{ transport, name, kind, word string }{
			{"udp", "_mongodb._tcp.a.test", "33", "SRV"}, {"udp", "b.test", "16", "TXT"}, {"tcp", "a.test", "15", "MX"},
		} {
			v := ask(c.transport, c.name, c.kind).prints("0 answers").blocked("network", "lookup", c.name)
			b.mentions(v.Reason, c.word+" records")
			b.mentions(v.Binary, "python")
		}
		ask("udp", "a.test", "1").clean().prints("1 answers")
		ask("udp", "_http._tcp.a.test", "33").clean().prints("0 answers")
	})
}
