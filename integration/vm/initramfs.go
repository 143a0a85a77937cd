package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/sandboxd/sandboxd"

//go:embed guest
var guest embed.FS

// buildInitramfs returns the path of an archive, made in work, that runs plan.
func buildInitramfs(ctx context.Context, work string, plan []pass, from packages) (string, error) {
	root := filepath.Join(work, "root")
	files, err := fs.Sub(guest, "guest")
	if err != nil {
		return "", err
	}
	err = errors.Join(
		os.CopyFS(root, files),
		os.Chmod(filepath.Join(root, "init"), 0o755),
		os.WriteFile(filepath.Join(root, "opt/tests/passes"), []byte(script(plan, false)), 0o644),
		os.WriteFile(filepath.Join(root, "opt/tests/systemd-passes"), []byte(script(plan, true)), 0o644),
		addBusybox(ctx, root, from),
		addTests(ctx, root, plan, from.arch),
	)
	if err == nil && needsSystemd(plan) {
		err = addSystemd(ctx, root)
	}
	if err == nil && hasSuite(plan, "unit") {
		err = addUnit(ctx, root)
	}
	if err != nil {
		return "", err
	}
	archive := filepath.Join(work, "initramfs")
	// The chmod undoes the caller's umask, which could lock nobody out.
	pack := exec.CommandContext(ctx, "sh", "-c", `chmod -R u=rwX,go=rX . && find . | cpio --quiet -o -H newc -R 0:0 >"$1"`, "sh", archive)
	pack.Dir = root
	_, err = output(pack)
	return archive, err
}

func addBusybox(ctx context.Context, root string, from packages) error {
	path, err := from.file(ctx, "busybox-static", "./bin/busybox")
	if err != nil {
		return err
	}
	return copyProgram(path, filepath.Join(root, "bin/busybox"))
}

// addUnit installs the example's unit as it is, and sandboxd where that expects it.
func addUnit(ctx context.Context, root string) error {
	top, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module))
	if err != nil {
		return err
	}
	return errors.Join(
		copyProgram(filepath.Join(strings.TrimSpace(top), "examples/serve/sandboxd.service"), filepath.Join(root, "etc/systemd/system/sandboxd.service")),
		os.Chmod(filepath.Join(root, "etc/systemd/system/sandboxd.service"), 0o644),
		copyProgram(filepath.Join(root, "usr/bin/sandboxd"), filepath.Join(root, "usr/local/bin/sandboxd")))
}

func addTests(ctx context.Context, root string, plan []pass, arch string) error {
	type build struct{ verb, pkg, to string }
	var builds []build
	if hasSuite(plan, "cgroup") || hasSuite(plan, "systemd") {
		builds = append(builds, build{"test -c", "cgroup", "opt/tests/cgroup.test"})
	}
	if hasSuite(plan, "integration") || hasSuite(plan, "unit") {
		builds = append(builds,
			build{"test -c", "integration", "opt/tests/integration.test"},
			build{"build", "cmd/sandboxd", "usr/bin/sandboxd"},
			build{"build", "integration/probe", "usr/bin/probe"})
	}
	for _, b := range builds {
		args := append(strings.Fields(b.verb), "-ldflags=-s -w", "-o", filepath.Join(root, b.to), module+"/"+b.pkg)
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1")
		if _, err := output(cmd); err != nil {
			return err
		}
	}
	return nil
}

// addSystemd copies the host's systemd and D-Bus, with their libraries.
func addSystemd(ctx context.Context, root string) error {
	programs := []string{"/lib/systemd/systemd", "/usr/bin/dbus-daemon", "/usr/bin/dbus-send"}
	const executor = "/usr/lib/systemd/systemd-executor" // systemd 255 and later
	if _, err := os.Stat(executor); err == nil {
		programs = append(programs, executor)
	}
	listing, err := output(exec.CommandContext(ctx, "ldd", programs...))
	if err != nil {
		return fmt.Errorf("%winstall systemd and dbus, or leave systemd out of -suite", err)
	}
	for word := range strings.FieldsSeq(listing) {
		if filepath.IsAbs(word) {
			path := strings.TrimSuffix(word, ":") // ldd heads each list with the program
			if err := copyProgram(path, filepath.Join(root, path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func copyProgram(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o755)
}
