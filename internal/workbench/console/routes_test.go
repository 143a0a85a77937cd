package console

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryRouteIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/console-api.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented, served []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+) ([^`?]+)").FindAllStringSubmatch(string(page), -1) {
		documented = append(documented, row[1]+" /"+row[2])
	}
	for _, route := range new(Console).table() {
		served = append(served, strings.NewReplacer("{key}", "KEY", "{name}", "NAME", "{id}", "ID").Replace(route.pattern))
	}
	slices.Sort(documented)
	slices.Sort(served)
	if !slices.Equal(documented, served) {
		t.Errorf("the manual has\n%q\nand the console\n%q", documented, served)
	}
}
