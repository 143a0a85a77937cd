package gitconfig

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var awkwardTexts = []string{
	"", "[a]\nb=c", "\ufeff[a]\r\nb = c\r\n", "\xef\xbb[a]\nb=c", "\n\ufeff[a]\nb=c", "[A.B]C=D", "[A.B \"C\"]d",
	"[a]b=1\n[c] [d]e", "[a \"b\\\"\\x\"]c=d", "[a \"b\" ]c", "[a\n\"b\"]c", "[a\r\"b\"]c", "[ \"b\"]c", "[]a", "[a \"\"]b",
	"a=b", "[a]b c", "[a]b #c", "[a]b\r=c", "[a]1b=c", "[a]b_c=d", "[a]b=c\rd=e", "#\r[a]b=c", "[a]b=c\r", "[a]\fb=c", "[a]b=\vc\f",
	"[a]b=c \\\n  d", "[a]b=c\\\r\n[d]", "[a]b=c\\", "[a]b=c #\\\nd=e", "[a]b=\"c\nd\"", "[a]b=\"c;\"d ;e", "[a]b= \"\" c \"\"",
	"[a]b=c\t \td\t", "[a]b=\\t\\b\\n\\\\\\\"", "[a]b=\\r", "[a]b=c\x00d\ne=f", "[core \"pager\x00\"]x=y", "[a]\x00b=c", "[a]b=\xff",
}

func needGit(t testing.TB) {
	_, err := exec.LookPath("git")
	if err != nil {
		t.Skip("missing: git")
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func compareWithGit(t *testing.T, file, text string) {
	write(t, file, text)
	want, gitErr := exec.Command("git", "config", "--file", file, "--no-includes", "--list", "-z").Output()
	entries, err := parse([]byte(text))
	if (err == nil) != (gitErr == nil) {
		t.Fatalf("%q: we say %v, and git says %v", text, err, gitErr)
	}
	var got, gotOld string
	for _, e := range entries {
		if e.bare {
			got += e.key + "\x00"
			gotOld += e.key + "\x00"
			continue
		}
		got += e.key + "\n" + e.value + "\x00"
		gotOld += e.key + "\n" + e.oldValue + "\x00"
	}
	if err == nil && got != string(want) && gotOld != string(want) {
		t.Fatalf("%q: we read %q, and git reads %q", text, got, want)
	}
}

func TestParserAgreesWithGit(t *testing.T) {
	needGit(t)
	file := t.TempDir() + "/config"
	for _, text := range awkwardTexts {
		compareWithGit(t, file, text)
	}
	pieces := []string{"\n", "\nk=", "\nK = v", "\r", "\r\n", " ", "\t", "\\\n", "\\\\", "\\", "\"", "\" \"", "#", ";", "[b]", "\n[c \"D\"]", "n", "\x00"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := "[a]k="
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		compareWithGit(t, file, text)
	}
}

func FuzzParserAgreesWithGit(f *testing.F) {
	needGit(f)
	for _, text := range awkwardTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) <= maxKeyBytes {
			compareWithGit(t, t.TempDir()+"/config", text)
		}
	})
}

func TestParseErrorsGiveTheLineOrTheLimit(t *testing.T) {
	for text, want := range map[string]string{
		"[a]\nb=c\nd=\"secret\n":        "line 3 is not valid git configuration",
		strings.Repeat(" ", MaxBytes+1): "it is larger than 4 MiB",
	} {
		_, err := parse([]byte(text))
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
