package gitconfig

import (
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"
)

func TestPlacesOf(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/.git/config", `[include]
		path = ../shared
		path = fifo
		[includeIf "onbranch:never"] path = ~/absent
		[core] hooksPath = .husky/_
		fsmonitor = tools/watch --fast
		pager = less
		[alias] a = "!cd x && A=b python3 -u lint.py docs/a"
		b = log origin/main`)
	write(t, dir+"/shared", "[include]path = shared\n[core]hooksPath = ~/hooks")
	err := syscall.Mkfifo(dir+"/.git/fifo", 0o600)
	if err != nil {
		t.Fatal(err)
	}
	got := PlacesOf([]string{dir + "/missing", dir + "/.git/config"}, dir, dir+"/home")
	want := Places{
		Hooks:    []string{dir + "/.husky/_", dir + "/home/hooks"},
		Includes: []string{dir + "/shared", dir + "/.git/fifo", dir + "/home/absent"},
		Programs: []string{dir + "/tools/watch", dir + "/lint.py"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func clearVariables(t *testing.T) {
	for _, name := range []string{"GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
}

func TestUserFilesFollowGitsVariables(t *testing.T) {
	clearVariables(t)
	for _, step := range []struct {
		name, value string
		want        []string
	}{
		{"GIT_CONFIG_NOSYSTEM", "0", []string{"/etc/gitconfig", "/h/.config/git/config", "/h/.gitconfig"}},
		{"XDG_CONFIG_HOME", "/x", []string{"/etc/gitconfig", "/x/git/config", "/h/.gitconfig"}},
		{"GIT_CONFIG_GLOBAL", "/g", []string{"/etc/gitconfig", "/g"}},
		{"GIT_CONFIG_SYSTEM", "/s", []string{"/s", "/g"}},
		{"GIT_CONFIG_NOSYSTEM", "1", []string{"/g"}},
	} {
		t.Setenv(step.name, step.value)
		got := UserFiles("/h")
		if !slices.Equal(got, step.want) {
			t.Errorf("after %s: got %q, want %q", step.name, got, step.want)
		}
	}
}
