package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // git names a file's content by it
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/history"
)

// How git spells modes, names and binary contents.

func gitMode(state *history.State) string {
	switch {
	case state.Type() == unix.S_IFLNK:
		return "120000"
	case state.Type() == unix.S_IFREG && state.Mode&unix.S_IXUSR != 0:
		return "100755"
	}
	return "100644"
}

// isReservedByGit also knows the spellings that mean the same on Windows, since
// git refuses those everywhere.
func isReservedByGit(name string, isLink bool) bool {
	for part := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.TrimRight(part, ". ")
		isModules := part == ".gitmodules" || strings.HasPrefix(part, "gitmod~") || strings.HasPrefix(part, "gi7eba~")
		if part == ".git" || part == "git~1" || isLink && isModules {
			return true
		}
	}
	return false
}

// quote gives a name as one word of printable characters.
func quote(name string) string {
	var quoted strings.Builder
	for rest := name; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case r == '\n':
			quoted.WriteString(`\n`)
		case r == '\t':
			quoted.WriteString(`\t`)
		case r != utf8.RuneError && unicode.IsPrint(r):
			quoted.WriteRune(r)
		default:
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&quoted, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	if quoted.String() == name && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}

func objectName(s side, content []byte) string {
	if !s.exists() {
		return strings.Repeat("0", 2*sha1.Size)
	}
	hash := sha1.New() //nolint:gosec // see the import
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return hex.EncodeToString(hash.Sum(nil))
}

// writeLiteral writes a whole content, deflated, in lines of git's base 85.
func writeLiteral(out *bytes.Buffer, content []byte) {
	const (
		digits  = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" // of a line, from 1
	)
	var deflated bytes.Buffer
	deflater := zlib.NewWriter(&deflated)
	_, _ = deflater.Write(content) // a buffer takes everything
	_ = deflater.Close()
	fmt.Fprintf(out, "literal %d\n", len(content))
	for line := range slices.Chunk(deflated.Bytes(), len(lengths)) {
		out.WriteByte(lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var padded [4]byte
			copy(padded[:], group)
			value := binary.BigEndian.Uint32(padded[:])
			for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
				out.WriteByte(digits[value/unit%85])
			}
		}
		out.WriteByte('\n')
	}
	out.WriteByte('\n')
}
