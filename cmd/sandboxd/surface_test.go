package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandboxd/sandboxd/policies"
)

const surfaceFile = "testdata/surface.txt"

var promise = flag.Bool("promise", false, "add what is new to "+surfaceFile)

// Each line of the surface is a promise to users, so -promise only ever adds.
func TestSurfaceOnlyGrows(t *testing.T) {
	s := surface{T: t}
	for _, pkg := range []string{"cgroup", "fsrules", "launcher", "netrules", "policies", "records"} {
		s.addPackage(pkg)
	}
	s.addCommand(rootCommand(nil))
	s.addMembers("policy", []byte(policies.Schema()))
	s.addMembers("serve", s.read("../../internal/harness/server/openapi.json"))
	presets, _ := filepath.Glob("../../policies/presets/*.yaml")
	for _, name := range presets {
		s.add("preset %s", strings.TrimSuffix(filepath.Base(name), ".yaml"))
	}

	promised := strings.FieldsFunc(string(s.read(surfaceFile)), func(c rune) bool { return c == '\n' })
	for _, line := range promised {
		if !slices.Contains(s.lines, line) {
			t.Errorf("this was promised, and is gone or changed: %s", line)
		}
	}
	for _, line := range s.lines {
		if !*promise && !slices.Contains(promised, line) {
			t.Errorf("this is new; if users may count on it for good, run this test with -promise: %s", line)
		}
	}
	if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, s.lines)))); *promise {
		s.must(os.WriteFile(surfaceFile, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	}
}

type surface struct {
	*testing.T
	lines []string
}

func (s *surface) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *surface) read(name string) []byte {
	data, err := os.ReadFile(name)
	s.must(err)
	return data
}

func (s *surface) add(format string, args ...any) {
	s.lines = append(s.lines, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (s *surface) addCommand(cmd *cobra.Command) {
	s.add("command %s", cmd.CommandPath())
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		s.add("command %s --%s %s %s", cmd.CommandPath(), f.Name, f.Value.Type(), f.Shorthand)
	})
	for _, child := range cmd.Commands() {
		s.addCommand(child)
	}
}

// addMembers lists the routes, keys, types and words of a JSON Schema or an OpenAPI description.
func (s *surface) addMembers(at string, value json.RawMessage) {
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case json.Unmarshal(value, &members) == nil && members != nil:
		for key, member := range members {
			if prose := member[0] == '"' && slices.Contains([]string{"description", "summary", "title"}, key); !prose && key != "info" {
				s.addMembers(strings.TrimSuffix(at+" "+key, " properties"), member)
			}
		}
	case json.Unmarshal(value, &items) == nil && items != nil:
		for _, item := range items {
			s.addMembers(at, item)
		}
	default:
		s.add("%s %s", at, value)
	}
}

func (s *surface) addPackage(pkg string) {
	names, _ := filepath.Glob("../../" + pkg + "/*.go")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		s.must(err)
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				s.addFunc(pkg, decl)
			case *ast.GenDecl:
				s.addSpecs(pkg, decl)
			}
		}
	}
}

func (s *surface) addFunc(pkg string, f *ast.FuncDecl) {
	owner := ""
	if f.Recv != nil {
		owner = types.ExprString(f.Recv.List[0].Type) + "."
	}
	if f.Name.IsExported() && (owner == "" || ast.IsExported(strings.TrimPrefix(owner, "*"))) {
		s.add("go %s func %s%s(%s) %s", pkg, owner, f.Name, typesOf(f.Type.Params), typesOf(f.Type.Results))
	}
}

// typesOf leaves out the names, which no caller depends on.
func typesOf(list *ast.FieldList) string {
	var all []string
	for i := 0; list != nil && i < len(list.List); i++ {
		all = append(all, slices.Repeat([]string{types.ExprString(list.List[i].Type)}, max(1, len(list.List[i].Names)))...)
	}
	return strings.Join(all, ", ")
}

func (s *surface) addSpecs(pkg string, decl *ast.GenDecl) {
	for position, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for i, name := range spec.Names {
				value := fmt.Sprint("iota ", position)
				if i < len(spec.Values) {
					value = types.ExprString(spec.Values[i])
				}
				if name.IsExported() {
					s.add("go %s %s %s = %s", pkg, decl.Tok, name, value)
				}
			}
		case *ast.TypeSpec:
			if spec.Name.IsExported() {
				s.addType(pkg, spec)
			}
		}
	}
}

func (s *surface) addType(pkg string, spec *ast.TypeSpec) {
	fields, ok := spec.Type.(*ast.StructType)
	if !ok {
		s.add("go %s type %s %s", pkg, spec.Name, types.ExprString(spec.Type))
		return
	}
	s.add("go %s type %s struct", pkg, spec.Name)
	for _, field := range fields.Fields.List {
		tag, kind := "", types.ExprString(field.Type)
		if field.Tag != nil {
			tag = field.Tag.Value
		}
		if field.Names == nil {
			s.add("go %s type %s embeds %s", pkg, spec.Name, kind)
		}
		for _, name := range field.Names {
			if name.IsExported() {
				s.add("go %s field %s.%s %s %s", pkg, spec.Name, name, kind, tag)
			}
		}
	}
}
