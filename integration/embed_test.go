package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// buildElsewhere builds a program in a module of its own, from the module cache alone.
func buildElsewhere(t *testing.T, source string) string {
	b := newBox(t, os.Geteuid())
	b.need("go")
	root, err := filepath.Abs("..")
	b.must(err)
	_, requirements, _ := strings.Cut(b.read("../go.mod"), "\n")
	b.write(b.work+"/go.mod", fmt.Sprintf("module example.test/harness\n%s\nrequire %[2]s v0.0.0\nreplace %[2]s => %q\n", requirements, "github.com/sandboxd/sandboxd", root))
	b.write(b.work+"/go.sum", b.read("../go.sum"))
	b.write(b.work+"/main.go", source)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", "program", ".")
	cmd.Dir, cmd.Env = b.work, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
	if out := b.capture(cmd); out.status != 0 {
		t.Fatalf("build: %s", out.stderr)
	}
	return b.work + "/program"
}

func TestEmbeddedRunsLeaveTheHostAlone(t *testing.T) {
	source, err := os.ReadFile("testdata/embedder/main.go")
	if err != nil {
		t.Fatal(err)
	}
	program := buildElsewhere(t, string(source))
	eachUser(t, func(b *box) {
		const want = `concurrent runs kept their own stdio, status and violations
during a run, the host's handler got: terminated
cancelled: 137 true tool gone: true
afterwards, the host's handler got: terminated
children: exit status 7 <nil>
others: no child processes
`
		if out := b.capture(b.command(program, b.outside)); out != (output{stdout: want}) {
			b.Fatalf("got %+v", out)
		}
		if denied, _ := os.ReadDir(b.outside); len(denied) > 0 || b.read(b.work+"/15") != "in15" {
			b.Fatalf("want writes in the workdir alone, got %v outside", denied)
		}
	})
}

func TestManualGo(t *testing.T) {
	page, err := os.ReadFile("../docs/go.md")
	if err != nil {
		t.Fatal(err)
	}
	block := func(language string) string {
		_, text, _ := strings.Cut(string(page), "```"+language+"\n")
		text, _, _ = strings.Cut(text, "```")
		return text
	}
	program := buildElsewhere(t, block("go"))
	eachUser(t, func(b *box) {
		if out := b.capture(b.command(program)); out != (output{stdout: block("text")}) {
			b.Fatalf("got %+v", out)
		}
	})
}

func TestEmbeddedRunsKeepTheDescriptorLimit(t *testing.T) {
	b := newBox(t, os.Geteuid())
	program := buildElsewhere(t, b.read("testdata/filelimit/main.go"))
	const lowered = `ulimit -Sn 200; exec "$@"`
	b.gives(b.capture(b.command("/bin/sh", "-c", lowered, "sh", program)), output{stdout: "tool: 200\nchild: 200\nchanged: false\n"})
	b.wrap = []string{"/bin/sh", "-c", lowered, "sh"}
	b.sh("ulimit -Sn").clean().prints("200\n")
}
