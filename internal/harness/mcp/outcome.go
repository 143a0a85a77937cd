package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
)

const notText = `[Bytes that are not UTF-8 are shown as \xNN.]`

// outcome is what the model is told of a call: a run's output, and then our own text.
type outcome struct {
	output []*capture.Buffer
	text   string
	failed bool
}

func refuse(format string, args ...any) outcome {
	return outcome{text: fmt.Sprintf(format, args...), failed: true}
}

func notCalled(tool string, cause error) outcome {
	return refuse("%s was not called: %v.", tool, cause)
}

// add puts more of our own text at the end, on a line of its own.
func (o *outcome) add(text string) {
	if o.text != "" && text != "" && !strings.HasSuffix(o.text, "\n") {
		o.text += "\n"
	}
	o.text += text
}

// answer is a result even if the call failed: a client shows those to the
// model, and may keep a protocol error to itself. The output is encoded as it
// is sent, since JSON can take six times its room.
func (o outcome) answer(id json.RawMessage) outgoing {
	return func(out *bufio.Writer) {
		fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":"`, id)
		o.writeText(&capture.Escaper{To: out})
		fmt.Fprintf(out, `"}],"isError":%t}}`, o.failed)
	}
}

func (o outcome) writeText(to io.Writer) {
	text := sections{to: to}
	var shown []byte
	binary := false
	for _, stream := range o.output {
		for piece := range stream.Drain {
			binary = binary || !utf8.Valid(piece)
			shown = appendShown(shown[:0], piece)
			text.write(shown)
		}
		text.endSection()
	}
	if binary {
		text.write([]byte(notText))
		text.endSection()
	}
	text.write([]byte(o.text))
	if text.last == nil {
		text.write([]byte("(no output)"))
	}
}

// appendShown spells out the bytes that JSON cannot carry. As U+FFFD they
// would all look alike, and like the text's own.
func appendShown(shown, data []byte) []byte {
	const digits = "0123456789abcdef"
	for len(data) > 0 {
		character, size := utf8.DecodeRune(data)
		if character == utf8.RuneError && size == 1 {
			shown = append(shown, '\\', 'x', digits[data[0]>>4], digits[data[0]&0xf])
		} else {
			shown = append(shown, data[:size]...)
		}
		data = data[size:]
	}
	return shown
}

// sections writes texts so that each starts on a line of its own.
type sections struct {
	to          io.Writer
	last        []byte // the last byte written, if any
	owesNewline bool
}

func (s *sections) write(text []byte) {
	if len(text) == 0 {
		return
	}
	if s.owesNewline {
		_, _ = s.to.Write([]byte("\n"))
	}
	_, _ = s.to.Write(text) // newClient notices a client that has gone
	s.owesNewline = false
	s.last = append(s.last[:0], text[len(text)-1])
}

func (s *sections) endSection() { s.owesNewline = s.last != nil && s.last[0] != '\n' }
