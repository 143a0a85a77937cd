// Package integration tests the built binary on the real kernel, as root and as
// an ordinary user. Tests talk only to servers and signal only processes that
// they start.
package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// The binaries under test, and the directory that holds each test's files. It
// is outside /tmp, which the strict preset grants.
var sandboxdPath, probePath, testRoot string

func TestMain(m *testing.M) {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if err := chooseTests(); err != nil {
		return 0, err
	}
	stopIgnoringSignals()
	if testRoot, err = os.MkdirTemp("/var/tmp", "sbx-test-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(testRoot)
	if err := os.Chmod(testRoot, 0o755); err != nil {
		return 0, err
	}
	if sandboxdPath, err = build("SANDBOXD_BIN", "../cmd/sandboxd"); err != nil {
		return 0, err
	}
	if probePath, err = build("SANDBOXD_PROBE", "./probe"); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// stopIgnoringSignals is for tests that run in the background or under nohup.
// A child inherits an ignored signal, but not a handler, and some tests press Ctrl-C.
func stopIgnoringSignals() {
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// build returns the binary that a variable names, or else builds it.
func build(variable, pkg string) (string, error) {
	if path := os.Getenv(variable); path != "" {
		return filepath.EvalSymlinks(path)
	}
	path := filepath.Join(testRoot, "bin", filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-o", path, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return path, nil
}

// noteSources lists the product's directories. go test reuses a result until
// something that a running test looked at changes, and does not see the build.
var noteSources = sync.OnceFunc(func() {
	if os.Getenv("SANDBOXD_BIN") != "" {
		return
	}
	root, _ := filepath.Abs("..")
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
})
