package gateway

import (
	"bytes"
	"io"
	"testing"

	"github.com/gobwas/ws"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

const framesPolicy = `version: 1
network_policies: {a: {binaries: [{path: /kit/client}], endpoints: [{host: a.test, port: 1, protocol: websocket, enforcement: enforce, `

func framesDecision(f *testing.F, keys string) netrules.Decision {
	p, err := policies.Parse("p.yaml", []byte(framesPolicy+keys+"}]}}"))
	if err != nil {
		f.Fatal(err)
	}
	rules, err := netrules.Compile(p, "/w", "/h")
	if err != nil {
		f.Fatal(err)
	}
	host, _ := netrules.ParseHost("a.test")
	return rules.Decide(netrules.Connection{Binary: "/kit/client", Host: host, Port: 1})
}

// relayFrames returns what the server gets of the tool's bytes, and how many refusals are recorded.
func relayFrames(d netrules.Decision, sent []byte) (got []byte, refusals int) {
	x := &exchange{request: netrules.Request{Method: "GET", Target: "/", Upgrade: true},
		Session: new(Gateway).Open(Link{Decision: d, Events: func(events.Event) { refusals++ }})}
	x.verdict = d.DecideRequest(x.request)
	var server bytes.Buffer
	tool := struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(sent), io.Discard}
	(&frames{exchange: x, tool: tool, server: &server}).toServer()
	return server.Bytes(), refusals
}

// readMessages returns the finished messages in a stream, each after its opcode.
func readMessages(stream []byte) (messages []byte, hasText bool) {
	var open []byte
	for from := bytes.NewBuffer(stream); ; {
		header, err := ws.ReadHeader(from)
		hasText = hasText || err == nil && header.OpCode == ws.OpText
		if err != nil || header.Length > int64(from.Len()) {
			return messages, hasText
		}
		payload := bytes.Clone(from.Next(int(header.Length)))
		if ws.Cipher(payload, header.Mask, 0); header.OpCode.IsControl() {
			continue
		}
		if header.OpCode != ws.OpContinuation {
			open = []byte{byte(header.OpCode)}
		}
		if open = append(open, payload...); header.Fin {
			messages, open = append(messages, open...), nil
		}
	}
}

func FuzzFramesArriveUnchangedOrAreRefused(f *testing.F) {
	frame := func(kind ws.OpCode, last bool, payload string) string {
		return string(ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(kind, last, []byte(payload)), [4]byte{1, 2, 3, 4})))
	}
	f.Add([]byte(frame(ws.OpBinary, true, "a") + frame(ws.OpText, true, "b") + frame(ws.OpClose, true, "")))
	f.Add([]byte(frame(ws.OpText, false, "a") + frame(ws.OpPing, true, "p") + frame(ws.OpContinuation, true, "b")))
	f.Add([]byte(frame(ws.OpBinary, false, "a") + frame(ws.OpText, true, "b")))
	f.Add([]byte(frame(ws.OpText, true, "openshell:resolve:env:KEY")))
	f.Add([]byte("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask"))
	f.Add([]byte("\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask"))
	f.Add([]byte("\xc1\x01a"))
	noText := framesDecision(f, "access: read-only")
	decisions := []netrules.Decision{noText, framesDecision(f, "access: full"), framesDecision(f, "access: full, websocket_credential_rewrite: true")}
	f.Fuzz(func(t *testing.T, sent []byte) {
		want, _ := readMessages(sent)
		for _, d := range decisions {
			stream, refusals := relayFrames(d, sent)
			got, hasText := readMessages(stream)
			if hasText && d.SameRules(noText) {
				t.Fatalf("text gets past a read-only endpoint: %q", stream)
			}
			if !bytes.HasPrefix(want, got) || len(got) < len(want) && refusals != 1 {
				t.Fatalf("sent %q, and %q arrives with %d refusals", want, got, refusals)
			}
		}
	})
}

func TestSecretIsMaskedAcrossTheServersFragments(t *testing.T) {
	var server, tool bytes.Buffer
	for _, frame := range []ws.Frame{
		ws.NewFrame(ws.OpText, false, []byte("a dummy-")), ws.NewPingFrame([]byte("ping")), ws.NewFrame(ws.OpContinuation, false, nil),
		ws.NewFrame(ws.OpContinuation, true, []byte("secret, a dummy")), ws.NewBinaryFrame([]byte("dummy-secret")),
		ws.NewFrame(ws.OpText, false, []byte("never finished")),
	} {
		server.Write(ws.MustCompileFrame(frame))
	}
	(&frames{tool: &tool, server: &server, sent: secrets.Mask{[]byte("dummy-secret")}}).toTool()
	const want = "\x01a ************, a dummy\x02************"
	if got, _ := readMessages(tool.Bytes()); string(got) != want || !bytes.Contains(tool.Bytes(), []byte("\x89\x04ping")) {
		t.Errorf("the tool gets %q", tool.Bytes())
	}
}
