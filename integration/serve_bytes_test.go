package integration

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

type exactOutput struct {
	Stdout       string
	StdoutBase64 []byte `json:"stdout_base64"`
	StderrBase64 []byte `json:"stderr_base64"`
}

func (b *box) hasExactBytes(body, stdout, stderr string) {
	b.Helper()
	var got exactOutput
	b.must(json.Unmarshal([]byte(body), &got))
	if string(got.StdoutBase64) != stdout || string(got.StderrBase64) != stderr {
		b.Fatalf("want the exact bytes %q and %q in %s", stdout, stderr, body)
	}
}

func TestJSONAndServeKeepBytesThatAreNotText(t *testing.T) {
	b := newBox(t, os.Geteuid())
	b.hasExactBytes(b.capture(b.runCommand("--json", "-c", `printf 'caf\351'; printf 'é' >&2`)).stdout, "caf\xe9", "")

	s := b.serve()
	const input = `"stdin_base64": "AP/+gA=="`
	b.hasExactBytes(s.expect("POST /v1/runs", shellRequest("agent", "cat >&2; echo é", input), http.StatusOK, `"stdout":"é\n"`), "", "\x00\xff\xfe\x80")
	s.expect("POST /v1/runs", shellRequest("agent", "cat", input, `"stdin": "x"`), http.StatusBadRequest, "not both")
	s.expect("POST /v1/runs", shellRequest("agent", "cat", `"stdin_base64": "?"`), http.StatusBadRequest, "base64")
	s.expect("POST /v1/runs", shellRequest("agent", "cat", `"stdin": "\udcff"`), http.StatusBadRequest, "surrogate")
	s.sh("agent", "cat", `"stdin": "\ud83d\ude00", "task": "\ud83d"`).clean().prints("😀")

	next, _ := s.stream("agent", "cat", input)
	if line := next("stdout"); string(line.DataBase64) != "\x00\xff\xfe\x80" {
		t.Errorf("the stream gave %+v", line)
	}
	next("result")
}

func TestMCPShowsBytesThatAreNotTextAndDamagesNoFile(t *testing.T) {
	b := newBox(t, os.Geteuid())
	b.use("mcp: {shell: true}")
	latin := b.write(b.work+"/latin", "caf\xe9\n")
	plain := b.write(b.work+"/plain", "café\n")
	s := b.mcpConnect("")
	const shown = "caf\\xe9\n[Bytes that are not UTF-8 are shown as \\xNN.]"
	s.works("shell", `{"command": "cat latin"}`, shown)
	s.works("read_file", `{"path": "latin"}`, shown)
	s.says(<-s.start(b.Context(), "write_file", `{"path": "latin", "content": "caf\\xe9!\n"}`), "error: ", "only UTF-8")
	s.says(<-s.start(b.Context(), "edit_file", `{"path": "latin", "old_string": "caf", "new_string": "x"}`), "error: ", "only UTF-8")

	s.works("read_file", `{"path": "plain"}`, "café\n")
	s.says(<-s.start(b.Context(), "write_file", `{"path": "plain", "content": "caf\udce9"}`), "error: ", "surrogate")
	s.works("edit_file", `{"path": "plain", "old_string": "caf", "new_string": "th"}`, "Wrote")
	if b.read(latin) != "caf\xe9\n" || b.read(plain) != "thé\n" {
		t.Errorf("the files hold %q and %q", b.read(latin), b.read(plain))
	}
}

func TestServeFollowsRotatedRecordsAndGuardsThem(t *testing.T) {
	eachUser(t, func(b *box) {
		log := b.work + "/records.jsonl"
		s := b.serve("--records", log)
		s.sh("agent", "true", `"run_id": "first"`).clean()
		const tamper = "; echo forged >>records.jsonl; rm -f records.jsonl; echo fine >>other"
		next, _ := s.stream("agent", untilReleased+tamper, `"run_id": "across"`)
		next("stdout")

		b.must(os.Rename(log, log+".1"))
		b.must(s.cmd.Process.Signal(syscall.SIGHUP))
		b.baitAwait("a new records file", func() bool {
			_, err := os.Stat(log)
			return err == nil
		})
		s.release()
		s.result(string(next("result").Result)).blocked("file", "write", log)
		s.sh("agent", "true"+tamper, `"run_id": "last"`).blocked("file", "write", log)

		b.mentions(b.read(log+".1"), `"first"`, `"across"`)
		b.mentions(b.read(log), `"across"`, `"last"`)
		if strings.Contains(b.read(log), "forged\n") || strings.Contains(b.read(log+".1"), `"last"`) || b.read(b.work+"/other") != "fine\nfine\n" {
			b.Errorf("the new records are %s", b.read(log))
		}
	})
}
