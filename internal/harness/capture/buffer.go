package capture

import (
	"iter"
	"strings"
	"sync"
	"unicode/utf8"
)

const chunkBytes = 32 << 10

// spareChunks lets a run use the memory of those before it. Left to the
// collector, old output would pile up to as much again as is in use.
var spareChunks sync.Pool

func newChunk() []byte {
	spare, ok := spareChunks.Get().(*[chunkBytes]byte)
	if !ok {
		spare = new([chunkBytes]byte)
	}
	return spare[:0]
}

// Buffer holds one stream. It grows by chunks, so that nothing is copied, and
// has a lock because a run that was stopped may return before its last write has.
type Buffer struct {
	mu      sync.Mutex
	content chunks
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for rest := p; len(rest) > 0; {
		if len(b.content) == 0 || len(b.content[len(b.content)-1]) == chunkBytes {
			b.content = append(b.content, newChunk())
		}
		last := &b.content[len(b.content)-1]
		n := min(len(rest), chunkBytes-len(*last))
		*last = append(*last, rest[:n]...)
		rest = rest[n:]
	}
	return len(p), nil
}

// String returns the bytes so far.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var text strings.Builder
	for _, chunk := range b.content {
		text.Write(chunk)
	}
	return text.String()
}

// Drain empties the buffer. It yields the content in pieces that split no
// character, each valid until the next.
func (b *Buffer) Drain(yield func([]byte) bool) {
	content := b.take()
	defer content.recycle()
	content.pieces()(yield)
}

func (b *Buffer) take() chunks {
	b.mu.Lock()
	defer b.mu.Unlock()
	content := b.content
	b.content = nil
	return content
}

type chunks [][]byte

func (c chunks) recycle() {
	for _, chunk := range c {
		spareChunks.Put((*[chunkBytes]byte)(chunk[:chunkBytes]))
	}
}

// pieces is like the chunks themselves, but splits no character.
func (c chunks) pieces() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var piece []byte
		for i, chunk := range c {
			piece = append(piece, chunk...)
			whole := len(piece)
			if i < len(c)-1 {
				whole = WholeCharacters(piece)
			}
			if !yield(piece[:whole]) {
				return
			}
			piece = append(piece[:0], piece[whole:]...)
		}
	}
}

// WholeCharacters returns the length of data without a last character that is
// still unfinished.
func WholeCharacters(data []byte) int {
	for i := max(len(data)-utf8.UTFMax+1, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}
