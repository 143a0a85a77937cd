package records

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
)

func compressed(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write([]byte(text)); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReadTakesRecordsAsOtherProgramsLeaveThem(t *testing.T) {
	const indented = "{\r\n  \"v\": 1,\r\n  \"type\": \"run_end\"\r\n}"
	lines := compressed(t, whole+"\n"+posing+"\n")
	for _, c := range []struct{ name, input, want string }{
		{"gzip", lines, "1 violation; 2 approval"},
		{"gzip files joined", lines + compressed(t, whole), "1 violation; 2 approval; 3 violation"},
		{"gzip cut short", lines[:len(lines)-4], "1 violation; 2 approval; line 3: the file is cut short"},
		{"gzip damaged", lines[:len(lines)-4] + "\xff\xff\xff\xff", "1 violation; 2 approval; gzip: invalid checksum"},
		{"byte order mark", "\ufeff" + whole, "1 violation"},
		{"array", "[" + whole + "," + posing + "]", "1 violation; 1 approval"},
		{"indented array in gzip", compressed(t, "[\n"+indented+",\n"+indented+"\n]\n"), "2 run_end; 6 run_end"},
		{"indented records", indented + "\n" + indented + "\n", "1 run_end; 5 run_end"},
		{"empty array", "[ ]\n", ""},
		{"array with other values", "[" + whole + `,null,` + whole + "]", `1 violation; line 1: not a record: it needs "v" and "type"; 1 violation`},
		{"array cut inside a record", "[" + whole + ",\n" + posing[:60], "1 violation; line 2: the file is cut short"},
		{"array cut between records", "[" + whole + ",", "1 violation; line 1: the file is cut short"},
		{"oversize in an array", `[{"a":"` + strings.Repeat("x", maxLineBytes) + `"},` + whole + "]", "line 1: longer than 8 MiB; 1 violation"},
		{"a log line first", "[INFO] started\n" + whole, "line 1: torn, or not JSON; 2 violation"},
		{"torn after one byte", "{\n" + whole, "line 1: torn, or not JSON; 2 violation"},
	} {
		if got := transcript(c.input); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
