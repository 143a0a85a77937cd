package hook

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan"
)

// A harness tidies a path before it opens it, and each tool in its own way. So a
// name is allowed only if all that any mix of those steps makes of it is allowed.

const maxReadings = 256

// respelling is one such step.
type respelling func(name string) string

// readings returns the absolute paths that a name could mean.
func (j *judge) readings(name string) ([]string, error) {
	if len(name) >= unix.PathMax {
		return nil, fmt.Errorf("a path is longer than %d bytes", unix.PathMax-1)
	}
	absolute := func(name string) string { return plan.Absolute(j.dir(), name) }
	resolve := func(name string) string { return fsrules.Resolve(absolute(name)) }
	// The kernel follows a link before "..", and filepath.Clean does not.
	steps := append([]respelling{absolute, filepath.Clean, resolve}, j.harness.respellings...)
	names := []string{name}
	for i := 0; i < len(names); i++ {
		for _, step := range steps {
			if next := step(names[i]); !slices.Contains(names, next) {
				names = append(names, next)
			}
		}
		if len(names) > maxReadings || strings.Contains(names[i], "\x00") {
			return nil, fmt.Errorf("the path %.200q could mean too many things; write it plainly", name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !filepath.IsAbs(name) }), nil
}

// dir is where the harness starts a relative name.
func (j *judge) dir() string { return plan.Absolute(j.Workdir, cmp.Or(j.event.Dir, j.Workdir)) }

// isJavaScriptSpace is what trim and \s take for a space.
func isJavaScriptSpace(r rune) bool { return r == '\ufeff' || r != '\u0085' && unicode.IsSpace(r) }

func trimSpace(name string) string { return strings.TrimFunc(name, isJavaScriptSpace) }

func expandHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return os.Getenv("HOME") + name[1:]
	}
	return name
}

// dropMention takes the "@" off a name that was copied from a prompt.
func dropMention(name string) string {
	if rest, ok := strings.CutPrefix(name, "@"); ok {
		return strings.TrimLeft(rest, `/\`)
	}
	return name
}

func decodePercents(name string) string {
	decoded, err := url.PathUnescape(name)
	if err != nil {
		return name
	}
	return decoded
}

func fromFileURL(name string) string {
	u, err := url.Parse(strings.NewReplacer(`\`, "/", "\t", "", "\n", "", "\r", "").Replace(name))
	if err != nil || u.Scheme != "file" {
		return name
	}
	return u.Path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// hasEntry counts a link that leads nowhere, as git does for HEAD.
func hasEntry(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// isPlainName reports whether a text can be used as one name in a path.
func isPlainName(name string) bool {
	return filepath.IsLocal(name) && name != "." && !strings.Contains(name, "/")
}
