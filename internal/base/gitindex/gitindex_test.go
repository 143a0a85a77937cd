package gitindex

import (
	"crypto/sha1"
	"slices"
	"testing"
)

// oneFile is an index of version 2 that tracks "a", which holds "x".
func oneFile() []byte {
	id := sha1.Sum([]byte("blob 1\x00x"))
	stat := make([]byte, statBytes)
	stat[statBytes-1] = 1
	return slices.Concat([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01"), stat, id[:], []byte("\x00\x01a\x00"))
}

func TestAnEntryNamesOneContent(t *testing.T) {
	entries, err := Parse(oneFile())
	if err != nil || len(entries) != 1 {
		t.Fatalf("got %v, %v", entries, err)
	}
	e := entries[0]
	if e.Path != "a" || e.Size != 1 || !e.Holds([]byte("x")) || e.Holds([]byte("y")) {
		t.Errorf("got %+v", e)
	}
}

func TestACutIndexIsRefused(t *testing.T) {
	whole := oneFile()
	for length := range whole {
		if _, err := Parse(whole[:length]); err == nil {
			t.Errorf("the first %d bytes were accepted", length)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(oneFile())
	f.Add(slices.Concat([]byte("DIRC\x00\x00\x00\x04\xff\xff\xff\xff"), make([]byte, 200)))
	f.Fuzz(func(t *testing.T, index []byte) {
		entries, _ := Parse(index)
		if len(entries)*statBytes > len(index) {
			t.Errorf("%d entries from %d bytes", len(entries), len(index))
		}
	})
}
