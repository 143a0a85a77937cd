package capture

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"unicode/utf8"
)

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// Text encodes as a JSON string, without the copy that converting it would make.
type Text []byte

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) { return t, nil }

// Escaper writes the inside of a JSON string, a piece at a time.
type Escaper struct {
	To     io.Writer
	quoted bytes.Buffer
}

// Write takes whole characters. Each byte that is not UTF-8 becomes U+FFFD.
func (e *Escaper) Write(piece []byte) (int, error) {
	e.quoted.Reset()
	if err := newEncoder(&e.quoted).Encode(Text(piece)); err != nil {
		return 0, err
	}
	_, err := e.To.Write(e.quoted.Bytes()[len(`"`) : e.quoted.Len()-len("\"\n")])
	return len(piece), err
}

// writeText reports whether the text holds the bytes exactly.
func writeText(out io.Writer, content chunks) (exact bool) {
	exact = true
	escaper := Escaper{To: out}
	for piece := range content.pieces() {
		exact = exact && utf8.Valid(piece)
		_, _ = escaper.Write(piece)
	}
	return exact
}

func writeBase64(out io.Writer, content chunks) {
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	for _, chunk := range content {
		_, _ = encoder.Write(chunk)
	}
	_ = encoder.Close()
}
