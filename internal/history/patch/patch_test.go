package patch

import (
	"errors"
	"strings"
	"testing"
)

func TestBoundedOutputKeepsWholeParts(t *testing.T) {
	var text strings.Builder
	out := &output{to: &text, maxBytes: 10}
	for _, part := range []string{"one\n", "far too long\n", "three\n"} {
		out.add([]byte(part))
	}
	err := out.finish()
	want := "one\nthree\n# Too long to show: 1 change left out. See sandboxd diff.\n"
	if text.String() != want || !errors.Is(err, ErrTruncated) {
		t.Errorf("got %q, %v", text.String(), err)
	}
}

func TestNamesThatGitReserves(t *testing.T) {
	for name, want := range map[string]bool{
		".git/HEAD": true, "sub/.git": true, ".GIT/x": true, "git~1": true, ".git. /x": true, `a\.git`: true, ".git:x": true,
		".gitignore": false, "a.git/x": false, ".gitmodules": false,
	} {
		if isReservedByGit(name, false) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
	if !isReservedByGit(".gitmodules", true) {
		t.Error("git refuses a link named .gitmodules")
	}
}
