package strictjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// texts maps each to part of its error, or to "" if it is accepted.
var texts = map[string]string{
	`{"a":{"a":1},"b":[{"a":1},{"A":2}]}`: "",
	`{"a":"a","b":"\"a\":{","c\\":"}"}`:   "",
	`"a"`:                                 "",
	nested(maxDepth):                      "",
	nested(maxDepth + 1):                  "nested",
	`{"a":1,"a":1}`:                       "repeated",
	`{"a":{},"\u0061" :1}`:                "repeated",
	`[{"b":{"a":1,"A":2}}]`:               "letter case",
	`{"params":1,"paramſ":2}`:             "letter case",
	`{"k":1,"\u212a":2}`:                  "letter case",
	`{"\ud800":1,"\ud801":2}`:             "repeated",
	`{"a\u0000b":1}`:                      "NUL",
	"\"\xff\"":                            "not valid",
	"\ufeff{}":                            "not valid",
	`{}{}`:                                "not valid",
	``:                                    "not valid",
}

func TestCheck(t *testing.T) {
	for text, want := range texts {
		if err := Check([]byte(text)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}

// repeatsKey is a second opinion, by encoding/json's tokens and its case folding.
func repeatsKey(d *json.Decoder) (repeats bool) {
	token, _ := d.Token()
	opening, ok := token.(json.Delim)
	if !ok {
		return false
	}
	var keys []string
	for d.More() {
		if opening == '{' {
			key, _ := d.Token()
			for _, earlier := range keys {
				repeats = repeats || strings.EqualFold(earlier, key.(string))
			}
			keys = append(keys, key.(string))
		}
		repeats = repeatsKey(d) || repeats
	}
	_, _ = d.Token() // the closing bracket
	return repeats
}

func FuzzAcceptedTextRepeatsNoKey(f *testing.F) {
	for text := range texts {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if Check(data) != nil {
			return
		}
		d := json.NewDecoder(bytes.NewReader(data))
		if d.UseNumber(); !json.Valid(data) || repeatsKey(d) {
			t.Fatalf("%q is accepted", data)
		}
	})
}

func TestFoldJoinsWhateverUnicodeFolds(t *testing.T) {
	for c := range rune(unicode.MaxRune) {
		if other := unicode.SimpleFold(c); other != c && fold(string(c)) != fold(string(other)) {
			t.Errorf("%U and %U are kept apart", c, other)
		}
	}
}
