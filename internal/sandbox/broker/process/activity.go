package process

import (
	"bytes"
	"encoding/binary"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const (
	// These bound what is read of a command line for its record.
	maxRecordedBytes = 32 << 10
	maxRecordedWords = 256
	// pageBytes is the smallest page. A read that stays within one is whole or fails.
	pageBytes = 4096
)

// start lets an execve proceed, and records it. The tool can still rewrite the
// path and the arguments, so one that is hostile can spoil this record.
func (e *execution) start(path string) trap.Reply {
	activity := events.Activity{Attempt: events.File{Op: fsrules.Exec, Path: path}, By: e.Caller().Process, Argv: e.command.Argv}
	if !e.first {
		activity.Argv, activity.ArgvTruncated = e.leadingArguments()
	}
	if e.StillWaits() {
		e.command.Events(activity)
	}
	return trap.Proceed()
}

// leadingArguments returns only whole words: half a secret could not be masked.
func (e *execution) leadingArguments() (words []string, truncated bool) {
	const pointerBytes = 8
	pointers := pageReader{call: e.Call}
	texts := pageReader{call: e.Call}
	room := maxRecordedBytes
	for address := e.argvAddress; address != 0; address += pointerBytes {
		pointer := pointers.from(address)
		if len(pointer) < pointerBytes {
			return words, true
		}
		text := binary.NativeEndian.Uint64(pointer)
		if text == 0 {
			break
		}
		word, whole := texts.text(text, room)
		if !whole || len(words) == maxRecordedWords {
			return words, true
		}
		words = append(words, word)
		room -= len(word)
	}
	return words, false
}

// pageReader keeps the last page that it read of the caller's memory. Arguments
// lie side by side, so most command lines take two or three reads in all.
type pageReader struct {
	call  *Call
	start uint64
	page  []byte
}

// from returns the bytes from address to the end of its page, or nil.
func (r *pageReader) from(address uint64) []byte {
	start := address - address%pageBytes
	if r.page == nil || r.start != start {
		if r.page == nil {
			r.page = make([]byte, pageBytes)
		}
		r.start = start
		if r.call.Read(start, r.page) != nil {
			r.page = nil
			return nil
		}
	}
	return r.page[address-start:]
}

// text reads a string that ends in a NUL within limit bytes.
func (r *pageReader) text(address uint64, limit int) (text string, whole bool) {
	for len(text) <= limit {
		rest := r.from(address + uint64(len(text)))
		if rest == nil {
			break
		}
		part, _, ends := bytes.Cut(rest, []byte{0})
		text += string(part)
		if ends {
			return text, len(text) <= limit
		}
	}
	return "", false
}
