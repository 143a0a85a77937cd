package capture

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/launcher"
)

func TestResultHoldsTheExactBytesWhereverAChunkEnds(t *testing.T) {
	for _, tail := range []string{"", "é€😀\x00\"<\n", "\xff", "😀\xf0\x9f", "\ufffd"} {
		for short := range 6 {
			written := strings.Repeat("a", chunkBytes-short) + tail
			var output Output
			_, _ = output.stdout.Write([]byte(written))
			var line bytes.Buffer
			if err := output.WriteResult(&line, &launcher.Result{PolicySHA256: "sum"}); err != nil {
				t.Fatal(err)
			}
			var got struct {
				Sum            string `json:"policy_sha256"`
				Stdout, Stderr string
				Exact          []byte `json:"stdout_base64"`
			}
			if err := json.Unmarshal(line.Bytes(), &got); err != nil {
				t.Fatal(err)
			}
			wantExact := written
			if utf8.ValidString(written) {
				wantExact = ""
			}
			if got.Sum != "sum" || got.Stderr != "" || got.Stdout != string([]rune(written)) || string(got.Exact) != wantExact {
				t.Errorf("%q, %d before the end of a chunk: got %q", tail, short, strings.ReplaceAll(got.Stdout, "a", ""))
			}
		}
	}
}

func TestFailedWriteIsAnError(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	if new(Output).WriteResult(full, &launcher.Result{}) == nil {
		t.Error("the result was lost without an error")
	}
}
