package hook

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

func TestQuotedWordsSurviveRealShells(t *testing.T) {
	pieces := []string{"'", `"`, `\`, "\n", "\r", " ", "\t", "$", "$(echo x)", "`", "${a}", "!", "*", "?", "~", "#", ";", "&", "|",
		"{a,b}", "=", "-", "a", "é", "\u2028", "\x01", "\x7f", `'\''`, "$'"}
	random := rand.New(rand.NewPCG(1, 2))
	words := append([]string{""}, pieces...)
	for range 3000 {
		var word []byte
		for range random.IntN(12) {
			if random.IntN(4) == 0 {
				word = append(word, byte(1+random.IntN(255)))
			} else {
				word = append(word, pieces[random.IntN(len(pieces))]...)
			}
		}
		words = append(words, string(word))
	}
	for _, shell := range []string{"bash", "dash"} {
		for _, locale := range []string{"C", "C.UTF-8"} {
			t.Run(shell+"/"+locale, func(t *testing.T) {
				if _, err := exec.LookPath(shell); err != nil {
					t.Skip("missing: " + shell)
				}
				cmd := exec.Command(shell)
				cmd.Dir, cmd.Env, cmd.Stdin = t.TempDir(), []string{"LC_ALL=" + locale}, strings.NewReader(`printf '%s\0' `+join(words))
				out, err := cmd.Output()
				got := strings.Split(string(out), "\x00")
				if err != nil || len(got) != len(words)+1 {
					t.Fatalf("sent %d words and got %d: %v", len(words), len(got)-1, err)
				}
				for i, word := range words {
					if got[i] != word {
						t.Fatalf("%q came back as %q", word, got[i])
					}
				}
			})
		}
	}
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("broken") }

func TestPanicIsAnError(t *testing.T) {
	var out strings.Builder
	if err := Answer(Config{Harness: "claude"}, panickingReader{}, &out); err == nil || !strings.Contains(err.Error(), "broken") || out.Len() > 0 {
		t.Fatalf("got %v and %q", err, &out)
	}
}

func TestHangIsAnError(t *testing.T) {
	if within(time.Nanosecond, func() error { <-t.Context().Done(); return nil }) == nil {
		t.Fatal("want an error")
	}
}

func TestContextIsBounded(t *testing.T) {
	text := describe(&launcher.Result{Violations: []records.Violation{{Kind: records.File, Target: strings.Repeat("x", 2*maxContextBytes)}}})
	if len(text) > maxContextBytes+200 || !strings.Contains(text, "blocked") {
		t.Fatalf("got %d bytes: %.200s", len(text), text)
	}
}
