package strictjson

import (
	"bytes"
	"strconv"
	"unicode"
	"unicode/utf16"
)

// HasLoneSurrogate reports whether valid JSON has an escape such as \udcff without
// its other half. That is no character, and decoding would put U+FFFD in its place.
func HasLoneSurrogate(data []byte) bool {
	const escapeBytes = len(`\u0000`)
	for {
		start := bytes.IndexByte(data, '\\')
		if start < 0 {
			return false
		}
		data = data[start:]
		first := escapedUnit(data)
		switch {
		case !utf16.IsSurrogate(first):
			data = data[len(`\n`):]
		case utf16.DecodeRune(first, escapedUnit(data[escapeBytes:])) == unicode.ReplacementChar:
			return true
		default:
			data = data[2*escapeBytes:]
		}
	}
}

// escapedUnit returns the value of a \u escape at the start of data, or 0.
func escapedUnit(data []byte) rune {
	digits, ok := bytes.CutPrefix(data, []byte(`\u`))
	if !ok {
		return 0
	}
	unit, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
	return rune(unit)
}
