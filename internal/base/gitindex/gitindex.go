// Package gitindex lists the files in git's index, in versions 2 to 4 of its
// format. A tool may have written the index, so nothing in it is trusted.
package gitindex

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
)

// MaxBytes bounds an index, and also its paths once they are spelled out.
const MaxBytes = 32 << 20

const (
	headerBytes = 12
	// statBytes is what an entry starts with: ten numbers, of which the size is the last.
	statBytes    = 40
	extendedFlag = 0x4000
	lengthMask   = 0xfff
)

var errMalformed = errors.New("not an index of git's")

// Entry is one tracked file.
type Entry struct {
	Path string // from the top of the checkout
	Size uint32 // in the checkout, when git last looked
	ID   string // of its content, as raw bytes
}

// Holds reports whether content is what the entry names.
func (e Entry) Holds(content []byte) bool {
	hash := sha1.New()
	if len(e.ID) == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return string(hash.Sum(nil)) == e.ID
}

// Parse returns the entries of an index. It leaves out those that a split index
// keeps in another file.
func Parse(index []byte) ([]Entry, error) {
	if len(index) < headerBytes || len(index) > MaxBytes || !bytes.HasPrefix(index, []byte("DIRC")) {
		return nil, errMalformed
	}
	// The index does not name its hash. With the wrong one, no path has its stated length.
	entries, err := parseWith(index, sha1.Size)
	if err != nil {
		return parseWith(index, sha256.Size)
	}
	return entries, nil
}

func parseWith(index []byte, idBytes int) ([]Entry, error) {
	r := reader{rest: index[headerBytes:], version: binary.BigEndian.Uint32(index[4:]), idBytes: idBytes}
	if r.version < 2 || r.version > 4 {
		return nil, errMalformed
	}
	var entries []Entry
	pathBytes := 0
	for range binary.BigEndian.Uint32(index[8:]) {
		entry, ok := r.next()
		pathBytes += len(entry.Path)
		if !ok || pathBytes > MaxBytes {
			return nil, errMalformed
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

type reader struct {
	rest     []byte
	version  uint32
	idBytes  int
	lastPath string
}

func (r *reader) next() (Entry, bool) {
	flagsAt := statBytes + r.idBytes
	if len(r.rest) < flagsAt+4 {
		return Entry{}, false
	}
	entry := Entry{Size: binary.BigEndian.Uint32(r.rest[statBytes-4:]), ID: string(r.rest[statBytes:flagsAt])}
	flags := binary.BigEndian.Uint16(r.rest[flagsAt:])
	at := flagsAt + 2
	if flags&extendedFlag != 0 {
		at += 2
	}
	if r.version == 4 {
		// A path is the one before, less some bytes at its end, and then its own.
		dropped, width := number(r.rest[at:])
		if width == 0 || dropped > len(r.lastPath) {
			return Entry{}, false
		}
		entry.Path = r.lastPath[:len(r.lastPath)-dropped]
		at += width
	}
	ending, _, terminated := bytes.Cut(r.rest[at:], []byte{0})
	entry.Path += string(ending)
	at += len(ending) + 1
	if r.version < 4 {
		at = (at + 7) &^ 7
	}
	if !terminated || at > len(r.rest) || min(len(entry.Path), lengthMask) != int(flags&lengthMask) {
		return Entry{}, false
	}
	r.rest = r.rest[at:]
	r.lastPath = entry.Path
	return entry, true
}

// number reads one of git's integers of variable width. width is 0 for a bad one.
func number(data []byte) (value, width int) {
	for i, b := range data[:min(len(data), 3)] {
		value |= int(b & 0x7f)
		if b&0x80 == 0 {
			return value, i + 1
		}
		value = (value + 1) << 7
	}
	return 0, 0
}
