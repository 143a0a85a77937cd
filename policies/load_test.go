package policies

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return p
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadTexts(t *testing.T, texts ...string) (*Policy, error) {
	t.Helper()
	var files []string
	for _, text := range texts {
		files = append(files, writeFile(t, "p.yaml", "version: 1\n"+text))
	}
	return Load(files...)
}

func everything() string { return string(must(os.ReadFile("testdata/everything.yaml"))) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func TestDefaultIsStrict(t *testing.T) {
	p := must(Load())
	equal(t, "read_write", p.Filesystem.ReadWrite, []Path{{Text: "/tmp", Source: "strict:17", Optional: true}})
	equal(t, "read_public", texts(p.Filesystem.ReadPublic), []string{"/etc"})
	equal(t, "include_workdir", p.Filesystem.IncludeWorkdir, true)
	equal(t, "network, warnings and files", len(p.Network)+len(p.Warnings)+len(p.Files), 0)
	equal(t, "a bare file", mustParse(t, "version: 1").Filesystem, p.Filesystem)
	equal(t, "an empty section", mustParse(t, "version: 1\nfilesystem_policy: {}").Filesystem, Filesystem{})
}

func TestPlantedFileDoesNotShadowPreset(t *testing.T) {
	path := writeFile(t, "strict", "version: 1\nfilesystem_policy: {read_write: [/home]}")
	t.Chdir(filepath.Dir(path))
	equal(t, "preset", texts(must(Load("strict")).Filesystem.ReadWrite), []string{"/tmp"})
	file := must(Load("./strict"))
	equal(t, "file", file.Filesystem.ReadWrite, []Path{{Text: "/home", Source: "./strict:2"}})
	equal(t, "files", file.Files, []string{path})
}

func TestUnreadableSources(t *testing.T) {
	for source, want := range map[string]string{
		"strcit": `did you mean "strict"?`, "absent.yaml": "no such file", t.TempDir(): "is a directory", "/dev/zero": "larger than",
	} {
		if _, err := Load(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Load(%q): %v, want %s", source, err, want)
		}
	}
}

func TestEveryKeyIsRead(t *testing.T) {
	p := mustParse(t, everything())
	if len(p.Warnings) != 3 || strings.Count(Problems(p.Warnings).Error(), ": no credential ") != 3 {
		t.Errorf("want only the warnings about missing credentials, got %v", p.Warnings)
	}
	equal(t, "limits", p.Limits, Limits{90 * time.Second, 30 * time.Second, 1.5, 512 << 20, 256, 1000, 1 << 30, 0})
	equal(t, "process", p.Process, Process{"1000", "sandbox"})
	equal(t, "set", p.Environment.Set, map[string]string{"NO_COLOR": "1", "TOKEN": " dummy\n\tsecret\n", "EMPTY": ""})
	equal(t, "host", p.Network[1].Endpoints[0].Host, "db.test")
	equal(t, "tool", p.Network[0].Endpoints[4].Rules[0].Allow.Tool, &Matcher{Any: []string{"peek"}})
	shown := string(must(p.YAML()))
	for word := range strings.FieldsSeq(strings.NewReplacer("{", " ", "[", " ").Replace(everything())) {
		if strings.HasSuffix(word, ":") && word != "params:" && word != "port:" && !strings.Contains(shown, word) {
			t.Errorf("the effective policy has lost %s", word)
		}
	}
}

func TestMergeAddsGrantsAndKeepsRestrictions(t *testing.T) {
	a := "filesystem_policy: {read_only: [/a]}\nlimits: {memory: 1G, pids: 5}\nexec: {allow: [/a], shell: false}\nwatch: none\nlandlock: {compatibility: hard_requirement}"
	b := "filesystem_policy: {read_only: [/b, /a]}\nlimits: {memory: 2G, timeout: 1s}\nexec: {allow: [/b], shell: true}\nwatch: writes\nlandlock: {compatibility: best_effort}"
	for _, order := range [][]string{{a, b, ""}, {"", b, a}} {
		p := must(loadTexts(t, order...))
		equal(t, "read_only", slices.Sorted(slices.Values(texts(p.Filesystem.ReadOnly))), []string{"/a", "/b"})
		equal(t, "strict's grants", p.Filesystem.IncludeWorkdir || len(p.Filesystem.ReadWrite) > 0, false)
		equal(t, "limits", p.Limits, Limits{Timeout: time.Second, Memory: 1 << 30, Pids: 5})
		equal(t, "exec", len(p.Exec.Allow) == 2 && p.Exec.Restricted && p.Exec.NoShell, true)
		equal(t, "watch", p.Watch, WatchWrites)
		equal(t, "landlock", p.Landlock.HardRequirement, true)
	}
}

func TestMergeKeepsEntriesWithOneKeyApart(t *testing.T) {
	p := must(Load(writeFile(t, "a.yaml", withHost("")), writeFile(t, "b.yaml", withEndpoint("host: b.test, port: 1"))))
	equal(t, "keys", []string{p.Network[0].Key, p.Network[1].Key}, []string{"main", "main_2"})
}

func TestMergeFindsClashesBetweenFiles(t *testing.T) {
	for want, pair := range map[string][]string{
		"in an earlier policy": {"process: {run_as_user: 1}", "process: {run_as_user: 2}"},
		"needs watch: all":     {"on_violation: kill", "watch: none"},
		"differs in tls":       {withHost("")[len("version: 1\n"):], withHost("tls: skip")[len("version: 1\n"):]},
	} {
		if _, err := loadTexts(t, pair...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFragmentAddsToAnotherPolicy(t *testing.T) {
	file := writeFile(t, "f.yaml", strings.Replace(withHost(""), "version: 1", "preset: {name: a, description: b}", 1))
	equal(t, "warnings", len(must(validate(file))), 0)
	equal(t, "entries", len(must(Load("strict", file)).Network), 1)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	wide := func(order binary.AppendByteOrder, text string) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			out = order.AppendUint16(out, unit)
		}
		return string(out)
	}
	text := everything()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for name, saved := range map[string]string{
		"CRLF": crlf, "BOM": "\ufeff" + text, "UTF-16LE": wide(binary.LittleEndian, crlf), "UTF-16BE": wide(binary.BigEndian, text),
		"trailing marker": text + "---\n", "no final newline": strings.TrimSpace(text),
	} {
		equal(t, name, mustParse(t, saved), mustParse(t, text))
	}
}

func TestRedactedHidesValuesAndLeavesTheOriginal(t *testing.T) {
	p := mustParse(t, everything())
	if shown := string(must(json.Marshal(p.Redacted()))); strings.Contains(shown, "secret") || !strings.Contains(shown, "TOKEN") {
		t.Errorf("redacted: %s", shown)
	}
	equal(t, "original", strings.Contains(p.Environment.Set["TOKEN"], "secret"), true)
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"/a//b/": "/a/b", "~/a": "/h/a", "~": "/h", "${workdir}": "/w", "${workdir}/a": "/w/a", "**/.env": "/w/**/.env", "~a": "/w/~a",
	} {
		equal(t, text, Path{Text: text}.Expand("/w", "/h"), want)
	}
	equal(t, "without a home", Path{Text: "~/a"}.Expand("/w", ""), "")
}

func TestUnits(t *testing.T) {
	for _, text := range []string{"512M", "512m", "512MB", "512Mi", "512 MiB", "0.5GiB", "536870912", "524288k"} {
		equal(t, text, must(ParseSize(text)), 512<<20)
	}
	for _, text := range []string{"", "M", "0", "-1M", "1.5", "1e3", "1/2G", "0x10", "1X", "1MM", "1.2.3M", "9999999999T"} {
		if size, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d", text, size)
		}
	}
	equal(t, "a leading zero", must(ParseSize("010")), 10)
	for _, text := range []string{"90", "90s", "1.5m", "1m30s"} {
		equal(t, text, must(ParseDuration(text)), 90*time.Second)
	}
	for _, text := range []string{"1.5d", "1d12h", "36h"} {
		equal(t, text, must(ParseDuration(text)), 36*time.Hour)
	}
	for _, text := range []string{"", "0", "-1s", "soon", "1w", "d", "1day", "9999999999h"} {
		if d, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v", text, d)
		}
	}
}

func checkRoundTrip(t *testing.T, p *Policy) {
	t.Helper()
	shown := must(p.YAML())
	if len(shown) > maxFileBytes {
		return
	}
	again := mustParse(t, string(shown))
	if !bytes.Equal(must(again.YAML()), shown) || !bytes.Equal(must(json.Marshal(again)), must(json.Marshal(p))) {
		t.Fatalf("first:\n%s\nthen:\n%s", shown, must(again.YAML()))
	}
}

func TestJSONIsTheSameDocument(t *testing.T) {
	p := mustParse(t, everything())
	equal(t, "policy", string(must(mustParse(t, string(must(json.Marshal(p)))).YAML())), string(must(p.YAML())))
}

func FuzzWhatLoadsRoundTrips(f *testing.F) {
	for _, seed := range []string{everything(), "version: 1", "version: 1\nexec: {allow: []}\nfilesystem_policy: {}", withHost("protocol: rest, access: full"), "a: &a [*a]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := Parse("p.yaml", data); err == nil {
			checkRoundTrip(t, p)
		}
	})
}

func FuzzAnyTextRoundTrips(f *testing.F) {
	for _, seed := range []string{"null", "~", "<<", "010", "1e3", "yes", "a: b", " #", "*", "2001-01-01", "\n a\n", "\u00a0", "'\"", "- a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := string(must(json.Marshal(text)))
		for _, form := range []string{"environment: {set: {A: @}}", "environment: {set: {@: a}}", "protect: {hidden: [@]}", "network_policies: {@: {name: @}}"} {
			if p, err := Parse("p.yaml", []byte("version: 1\n"+strings.ReplaceAll(form, "@", quoted))); err == nil {
				checkRoundTrip(t, p)
			}
		}
	})
}

// TestCorpus checks other people's policies, which are not ours to distribute.
// SANDBOXD_CORPUS names a directory of them. Its SOURCES.tsv has a header line,
// then each file's name in the first column and a verdict in the sixth.
func TestCorpus(t *testing.T) {
	dir := os.Getenv("SANDBOXD_CORPUS")
	if dir == "" {
		return
	}
	rows := strings.Split(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "SOURCES.tsv"))))), "\n")
	for _, row := range rows[1:] {
		columns := strings.Split(row, "\t")
		file, verdict := filepath.Join(dir, columns[0]), columns[5]
		t.Run(columns[0], func(t *testing.T) {
			_, err := validate(file)
			if err == nil {
				checkRoundTrip(t, must(Load("strict", file)))
				return
			}
			t.Log(err)
			for line := range strings.Lines(err.Error()) {
				expected := strings.Contains(line, "unfilled placeholder")
				if !expected && verdict != "template" {
					t.Error(line)
				}
			}
		})
	}
}

func BenchmarkLoadStrict(b *testing.B) {
	for b.Loop() {
		must(Load())
	}
}

func validate(source string) (warnings []Problem, err error) {
	p, problems := Examine(source)
	if len(problems) > 0 {
		err = problems
	}
	return p.Warnings, err
}
