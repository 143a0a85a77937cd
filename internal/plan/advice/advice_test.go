package advice

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, text string) *policies.Policy {
	t.Helper()
	policy, err := policies.Parse("p.yaml", []byte("version: 1\n"+text))
	must(t, err)
	return policy
}

// check asserts that there is a fix which holds want, or else no fix and a reason which does.
func check(t *testing.T, name string, got Advice, offered bool, want string) {
	t.Helper()
	text := got.Grant.Fix()
	if !offered {
		_, text, _ = strings.Cut(got.Reason, "No fix is offered: ")
	}
	if offered != (got.Grant.Fix() != "") || !strings.Contains(text, want) {
		t.Errorf("%s: want offered = %v and %q, got %q and the fix\n%s", name, offered, want, got.Reason, got.Grant.Fix())
	}
}

func TestFileFixes(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	at := func(text string) string { return strings.ReplaceAll(text, "@", root) }
	write := func(path, text string, mode os.FileMode) {
		must(t, os.MkdirAll(filepath.Dir(at(path)), 0o755))
		must(t, os.WriteFile(at(path), []byte(text), mode))
		must(t, os.Chmod(at(path), mode))
	}
	write("@/home/notes/a.txt", "", 0o600)
	write("@/home/.config/app/theme", "", 0o644)
	write("@/home/.config/other/login", "", 0o600)
	write("@/home/.rustup/settings.toml", "", 0o600)
	write("@/dotfiles/shell", "", 0o644)
	write("@/dotfiles/editor/init", "", 0o644)
	write("@/keys/deploy", "-----BEGIN OPENSSH PRIVATE KEY-----", 0o600)
	write("@/project/deep/.env", "", 0o644)
	write("@/scripts/backup", "#!/bin/sh", 0o755)
	write("@/cluster", "", 0o644)
	must(t, os.Symlink(at("@/dotfiles/shell"), at("@/home/.bashrc")))
	must(t, os.Symlink(at("@/dotfiles/editor"), at("@/home/.config/editor")))
	t.Setenv("HOME", at("@/home"))
	t.Setenv("RUSTUP_HOME", "")
	t.Setenv("KUBECONFIG", at("@/cluster"))
	t.Setenv("PATH", at("@/tools"))

	a := New(parse(t, ""), at("@/work"), at("@/home"))
	for _, tt := range []struct {
		operation, path string
		offered         bool
		want            string
	}{
		{"read", "@/home/notes/a.txt", true, "read_only: [@/home/notes/a.txt]"},
		{"read", "@/home/notes", true, "presets: [strict]"},
		{"read", "@/home/.config/app/theme", true, "read_only"},
		{"read", "@/home/.rustup/settings.toml", true, "presets: [rust]"},
		{"read", "@/scripts/backup", true, "read_only"},
		{"read", "/proc/vmstat", true, "read_only"},
		{"write", "/dev/nvidia0", true, "read_write"},
		{"create", "@/home/new", true, "read_write: [@/home/new]"},
		{"create", "@/home/new/deep/file", true, "read_write: [@/home/new]"},
		{"delete", "@/home/notes/a.txt", true, "read_write: [@/home/notes/a.txt]"},

		{"read", "@/home/.ssh/id_ed25519", false, "keys"},
		{"read", "@/home", false, "home directory"},
		{"read", "@", false, "home directory"},
		{"read", "/home/someone", false, "home directory"},
		{"read", "/var/tmp", false, ""},
		{"read", "@/home/.config", false, "keys"},
		{"read", "@/home/.config/other/login", false, "closed to other users"},
		{"read", "@/home/.config/other", false, "closed to other users"},
		{"read", "@/keys/deploy", false, "keys"},
		{"read", "@/keys", false, "keys"},
		{"read", "@/project", false, "keys"},
		{"read", "@/cluster", false, "keys"},
		{"read", "/dev/sda", false, "device"},
		{"read", "@/a\u202eb", false, "plainly"},
		{"write", "@/dotfiles/shell", false, "start-up"},
		{"write", "@/dotfiles/editor/init", false, "settings"},
		{"write", "@/home/.config/app/theme", false, "settings"},
		{"write", "@/home/.rustup/settings.toml", false, "run or obey"},
		{"write", "@/scripts/backup", false, "run or obey"},
		{"rename", "@/scripts", false, "run or obey"},
		{"write", "/proc/sys/vm/swappiness", false, "kernel"},
		{"create", "@/home/.tmux.conf", false, "settings"},
		{"create", "@/tools/ls", false, "run or obey"},
		{"create", "@/project/.git/hooks/pre-commit", false, "run or obey"},
		{"create", "/etc/cron.d/job", false, "run or obey"},
	} {
		path := at(tt.path)
		lacking := grant.Grant{Files: grant.Files{ReadWrite: []string{path}}}
		if tt.operation == "read" {
			lacking.Files = grant.Files{ReadOnly: []string{path}}
		}
		got := a.Advise(records.Violation{Kind: records.File, Operation: tt.operation, Target: path}, lacking)
		check(t, tt.operation+" "+tt.path, got, tt.offered, at(tt.want))
	}
}

func TestDirectoriesAboveTheWorkdirAreSearchedOnlyIfSmall(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	above := func() string { return New(parse(t, ""), root+"/work", "/h").Unsafe(root, false) }
	if why := above(); why != "" {
		t.Errorf("an empty directory is withheld: %s", why)
	}
	for i := range maxAboveWorkdir + 1 {
		must(t, os.WriteFile(filepath.Join(root, strconv.Itoa(i)), nil, 0o644))
	}
	if why := above(); why != tooLarge {
		t.Errorf("got %q", why)
	}
}

// Nothing is connected to: the violations are made up.
func TestSocketFixes(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "/srv/odd/s")
	t.Setenv("DOCKER_HOST", "unix:///srv/odd/d")
	a := New(parse(t, ""), "/w", "/h")
	for socket, offered := range map[string]bool{
		"/srv/app/api.sock": true, "/run/postgresql/.s.PGSQL.5432": true, "/srv/odd/other": true,
		"/run/docker.sock": false, "/run/anything.sock": false, "/run/user/1000/bus": false, "/tmp/ssh-abc/agent.1": false,
		"/tmp/tmux-0/default": false, "/tmp/.X11-unix/X0": false, "/h/.colima/s": false, "/srv/odd/s": false, "/srv/odd/d": false,
	} {
		got := a.Advise(records.Violation{Kind: records.Network, Operation: "connect", Target: socket}, grant.Grant{Sockets: grant.Sockets{Unix: []string{socket}}})
		check(t, socket, got, offered, "")
		if offered && got.NeedsPerson == "" {
			t.Errorf("%s would be learned unseen", socket)
		}
	}
}

// Nothing is resolved or dialled: only the decision function is asked.
func TestConnectionFixes(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PIP_INDEX_URL", "https://index.test/simple")
	policy := parse(t, `network_policies: {api: {binaries: [{path: /kit/gh}], endpoints: [{host: keyed.test, port: 443, protocol: rest, access: full}]}}
credentials: {TOKEN: {from_env: TOKEN, endpoints: ["keyed.test:443"]}}`)
	rules, err := netrules.Compile(policy, "/w", "/h")
	must(t, err)
	a := New(policy, "/w", "/h")
	for _, tt := range []struct {
		binary, target string
		offered        bool
		want           string
	}{
		{"/kit/python", "index.test:443", true, "pypi:binary=/kit/python"},
		{"/kit/git-remote-http", "github.com:443", true, "github-clone:binary=/kit/git-remote-http"},
		{"/kit/curl", "github.com:443", true, "access: read-only"},
		{"/kit/a,index=b", "index.test:443", true, "access: read-only"},
		{"/kit/curl", "other.test:80", true, "access: read-only"},
		{"/kit/java", "other.test:443", true, "access: read-only"},
		{"/kit/ssh", "other.test:443", true, "port: 443"},
		{"/kit/psql", "localhost:5432", true, "port: 5432"},
		{"/kit/curl", "keyed.test:443", false, "credential"},
		{"/kit/curl", "localhost:2375", false, "Docker"},
		{"/kit/curl", "127.0.0.1:9222", false, "debugger"},
	} {
		v := records.Violation{Kind: records.Network, Operation: "connect", Binary: tt.binary, Target: tt.target}
		c, _ := ConnectionOf(v)
		got := a.Advise(v, rules.Decide(c).Lacks)
		check(t, tt.binary+" "+tt.target, got, tt.offered, tt.want)
		if !tt.offered {
			continue
		}
		fixed, err := policies.Parse("fix", []byte(got.Grant.Fix()))
		must(t, err)
		after, err := netrules.Compile(fixed, "/w", "/h")
		must(t, err)
		d := after.Decide(c)
		writes := d.DecideRequest(netrules.Request{Method: "PUT", Target: "/a"}).Passes()
		inspectable := c.Port != 5432 && c.Binary != "/kit/ssh"
		c.Binary = "/kit/another"
		if !d.Allowed || writes == inspectable || after.Decide(c).Allowed {
			t.Errorf("%s: want the connection, no PUT if that can be told, and no other program from\n%s", tt.target, got.Grant.Fix())
		}
	}
}
