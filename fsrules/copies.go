package fsrules

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"
)

// git worktree and cp make copies of the workdir's protected files. A tool may
// make and remove those, since an exact copy runs nothing that the user did not choose.

// guardCopy judges a change in a tree that may hold only copies.
func guardCopy(c change, original string, danger danger) guard {
	switch {
	case c.op == Metadata:
	case c.op == Create && c.holds == Directory:
	case c.op == Delete && typeAt(c.path) == unix.S_IFDIR: // it must be empty
	default:
		return guardCopiedFile(c, original, danger)
	}
	return guard{}
}

func guardCopiedFile(c change, original string, danger danger) guard {
	switch {
	case typeAt(original) != unix.S_IFREG:
	case c.op == Create && c.holds == RegularFile:
		return guard{danger: danger, review: ReviewContent}
	case c.op == Delete && isCopyOf(original, c.path):
		return guard{}
	}
	return guard{danger: danger}
}

// originalOf returns the workdir's file that p may be a copy of, or "".
func (r *Rules) originalOf(p string) string {
	if original := r.originalSettings(p, r.covering(p)); original != "" {
		return original
	}
	for place := range r.placesAround(p) {
		if original := r.originalIn(place, p); original != "" {
			return original
		}
	}
	return ""
}

// ifReadable returns "" for a file that the tool may not read, as comparing
// with a file tells what it holds.
func (r *Rules) ifReadable(original string) string {
	if !r.Decide(Read, Resolve(original)).Allowed {
		return ""
	}
	return original
}

func isCopyOf(original, p string) bool {
	text, err := readSmallFile(p)
	return err == nil && judgeCopy(original, text) == nil
}

func judgeCopy(original string, text []byte) error {
	want, err := readSmallFile(original)
	if err != nil || !bytes.Equal(text, want) {
		return errors.New("it is not a copy of the workdir's own")
	}
	return nil
}
