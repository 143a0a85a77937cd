package fsrules

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/argv"
)

// HeadBytes is how much of a program's file ParseInterpreter needs.
const HeadBytes = 4096

// The sizes and offsets of ELF's 64-bit headers, from elf(5).
const (
	elfHeaderSize    = 64
	elfTableOffsetAt = 32
	elfTableCountAt  = 56
	elfEntrySize     = 56
	elfEntryOffsetAt = 8
)

// ParseInterpreter finds a script's interpreter or a program's loader in the
// start of its file. To start, a script needs Exec on its interpreter, and a
// program needs Read on its loader.
func ParseInterpreter(head []byte) (name string, script bool) {
	if shebang := argv.Shebang(head); shebang != nil {
		return shebang[0], true
	}
	return parseLoader(head), false
}

// parseLoader does without debug/elf's reader, which would parse far more on every exec.
func parseLoader(head []byte) string {
	size := uint64(len(head))
	if size < elfHeaderSize || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return ""
	}
	order := binary.NativeEndian
	entry := order.Uint64(head[elfTableOffsetAt:])
	for range order.Uint16(head[elfTableCountAt:]) {
		if entry > size-elfEntrySize {
			break
		}
		kind := elf.ProgType(order.Uint32(head[entry:]))
		offset := order.Uint64(head[entry+elfEntryOffsetAt:])
		if kind == elf.PT_INTERP && offset < size {
			name, _, _ := strings.Cut(string(head[offset:]), "\x00")
			return name
		}
		entry += elfEntrySize
	}
	return ""
}
