package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

const textMethod = "WEBSOCKET_TEXT"

// readsFrames reports whether a WebSocket is followed frame by frame, which
// compression would prevent. On other endpoints it is a raw stream.
func (x *exchange) readsFrames() bool {
	e := x.verdict.Endpoint
	return e.Protocol == policies.WebSocket || e.WebSocketCredentialRewrite || len(x.filler.Sent) > 0 || len(x.verdict.Middlewares) > 0 || x.verdict.Signing != nil
}

// upgraded puts the frame relay between ReverseProxy and the server.
func (x *exchange) upgraded(response *http.Response) error {
	server, ok := response.Body.(io.ReadWriteCloser)
	x.mask(response)
	switch {
	case !ok || !x.request.Upgrade || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket"):
		return errors.New("the server switched to a protocol other than WebSocket")
	case !x.readsFrames():
		return nil
	case response.Header["Sec-Websocket-Extensions"] != nil:
		return errors.New("the server chose a WebSocket extension that was not offered")
	}
	near, far := net.Pipe()
	response.Body = near
	f := &frames{exchange: x, tool: far, server: server, sent: x.filler.Sent}
	// If the response never gets to the tool, nobody else closes near.
	context.AfterFunc(x.done, func() { near.Close() })
	go func() {
		defer context.AfterFunc(x.ended, func() { server.Close() })()
		defer server.Close()
		f.toServer()
	}()
	go func() {
		defer far.Close()
		f.toTool()
	}()
	return nil
}

// frames relays one WebSocket.
type frames struct {
	*exchange
	tool, server io.ReadWriter
	writing      sync.Mutex // one frame to the tool at a time

	sentLock sync.Mutex
	sent     secrets.Mask
}

func (f *frames) secrets() secrets.Mask {
	f.sentLock.Lock()
	defer f.sentLock.Unlock()
	return f.sent
}

func (f *frames) toTool() {
	from := bufio.NewReader(f.server)
	for {
		header, err := ws.ReadHeader(from)
		if err != nil {
			return
		}
		if mask := f.secrets(); header.Fin || len(mask) == 0 {
			err = f.frameToTool(header, mask.Reader(io.LimitReader(from, header.Length)))
		} else {
			err = f.refragment(header.OpCode, mask.Reader(&fragments{f, from, header}))
		}
		if err != nil {
			return
		}
	}
}

func (f *frames) frameToTool(header ws.Header, payload io.Reader) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	return copyFrame(f.tool, header, payload)
}

// refragment sends a message in parts of its own, since masking a secret that
// spans two of the server's holds back the end of the first.
func (f *frames) refragment(kind ws.OpCode, message io.Reader) error {
	part := make([]byte, 32<<10)
	for {
		n, err := message.Read(part)
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		if err := f.frameToTool(ws.Header{OpCode: kind, Fin: last, Length: int64(n)}, bytes.NewReader(part[:n])); err != nil || last {
			return err
		}
		kind = ws.OpContinuation
	}
}

// fragments reads one message from the server, and passes on the control frames within it.
type fragments struct {
	*frames
	from io.Reader
	rest ws.Header // of the frame being read
}

func (m *fragments) Read(p []byte) (int, error) {
	for m.rest.Length == 0 {
		if m.rest.Fin {
			return 0, io.EOF
		}
		header, err := ws.ReadHeader(m.from)
		if err == nil && header.OpCode.IsControl() {
			err = m.frameToTool(header, m.secrets().Reader(io.LimitReader(m.from, header.Length)))
		} else {
			m.rest = header
		}
		if err != nil {
			return 0, io.ErrUnexpectedEOF
		}
	}
	n, err := io.ReadAtLeast(m.from, p[:min(int64(len(p)), m.rest.Length)], 1)
	m.rest.Length -= int64(n)
	if err != nil {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

// copyFrame sends a small frame in one write.
func copyFrame(to io.Writer, header ws.Header, payload io.Reader) error {
	out := bufio.NewWriterSize(to, int(min(header.Length, 32<<10))+ws.MaxHeaderSize)
	if err := ws.WriteHeader(out, header); err != nil {
		return err
	}
	if _, err := io.CopyN(out, payload, header.Length); err != nil {
		return err
	}
	return out.Flush()
}

func (f *frames) toServer() {
	from := bufio.NewReader(f.tool)
	state := ws.StateServerSide
	var held []byte // a text message to be filtered, or whose placeholders are to be filled
	var verdict netrules.Verdict
	holding := false
	for {
		header, err := ws.ReadHeader(from)
		if err != nil {
			return
		}
		// A frame out of order could be text to the server and binary to us.
		if err := ws.CheckHeader(header, state); err != nil {
			f.close(f.verdict, fmt.Sprintf("The WebSocket to %s was closed for a malformed frame: %v.", f.address(), err))
			return
		}
		if header.OpCode.IsData() {
			state = state.Clear(ws.StateFragmented)
			if !header.Fin {
				state = state.Set(ws.StateFragmented)
			}
		}
		if header.OpCode == ws.OpText {
			verdict = f.judgeText()
			if !verdict.Passes() {
				f.close(verdict, verdict.Reason)
				return
			}
			holding = verdict.Endpoint.WebSocketCredentialRewrite || len(verdict.Middlewares) > 0
		}
		if holding && header.OpCode.IsData() && header.Length > int64(min(maxRewriteBytes, maxFilteredBytes)-len(held)) {
			if !f.release(verdict, held, header) {
				return
			}
			held = nil
			holding = false
		}
		if !holding || !header.OpCode.IsData() {
			if copyFrame(f.server, header, from) != nil {
				return
			}
			continue
		}
		part := make([]byte, header.Length)
		if _, err := io.ReadFull(from, part); err != nil {
			return
		}
		ws.Cipher(part, header.Mask, 0)
		held = append(held, part...)
		if header.Fin {
			if !f.sendHeld(verdict, held) {
				return
			}
			held = nil
			holding = false
		}
	}
}

// judgeText asks afresh for each message, as the policy may have been reloaded.
func (f *frames) judgeText() netrules.Verdict {
	d := f.current()
	v := d.DecideRequest(f.request)
	if v.Passes() && v.Endpoint.Protocol == policies.WebSocket {
		v = d.DecideText(f.request)
		if v.Decision == records.Warn {
			f.link.Events(f.violation(textMethod, v))
		}
	}
	return v
}

func (f *frames) sendFilled(v netrules.Verdict, message []byte) bool {
	filler := f.newFiller(v.Credentials)
	escape := strings.Clone
	if json.Valid(message) {
		escape = escapeJSON
	}
	filled := filler.Fill(string(message), escape)
	if filler.Refused != "" {
		f.close(v, refusedCredential(f.Session, filler.Refused, v.Credentials, v.Path))
		return false
	}
	f.sentLock.Lock()
	for _, secret := range filler.Sent {
		f.sent.Add(string(secret))
	}
	f.sentLock.Unlock()
	frame, err := ws.CompileFrame(ws.MaskFrameInPlace(ws.NewTextFrame([]byte(filled))))
	if err == nil {
		_, err = f.server.Write(frame)
	}
	return err == nil
}

// close records a refused message, and tells the client why in a close frame.
func (f *frames) close(v netrules.Verdict, reason string) {
	if v.Passes() {
		v.Lacks = grant.Grant{}
	}
	v.Decision = records.Deny
	v.Reason = reason
	f.link.Events(f.violation(textMethod, v))
	const room = ws.MaxControlFramePayloadSize - 2
	for len(reason) > room || !utf8.ValidString(reason) {
		reason = reason[:min(len(reason)-1, room)]
	}
	f.writing.Lock()
	defer f.writing.Unlock()
	_ = ws.WriteFrame(f.tool, ws.NewCloseFrame(ws.NewCloseFrameBody(ws.StatusPolicyViolation, reason)))
}
