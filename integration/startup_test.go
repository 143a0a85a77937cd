package integration

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

// Every call pays for every package's start-up code, whether it uses the package or not.
func TestNoPackageDoesMuchAtStartUp(t *testing.T) {
	t.Parallel()
	const mostAllocations = 400
	b := newBox(t, os.Geteuid())
	cmd := b.sandboxd("--version")
	cmd.Env = append(cmd.Env, "GODEBUG=inittrace=1")
	packages := regexp.MustCompile(`(?m)^init (\S+) .* (\d+) allocs$`).FindAllStringSubmatch(b.capture(cmd).stderr, -1)
	if len(packages) == 0 {
		t.Fatal("the runtime traced no package")
	}
	for _, traced := range packages {
		if count, _ := strconv.Atoi(traced[2]); count > mostAllocations {
			t.Errorf("%s allocates %d times at start-up, of at most %d", traced[1], count, mostAllocations)
		}
	}
}
