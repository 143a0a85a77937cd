package secrets

import (
	"bytes"
	"io"
	"slices"
)

// shortestMasked spares a reply from being mangled for the sake of a value so
// short that it occurs by chance.
const shortestMasked = 8

// Mask overwrites secrets that a server sends back, as some do in an error.
// Lengths stay the same, so no framing changes.
type Mask [][]byte

// Add adds texts to hide.
func (m *Mask) Add(texts ...string) {
	for _, text := range texts {
		if len(text) >= shortestMasked && !slices.ContainsFunc(*m, func(known []byte) bool { return string(known) == text }) {
			// Longest first, or a secret inside another would leave the rest of that showing.
			// Clipped, so that a Reader that is under way keeps its own list.
			at, _ := slices.BinarySearchFunc(*m, len(text), func(known []byte, n int) int { return n - len(known) })
			*m = slices.Insert(slices.Clip(*m), at, []byte(text))
		}
	}
}

// Text returns text with the secrets overwritten.
func (m Mask) Text(text string) string {
	data := []byte(text)
	m.overwrite(data)
	return string(data)
}

// overwrite returns how many bytes at the end could be the start of a secret.
func (m Mask) overwrite(data []byte) (open int) {
	for _, secret := range m {
		for rest := data; ; {
			at := bytes.Index(rest, secret)
			if at < 0 {
				break
			}
			rest = rest[at+copy(rest[at:], bytes.Repeat([]byte("*"), len(secret))):]
		}
		for n := min(len(secret)-1, len(data)); n > open; n-- {
			if bytes.HasSuffix(data, secret[:n]) {
				open = n
			}
		}
	}
	return open
}

// Reader masks a stream. It holds back only what could be the start of a secret.
func (m Mask) Reader(r io.Reader) io.Reader {
	if len(m) == 0 {
		return r
	}
	return &maskedReader{mask: m, from: r}
}

type maskedReader struct {
	mask Mask
	from io.Reader
	data []byte // masked, and then open bytes that cannot be judged yet
	open int
	err  error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for len(r.data) == r.open && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		r.data = append(r.data, p[:n]...)
		r.open = r.mask.overwrite(r.data)
		if r.err != nil {
			r.open = 0
		}
	}
	if len(r.data) == 0 {
		return 0, r.err
	}
	n := copy(p, r.data[:len(r.data)-r.open])
	r.data = r.data[:copy(r.data, r.data[n:])]
	return n, nil
}
