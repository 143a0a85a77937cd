package paths

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestStepsIncludeEveryLinkOnTheWay(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	for link, target := range map[string]string{"a": "b", "b": dir + "/missing/../c", "loop": "loop"} {
		err := os.Symlink(target, dir+"/"+link)
		if err != nil {
			t.Fatal(err)
		}
	}
	steps := Steps(dir + "/a/file")
	for _, name := range []string{"a", "b", "missing", "c", "c/file"} {
		if !slices.Contains(steps, dir+"/"+name) {
			t.Errorf("%q lacks %s", steps, name)
		}
	}
	if !slices.Contains(Steps(dir+"/loop"), dir+"/loop") {
		t.Error("a loop has no steps")
	}
}
