package recordfile

import (
	"os"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestOnlyANewFileSucceedsARotatedOne(t *testing.T) {
	for name, plant := range map[string]func(target, name string) error{"symlink": os.Symlink, "hard link": os.Link} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			file, err := Open("records")
			must(t, err)
			write := func(text string) error {
				_, err := file.Write([]byte(text))
				return err
			}
			must(t, os.WriteFile("other", nil, 0o600))
			must(t, os.Rename("records", "rotated"))
			must(t, plant("other", "records"))
			must(t, write("1"))
			holds(t, "rotated", "1")

			must(t, os.Remove("rotated"))
			if write("2") == nil {
				t.Error("a record went to a deleted file without an error")
			}
			holds(t, "other", "")

			must(t, os.Remove("records"))
			must(t, write("3"))
			holds(t, "records", "3")
		})
	}
}
