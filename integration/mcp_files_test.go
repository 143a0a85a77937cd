package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s *mcpSession) rewrites(path, content string) {
	s.Helper()
	s.works("read_file", fmt.Sprintf(`{"path": %q}`, path), "")
	s.works("write_file", fmt.Sprintf(`{"path": %q, "content": %q}`, path, content), "Wrote")
}

func TestMCPReplacesAFileWholeOrNotAtAll(t *testing.T) {
	eachUser(t, func(b *box) {
		single := b.write(b.outside+"/single", "old")
		b.use("limits: {file_size: 4KiB}\nprotect: {read_only: [kept, unmade]}\nfilesystem_policy: {read_write: [%q]}", single)
		script := b.write(b.work+"/script", "old")
		b.must(os.Chmod(script, 0o750))
		b.must(os.Symlink("script", b.work+"/link"))
		b.must(os.Link(b.write(b.work+"/linked", "old"), b.work+"/twin"))
		b.write(b.work+"/kept", "old")
		reader, err := os.Open(script)
		b.must(err)
		defer reader.Close()
		s := b.mcpConnect("")

		for _, path := range []string{"link", "linked", "../outside/single"} {
			s.rewrites(path, "new")
			s.fails("write_file", fmt.Sprintf(`{"path": %q, "content": %q}`, path, strings.Repeat("x", 8<<10)), "")
			s.holds(path, "new")
		}
		s.holds("script", "new")
		s.holds("twin", "new")
		if info, _ := os.Stat(script); info.Mode() != 0o750 {
			b.Errorf("the mode became %v", info.Mode())
		}
		// No write ever touched the old file, so no kill could have left it half changed.
		if old, _ := io.ReadAll(reader); string(old) != "old" {
			b.Errorf("the old file was changed to %q", old)
		}
		s.fails("write_file", fmt.Sprintf(`{"path": "large", "content": %q}`, strings.Repeat("x", 8<<10)), "")

		s.works("read_file", `{"path": "kept"}`, "old")
		s.fails("write_file", `{"path": "kept", "content": "new"}`, "blocked write "+b.work+"/kept")
		s.fails("write_file", `{"path": "unmade", "content": "new"}`, "blocked create "+b.work+"/unmade")
		s.await(`"violation"`, b.work+"/unmade")
		s.holds("kept", "old")
		if names, _ := filepath.Glob(b.work + "/*"); len(names) != 5 {
			b.Errorf("want the five files, got %q", names)
		}
		if strings.Contains(b.read(s.log), ".sandboxd-") {
			b.Error("a record has the staging name")
		}
	})
}

func TestMCPFileToolsShareTheShellsDirectories(t *testing.T) {
	eachUser(t, func(b *box) {
		b.use("mcp: {shell: true}\nfilesystem_policy: {read_write: [/tmp]}")
		s := b.mcpConnect("")
		inTmp := s.shellOutput("mktemp -u /tmp/mcp-test-XXXXXXXX")
		b.Cleanup(func() {
			made, _ := filepath.Glob(inTmp + "*")
			for _, path := range made {
				os.RemoveAll(path)
			}
		})
		s.shellOutput("mkdir " + inTmp + "-dir")
		for _, prefix := range []string{"~/", s.shellOutput("echo $TMPDIR/"), inTmp + "-", inTmp + "-dir/", inTmp + "-newdir/"} {
			s.works("write_file", `{"path": "`+prefix+`ours", "content": "#!/bin/sh\necho written"}`, "Wrote")
			s.works("shell", `{"command": "chmod +x `+prefix+`ours && `+prefix+`ours"}`, "written")
			s.rewrites(prefix+"ours", "#!/bin/sh\necho rewritten")
			s.works("shell", `{"command": "`+prefix+`ours"}`, "rewritten")
			s.shellOutput("echo made >" + prefix + "theirs")
			s.works("read_file", `{"path": "`+prefix+`theirs"}`, "made")
			s.works("edit_file", `{"path": "`+prefix+`theirs", "old_string": "made", "new_string": "edited"}`, "Wrote")
			s.works("shell", `{"command": "cat `+prefix+`theirs && rm `+prefix+`theirs"}`, "edited")
		}

		// Another program's entry, which the policy grants by name.
		b.use("filesystem_policy: {read_write: [%q]}", b.write(inTmp+"-granted", "old"))
		granted := b.mcpConnect("")
		granted.works("shell", `{"command": "cat `+inTmp+`-granted"}`, "old")
		granted.rewrites(inTmp+"-granted", "new")
		granted.works("shell", `{"command": "echo er >>`+inTmp+`-granted; cat `+inTmp+`-granted"}`, "newer")

		s.shellOutput("echo private >~/note")
		note := s.shellOutput("echo ~/note")
		other := b.mcpConnect("")
		other.shellOutput("true")
		other.fails("read_file", `{"path": "`+note+`"}`, "blocked read")
	})
}
