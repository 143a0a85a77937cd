package policies

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// respellJSON rewrites what JSON allows and the YAML parser refuses: the escape
// \/, surrogate pairs, and tabs around the outermost value. Spaces after a
// string make up for what it lost, so lines and columns stay as they were.
func respellJSON(text string) string {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") || !json.Valid([]byte(text)) {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		spelling, length := respellStart(text[i:])
		out.WriteString(spelling)
		i += length
		if spelling == `"` {
			out.WriteString(strings.Repeat(" ", i-out.Len()))
		}
	}
	return out.String()
}

// respellStart takes the rest of a valid JSON text. It returns YAML's spelling
// of the first byte or escape, and the length of that in text.
func respellStart(text string) (spelling string, length int) {
	const unitLength = len(`\ud83d`)
	switch {
	case text[0] == '\t': // never inside a string
		return " ", 1
	case text[0] != '\\':
		return text[:1], 1
	case text[1] == '/':
		return "/", 2
	case text[1] == 'u' && strings.HasPrefix(text[unitLength:], `\u`):
		high, _ := strconv.ParseUint(text[2:unitLength], 16, 16)
		low, _ := strconv.ParseUint(text[unitLength+2:2*unitLength], 16, 16)
		if r := utf16.DecodeRune(rune(high), rune(low)); r != unicode.ReplacementChar {
			return fmt.Sprintf(`\U%08X`, r), 2 * unitLength
		}
	}
	return text[:2], 2
}
