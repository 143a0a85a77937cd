package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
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
	s.addGo()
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

// addGo lists the Go API. A type goes by the name that users write, so that it
// may be an alias of one that is declared elsewhere.
func (s *surface) addGo() {
	qualifiedName := regexp.MustCompile(`\w+\.\w+`)
	nameOf := map[string]string{}
	for name, kind := range promisedTypes {
		nameOf[kind.String()] = name
	}
	publicNames := func(kind reflect.Type) string {
		return qualifiedName.ReplaceAllStringFunc(kind.String(), func(declared string) string {
			return cmp.Or(nameOf[declared], declared)
		})
	}

	for name, function := range promisedFuncs {
		s.add("go func %s %s", name, publicNames(reflect.TypeOf(function)))
	}
	for name, value := range promisedConsts {
		s.add("go const %s %s = %#v", name, publicNames(reflect.TypeOf(value)), value)
	}
	for name, kind := range promisedTypes {
		s.add("go type %s %s", name, kind.Kind())
		if kind.Kind() == reflect.Func {
			s.add("go type %s is %s", name, publicNames(signature(kind)))
		}
		if kind.Kind() != reflect.Struct {
			continue
		}
		for _, field := range reflect.VisibleFields(kind) {
			if field.IsExported() {
				s.add("go field %s.%s %s %s", name, field.Name, publicNames(field.Type), field.Tag)
			}
		}
	}
}

// signature is a named function type without its name.
func signature(kind reflect.Type) reflect.Type {
	return reflect.FuncOf(slices.Collect(kind.Ins()), slices.Collect(kind.Outs()), kind.IsVariadic())
}
