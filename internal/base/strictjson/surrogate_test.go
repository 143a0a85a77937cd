package strictjson

import "testing"

func TestOnlyHalfAPairIsALoneSurrogate(t *testing.T) {
	for text, want := range map[string]bool{
		`"plain"`: false, `"\ud83d\ude00\n"`: false, `"\\udcff"`: false, `"\ufffd\u0000"`: false,
		`"\udcff"`: true, `"\ud83d"`: true, `"\ud83d\n"`: true, `"\ude00\ud83d"`: true, `["\ud83d\ude00", "\\\uD800x"]`: true,
	} {
		if HasLoneSurrogate([]byte(text)) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}
