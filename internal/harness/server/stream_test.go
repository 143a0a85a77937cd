package server

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/launcher"
)

func TestStreamKeepsCharactersWholeAndEndsWithItsResult(t *testing.T) {
	w := httptest.NewRecorder()
	s := openStream(w, "id", func(error) {})
	for _, b := range []byte("aé€😀\xff\xe2") {
		_, _ = s.stdout.Write([]byte{b})
	}
	s.finish(&launcher.Result{})
	_, _ = s.stdout.Write([]byte("late"))
	var text string
	var line struct{ Type, Data string }
	for encoded := range strings.Lines(w.Body.String()) {
		if line.Data = ""; json.Unmarshal([]byte(encoded), &line) != nil {
			t.Fatal(encoded)
		}
		text += line.Data
	}
	if text != "aé€😀\ufffd\ufffd" || line.Type != "result" {
		t.Error(w.Body)
	}
}
