package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
)

func measureBuild(b *bench) error {
	const rounds = 21
	policy := b.buildPolicy("build")
	c, golang, python := b.cProject(), b.goProject(), b.pythonProject()
	if err := b.against("bare", c.seconds, rounds, trial{"A C build with `make -j2`", c.in(policy).seconds}); err != nil {
		return err
	}
	if err := b.against("bare", b.reseeded(golang), rounds, trial{"`go build`", b.reseeded(golang.in(policy))}); err != nil {
		return err
	}
	return b.against("bare", python.seconds, rounds, trial{"A Python `unittest` run", python.in(policy).seconds})
}

func (b *bench) buildPolicy(name string, more ...string) string {
	lines := []string{readOnly(b.goroot), "watch: all", `environment: {pass: ["GO*", CGO_ENABLED, XDG_CONFIG_HOME]}`}
	return b.policy(name, append(lines, more...)...)
}

// reseeded times a build of the Go project. Every package depends on the seed, so a
// new one has them all compiled and linked, while the standard library stays cached.
func (b *bench) reseeded(build job) contender {
	return func() (float64, error) {
		b.file("go/seed/seed.go", fmt.Sprintf("package seed\n\nconst Value = %d\n", rand.Int32()))
		return build.seconds()
	}
}

// repeat joins n copies of a template, with each copy's number for every "@".
func repeat(n int, template string) string {
	return strings.Join(generate(n, func(i int) string { return strings.ReplaceAll(template, "@", fmt.Sprint(i)) }), "")
}

func (b *bench) cProject() job {
	const units = 16
	for i := range units {
		b.file(fmt.Sprintf("c/unit%d.c", i), "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"+repeat(10, fmt.Sprintf(`
int unit%d_@(const char *text) {
	char line[64];
	int sum = @;
	for (size_t i = 0; i < strlen(text); i++)
		sum = sum %% 9973 * 31 + snprintf(line, sizeof line, "%%d", text[i] + sum) + atoi(line);
	return sum;
}
`, i)))
	}
	b.file("c/main.c", "int main(void) { return 0; }\n")
	b.file("c/Makefile", "CFLAGS = -O2\nmain: main.o"+repeat(units, " unit@.o")+"\n")
	return b.job(b.dir("c"), "make", "-j2", "--silent", "--always-make")
}

func (b *bench) goProject() job {
	const packages = 12
	for i := range packages {
		b.file(fmt.Sprintf("go/p%d/p.go", i), fmt.Sprintf("package p%d\n", i)+`import ("fmt"; "strings"; "project/seed")`+repeat(30, `
func F@(text string) (out string) {
	for i, word := range strings.Fields(text) {
		out += fmt.Sprint(i*@+seed.Value, strings.ToUpper(word))
	}
	return out
}
`))
	}
	b.file("go/go.mod", "module project\n\ngo 1.22\n")
	b.file("go/main.go", "package main\n"+repeat(packages, "import \"project/p@\"\n")+"func main() {\n"+repeat(packages, "println(p@.F0(\"a\"))\n")+"}\n")
	// In the sandbox's fresh HOME, telemetry would set itself up on every run.
	b.file("go/.config/go/telemetry/mode", "off")
	j := b.job(b.dir("go"), filepath.Join(b.goroot, "bin/go"), "build", "-buildvcs=false", "-o", "project", ".")
	j.env = append(j.env, "GOCACHE="+b.dir("go/.cache"), "XDG_CONFIG_HOME="+b.dir("go/.config"), "GOTOOLCHAIN=local", "GOPROXY=off", "CGO_ENABLED=0")
	return j
}

func (b *bench) pythonProject() job {
	for i := range 40 {
		b.file(fmt.Sprintf("python/test_%d.py", i), `import decimal, email.message, json, logging, pathlib, re, tempfile, unittest

class Case(unittest.TestCase):
    def test_file(self):
        with tempfile.TemporaryDirectory(dir=".") as directory:
            path = pathlib.Path(directory, "data")
            path.write_text("text")
            self.assertEqual(path.read_text(), "text")
`+repeat(10, `
    def test_@(self):
        rows = [{"id": n, "price": str(decimal.Decimal(n + @) / 7)} for n in range(300)]
        text = json.dumps(rows)
        self.assertEqual(json.loads(text), rows)
        self.assertEqual(len(re.findall(r'"id": \d+', text)), len(rows))
`))
	}
	return b.job(b.dir("python"), "python3", "-m", "unittest", "--quiet")
}
