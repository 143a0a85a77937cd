package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const (
	moduleRoot = "../.."
	modulePath = "github.com/sandboxd/sandboxd/"
)

// layers lists the folders from the top down. A package may import from its own
// layer and from those below it.
var layers = [][]string{
	{"cmd"},
	{"internal/harness", "internal/workbench"},
	{"launcher"},
	{"internal/sandbox", "internal/egress", "internal/tools"},
	{"internal/plan", "internal/events", "internal/history", "internal/secrets"},
	{"fsrules", "netrules", "cgroup", "records", "internal/grant", "policies"},
	{"internal/base"},
}

// depthOf returns the index of the layer that holds a package, or -1.
func depthOf(pkg string) int {
	return slices.IndexFunc(layers, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool {
			return pkg == folder || strings.HasPrefix(pkg, folder+"/")
		})
	})
}

func TestImportsRunDownTheLayers(t *testing.T) {
	for _, file := range productFiles(t) {
		depth := depthOf(path.Dir(file))
		if depth < 0 {
			t.Errorf("%s is in no layer", file)
			continue
		}
		for _, imported := range ourImports(t, file) {
			if depthOf(imported) < depth {
				t.Errorf("%s imports %s, which is not in its layer or a lower one", file, imported)
			}
		}
	}
}

func TestInternalStaysEasyToSurvey(t *testing.T) {
	const maxEntries = 12
	entries, err := os.ReadDir(path.Join(moduleRoot, "internal"))
	if err != nil {
		t.Fatal(err)
	}
	if len(entries) > maxEntries {
		t.Errorf("internal/ has %d entries; group them into at most %d", len(entries), maxEntries)
	}
}

// productFiles lists the Go files that are not tests, whatever their build tags.
func productFiles(t *testing.T) []string {
	var files []string
	err := fs.WalkDir(os.DirFS(moduleRoot), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || name == "integration" || entry.Name() == "testdata" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			files = append(files, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(files, "cmd/sandboxd/main.go") {
		t.Fatalf("%s is not the root of the module", moduleRoot)
	}
	return files
}

// ourImports returns the packages of this module that a file imports.
func ourImports(t *testing.T, file string) []string {
	parsed, err := parser.ParseFile(token.NewFileSet(), path.Join(moduleRoot, file), nil, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	var packages []string
	for _, spec := range parsed.Imports {
		if pkg, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), modulePath); ours {
			packages = append(packages, pkg)
		}
	}
	return packages
}
