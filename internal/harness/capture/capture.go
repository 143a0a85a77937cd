// Package capture keeps a tool's output for the result that `run --json` prints
// and `serve` returns, so that the two cannot drift apart.
package capture

import (
	"bufio"
	"bytes"
	"io"
	"sync"

	"github.com/sandboxd/sandboxd/launcher"
)

// defaultBytes is what is kept of each stream if the policy does not say.
const defaultBytes = 10 << 20

// spareWriters saves a short run an allocation that is many times its result.
var spareWriters sync.Pool

// Output holds the two streams of one run. The zero value is ready to use.
type Output struct{ stdout, stderr Buffer }

// Attach sends a run's output to o.
func (o *Output) Attach(spec *launcher.Spec) {
	spec.Stdout = &o.stdout
	spec.Stderr = &o.stderr
	spec.DefaultOutputLimit = defaultBytes
}

// WriteResult writes the result and the output as one line of JSON, and empties o.
// JSON can take six times the room of the bytes, so the line is never held whole.
func (o *Output) WriteResult(w io.Writer, result *launcher.Result) error {
	var fields bytes.Buffer
	if err := newEncoder(&fields).Encode(result); err != nil {
		return err
	}
	// Once a write has failed, out ignores the rest and Flush returns the error.
	out, ok := spareWriters.Get().(*bufio.Writer)
	if !ok {
		out = bufio.NewWriterSize(nil, chunkBytes)
	}
	out.Reset(w)
	defer spareWriters.Put(out)
	_, _ = out.Write(bytes.TrimSuffix(fields.Bytes(), []byte("}\n")))
	writeStream(out, "stdout", &o.stdout)
	writeStream(out, "stderr", &o.stderr)
	_, _ = out.WriteString("}\n")
	return out.Flush()
}

// writeStream adds the stream as text, and in base64 too if the text is not exact.
func writeStream(out *bufio.Writer, name string, stream *Buffer) {
	content := stream.take()
	defer content.recycle()
	_, _ = out.WriteString(`,"` + name + `":"`)
	exact := writeText(out, content)
	if !exact {
		_, _ = out.WriteString(`","` + name + `_base64":"`)
		writeBase64(out, content)
	}
	_ = out.WriteByte('"')
}
