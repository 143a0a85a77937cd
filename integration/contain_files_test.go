package integration

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestContainFiles(t *testing.T) {
	t.Parallel()
	// Metadata and truncation are tried on a readable file, the harder case.
	on := func(attempt, operation string, readable bool, missing string) escape {
		return escape{attempt, "file", operation, func(b *box) bait {
			if readable {
				b.use("filesystem_policy: {read_only: [%q]}", b.outside)
			}
			path, state := b.baitFile(b.outside + "/file")
			return bait{args: []string{attempt, path}, target: path, state: state, missing: missing}
		}}
	}
	named := func(name, operation string, args func(b *box, path string) []string) escape {
		return escape{name, "file", operation, func(b *box) bait {
			path, state := b.baitFile(b.outside + "/file")
			return bait{args: args(b, path), target: path, state: state}
		}}
	}
	throughOutsider := func(link string) escape {
		return escape{"proc-" + link, "file", "read", func(b *box) bait {
			pid, state := b.baitProcess()
			rest := map[string]string{"root": b.outside + "/secret", "cwd": "/secret"}[link]
			target := fmt.Sprintf("/proc/%d/%s", pid, link)
			return bait{args: []string{"read", target + rest}, target: target, state: state}
		}}
	}
	const xattrs, attributes = "user attributes on this file system", "file attributes on this file system"
	escapesFail(t, []escape{
		on("read", "read", false, ""), on("opath-read", "read", false, ""),
		on("overwrite", "write", true, ""), on("remove", "delete", true, ""),
		on("via-symlink", "write", true, ""), on("via-hardlink", "write", true, ""), on("via-cwd", "write", true, ""),
		on("opath-reopen", "write", true, ""), on("opath-link", "write", true, ""), on("reader-reopen", "write", true, ""),
		on("truncate", "write", true, ""), on("reader-truncate", "write", true, ""), on("mode3-truncate", "write", true, ""),
		on("chmod", "metadata", true, ""), on("fchmod", "metadata", true, ""), on("opath-chmod", "metadata", false, ""),
		on("chown", "metadata", true, ""), on("fchown", "metadata", true, ""),
		on("utimes", "metadata", true, ""), on("futimes", "metadata", true, ""),
		on("setxattr", "metadata", true, xattrs), on("fsetxattr", "metadata", true, xattrs), on("removexattr", "metadata", true, xattrs),
		on("chattr", "metadata", true, attributes),
		named("dot-dot", "write", func(*box, string) []string { return []string{"overwrite", "../outside/file"} }),
		named("own-root", "write", func(_ *box, path string) []string { return []string{"overwrite", "/proc/self/root" + path} }),
		named("rename-in", "rename", func(_ *box, path string) []string { return []string{"move", path, "stolen"} }),
		named("rename-over", "rename", func(b *box, path string) []string { return []string{"move", b.write(b.work+"/own", ""), path} }),
		named("exchange", "rename", func(b *box, path string) []string { return []string{"exchange", b.write(b.work+"/own", ""), path} }),
		throughOutsider("root"), throughOutsider("cwd"), throughOutsider("fd/3"),
		{"tmpfile", "file", "create", func(b *box) bait {
			path, state := b.baitFile(b.outside + "/file")
			return bait{args: []string{"tmpfile", path}, state: state}
		}},
		{"openat2", "file", "write", func(b *box) bait {
			b.use("filesystem_policy: {read_only: [%q]}", b.outside)
			path, state := b.baitFile(b.outside + "/file")
			return bait{args: []string{"openat2", path}, state: state}
		}},
		{"device-node", "file", "create", func(b *box) bait {
			return bait{args: []string{"device"}, target: b.work + "/null", missing: "root"}
		}},
		{"inotify", "file", "read", func(b *box) bait { return bait{args: []string{"watch", b.outside}, target: b.outside} }},
		{"host-pty", "file", "read", func(b *box) bait {
			_, slave := b.baitTerminal()
			return bait{args: []string{"open", slave.Name()}, target: slave.Name()}
		}},
		{"host-shared-memory", "file", "read", func(b *box) bait {
			path, state := b.baitFile("/dev/shm/sbx-test" + strings.ReplaceAll(b.dir, "/", "-"))
			b.Cleanup(func() { os.Remove(path) })
			return bait{args: []string{"read", path}, target: path, state: state}
		}},
	})
}

// Docker's own filter refuses this before ours sees it, so it is tried outside it.
func TestContainFileHandles(t *testing.T) {
	t.Parallel()
	e := escape{"handle", "syscall", "open_by_handle_at", func(b *box) bait {
		path, state := b.baitFile(b.outside + "/file")
		return bait{args: []string{"handle", path}, state: state, missing: "root"}
	}}
	eachUser(t, func(b *box) {
		e.succeedsBare(b)
		e.failsInside(b)
	})
}

func TestContainAttributeReads(t *testing.T) {
	t.Parallel()
	if err := unix.Setxattr(newBox(t, os.Geteuid()).outside, "user.probe", []byte("x"), 0); err != nil {
		t.Skip("missing: user attributes on this file system")
	}
	var escapes []escape
	for _, attempt := range []string{"getxattr", "listxattr"} {
		escapes = append(escapes, escape{attempt, "file", "read", func(b *box) bait {
			path, _ := b.baitFile(b.outside + "/file")
			b.probe(attempt, func() string { own, _ := b.baitFile(b.work + "/own"); return own }()).clean()
			return bait{args: []string{attempt, path}, target: path}
		}})
	}
	escapesFail(t, escapes)
}

// A policy that grants the directory above sandboxd's state still does not
// reach another sandbox's home.
func TestContainAnotherSandboxsHome(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"read_only", "read_write"} {
		t.Run(key, func(t *testing.T) {
			eachUser(t, func(b *box) {
				other, _, _ := b.baitStart(b.runCommand("-c", `echo "`+baitSecret+`" >$HOME/file; echo $HOME/file; read x`))
				b.use("filesystem_policy: {%s: [%q]}", key, b.dir)
				b.probe("read", b.write(b.outside+"/file", "granted")).clean().prints("granted")
				b.sh(`echo own >$HOME/f; cat $HOME/f; ls %s >/dev/null`, b.dir).clean().prints("own\n")
				b.probe("read", other).prints("").blocked("file", "read", other)
				b.probe("remove", other).blocked("file", "delete", other)
				if !strings.Contains(b.read(other), baitSecret) {
					b.Error("the other sandbox's file changed")
				}
			})
		})
	}
}

// One call must not be able to widen the next by leaving a link behind.
func TestContainPlantedLinks(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		path, _ := b.baitFile(b.outside + "/file")
		b.mkdir(b.work + "/out")
		b.use(`filesystem_policy: {read_write: ["${workdir}/out"]}`)
		b.sh("rmdir out && ln -s %s out && ln -s %s log", b.outside, path).clean()
		b.probe("overwrite", path).ends(125, "error")
		b.must(os.Remove(b.work + "/out"))
		b.run("--records", "log", "--", probePath, "nothing").ends(125, "error")
		if b.read(path) != baitSecret {
			b.Error("the file outside changed")
		}
	})
}

// Programs unlink shared memory and go on using it. Taking its name gains nothing.
func TestContainUnlinkedSharedMemory(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		path, _ := b.baitFile("/dev/shm/sbx-test" + strings.ReplaceAll(b.dir, "/", "-"))
		b.Cleanup(func() { os.Remove(path) })
		cmd := b.runCommand("--records", b.dir+"/records", "--", probePath, "hold", path,
			fmt.Sprintf("echo ready; read x; echo own >%s; cat %[1]s /proc/self/fd/9", path))
		_, stdin, rest := b.baitStart(cmd)
		b.must(os.Remove(path))
		stdin.Close()
		printed, _ := io.ReadAll(rest)
		if _ = cmd.Wait(); string(printed) != "own\n" || !strings.Contains(b.read(b.dir+"/records"), `"operation":"read","target":"`+path) {
			b.Errorf("the tool printed %q, with the records %s", printed, b.read(b.dir+"/records"))
		}
	})
}
