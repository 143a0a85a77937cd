package gitconfig

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestJudgeChange(t *testing.T) {
	const pager = "[core]\npager = less\n"
	const overridden = "[submodule \"s\"]\nupdate = !secret\n"
	for _, tt := range []struct{ before, after, refused string }{
		{pager, "[user]\nname = A\n" + pager + "bare = false\n", ""},
		{pager, "\ufeff[CORE]Pager=\"less\"\r\n", ""},
		{pager, "", "core.pager"},
		{pager, pager + "pager = secret\n", "core.pager"},
		{pager + "editor = vi\n", "[core]\neditor = vi\npager = less\n", "core.editor"},
		{"[core]pager = a\\tb", "[core]pager = a\tb", "core.pager"},
		{overridden + "update = none\n", overridden, "submodule.*.update"},
		{"", overridden, "submodule.*.update"},
		{"", "[user] [core] hooksPath = secret", "core.hookspath"},
		{"", "[core]fsmonitor = secret", "core.fsmonitor"},
		{"", "[core]fsmonitor = false", ""},
		{"", "[core \"\"]bare = false", "core.*.bare"},
		{"", "[alias]st = status", "alias.st"},
		{"", "[include]path = secret", "include.path"},
		{"", "[credential \"https://u:secret@h\"]helper = x", "credential.*.helper"},
		{"", "[remote.o]uploadpack = secret", "remote.*.uploadpack"},
		{"", "[remote \"x::secret\"]fetch = a", "remote.*.fetch"},
		{"", "[branch \"b\"]merge = --upload-pack=secret", "branch.*.merge"},
		{"", "[url \"ex\"]insteadOf = a", "url.*.insteadof"},
		{"", "[url \"https://h/\"]insteadOf = git@h:", ""},
		{"", "[core]worktree = ../../../sub", ""},
		{"", "[core]worktree = /secret", "core.worktree"},
		{"", "[core]worktree = ../..", "core.worktree"},
		{"", "[branch \"b\"]\ndescription = \\\n[core] pager = secret", "branch.*.description"},
		{"", "#" + strings.Repeat(" ", 1022) + "[core] pager = secret", "line 1"},
		{"", "[user]\nname = a\x00b", "line 2"},
		{"", "[user]\nname = a\rb", "line 2"},
		{"", "[user", "line 1"},
		{"[user", "", "present file"},
	} {
		err := JudgeChange([]byte(tt.before), []byte(tt.after))
		if (err == nil) != (tt.refused == "") {
			t.Errorf("%q to %q: got %v, want %q refused", tt.before, tt.after, err, tt.refused)
		}
		if err != nil && (!strings.Contains(err.Error(), tt.refused) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q: %q must name %s, and no value", tt.after, err, tt.refused)
		}
	}
}

func TestOnlyURLsThatNeedNoHelperArePlain(t *testing.T) {
	plain := []string{"origin", ".", "../a b.git", "/a/b::c", "https://u:p%21@h/r", "git@h:o/r", "h:~u/r", "ssh://git@[::1]:22/r", "[::1]:r", "file:///r"}
	other := []string{"ext::sh", "::x", "x::https://h", "s3://b/r", "HTTPS://h", "-x", "-o:r", "ssh://-o/r", "u@-o:r", "ssh://`id`/r", "ssh://%2do/r", "$(id):r", "https://h/\n"}
	for _, url := range slices.Concat(plain, other) {
		if isPlainURL(url) != slices.Contains(plain, url) {
			t.Errorf("isPlainURL(%q) = %v", url, isPlainURL(url))
		}
	}
}

func TestWhatEverydayGitWritesIsHarmless(t *testing.T) {
	needGit(t)
	dir := t.TempDir()
	script := exec.Command("sh", "-exc", `
		git config --global protocol.file.allow always
		git init -b main lib; cd lib; git config user.name A; git config user.email a@b; git commit --allow-empty -m One
		git config uploadpack.allowFilter true; cd ..
		git init --bare --shared -b main origin.git; git init --object-format=sha256 new
		git clone -c user.name=A -c user.email=a@b lib app; cd app
		git remote set-url origin ../origin.git; git remote add --no-tags b git@h:o/r; git remote rename b c
		git submodule add "$HOME/lib" deps/lib; git commit -m Two; git push -u origin main; git branch -m trunk
		git worktree add ../tree; git sparse-checkout set --sparse-index deps; git config pull.rebase true; cd ..
		git clone --recurse-submodules origin.git all; git clone --mirror lib mirror.git
		git clone --depth 1 --filter=blob:none --sparse "file://$HOME/lib" partial`)
	script.Dir = dir
	script.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
	out, err := script.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var trees []string
	err = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !hasWord("config config.worktree", d.Name()) {
			return err
		}
		text, _ := os.ReadFile(path)
		trees = append(trees, WorkTrees(text)...)
		for _, err := range []error{JudgeChange(nil, text), JudgeChange(text, nil)} {
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		return nil
	})
	if err != nil || !slices.Contains(trees, "../../../../deps/lib") {
		t.Errorf("work trees %q, error %v", trees, err)
	}
}
