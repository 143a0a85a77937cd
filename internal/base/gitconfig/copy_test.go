package gitconfig

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// copyIn makes a tool's copy, where the tool may write and read home/work. It
// returns all of the copy's text, and a way to run git with it.
func copyIn(t *testing.T, home string) (all string, git func(dir string, args ...string) string) {
	needGit(t)
	tool := t.TempDir()
	inWork := func(path string) bool { return strings.HasPrefix(path, home+"/work/") }
	copied := CopyForTool(Sandbox{UserHome: home, ToolHome: tool, Exposed: inWork, Readable: inWork})
	env := []string{"HOME=" + tool, "PATH=" + os.Getenv("PATH")}
	for name, value := range copied.Variables {
		env = append(env, name+"="+value)
	}
	for _, file := range copied.Files {
		write(t, file.Path, string(file.Text))
		all += string(file.Text)
	}
	return all + strings.Join(env, "\n"), func(dir string, args ...string) string {
		command := exec.Command("git", args...)
		command.Dir = dir
		command.Env = env
		out, _ := command.CombinedOutput()
		return strings.TrimSuffix(string(out), "\n")
	}
}

func newHome(t *testing.T) string {
	clearVariables(t)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return resolved(t.TempDir())
}

func TestCopyKeepsSettingsAndTheirOrder(t *testing.T) {
	home := newHome(t)
	write(t, home+"/.config/git/config", "[core]autocrlf = true\n[init]defaultBranch = trunk")
	write(t, home+"/.gitconfig", "\ufeff[user]\r\nname = \"A \\\"B\\\" ;\" \\\r\n C\r\nemail = a@home\r\n[include]path = more\n"+
		"[includeIf \"gitdir:~/job/\"]path = ~/job.inc\n[alias]st = status -s\nup = !git fetch && git rebase\n"+
		"[core]hooksPath = ~/hooks\n[filter \"f\"]clean = ~/bin/f\n[url \"ssh://git@h/\"]insteadOf = h:")
	write(t, home+"/more", "[core]autocrlf = input\n[pull]rebase")
	write(t, home+"/job.inc", "[user]email = a@job")
	write(t, home+"/job/app/a", "")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "Core.FileMode")
	t.Setenv("GIT_CONFIG_VALUE_0", "false")
	t.Setenv("GIT_CONFIG_PARAMETERS", `'author.name'='O'\''B' 'log.date=iso' 'rerere.enabled'=`)
	_, git := copyIn(t, home)
	git(home+"/job/app", "init")
	for key, want := range map[string]string{
		"user.name": `A "B" ;  C`, "user.email": "a@job", "core.autocrlf": "input", "init.defaultBranch": "trunk",
		"alias.st": "status -s", "alias.up": "!git fetch && git rebase", "core.hooksPath": home + "/hooks",
		"filter.f.clean": home + "/bin/f", "filter.f.required": "true", "url.ssh://git@h/.insteadOf": "h:",
		"core.fileMode": "false", "author.name": "O'B", "log.date": "iso",
	} {
		got := git(home+"/job/app", "config", key)
		if got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	got := git(home, "config", "user.email") + git(home, "config", "--bool", "pull.rebase") + git(home, "config", "--bool", "rerere.enabled")
	if got != "a@hometruetrue" {
		t.Errorf("outside the job's directory: %q", got)
	}
}

func TestCopyHoldsNoSecret(t *testing.T) {
	home := newHome(t)
	write(t, home+"/.gitconfig", `# hunter2
		[http] extraHeader = X: hunter2
		proxy = u:hunter2@p
		[http "https://hunter2@h"] postBuffer = 1
		[credential] helper = "!echo hunter2"
		[github] token = hunter2
		[sendemail] smtpPass = hunter2
		[user] password = hunter2
		[url "https://u:hunter2@h/"] insteadOf = https://hunter2@old/
		[lfs] url = https://hunter2@h/lfs
		[remote "r"] url = https://h/hunter2hunter2hunter2/r
		[alias] db = !mysql -phunter2
		get = -c http.extraHeader=hunter2 fetch
		[filter "crypt"] clean = openssl enc -pass pass:hunter2
		[core] sshCommand = sshpass -p hunter2 ssh
		[includeIf "onbranch:x"] path = private`)
	write(t, home+"/private", "[gitlab]key = hunter2\n[user]name = A")
	t.Setenv("GIT_CONFIG_PARAMETERS", "'http.extraheader'='hunter2'")
	all, git := copyIn(t, home)
	if strings.Contains(all, "hunter2") {
		t.Errorf("the copy has a secret:\n%s", all)
	}
	if git(home, "config", "url.https://h/.insteadOf") != "https://old/" || !strings.Contains(git(home, "db"), "may hold a secret") {
		t.Errorf("the rewrite or the alias was dropped in silence:\n%s", all)
	}
}

func TestCopyTakesNoFileThatAToolNames(t *testing.T) {
	home := newHome(t)
	write(t, home+"/key", "[user]name = hunter2")
	write(t, home+"/work/shared", "[user]email = a@work\n[core]excludesFile = ~/key\n[include]path = ../key")
	write(t, home+"/message", "a template")
	write(t, home+"/.gitconfig", "[include]path = work/shared\npath = work/link\n[core]attributesFile = ~/work/link\n"+
		"[mailmap]file = ~/.mailmap\n[commit]template = ~/message")
	for _, link := range []string{"/work/link", "/.mailmap"} {
		err := os.Symlink(home+"/key", home+link)
		if err != nil {
			t.Fatal(err)
		}
	}
	all, _ := copyIn(t, home)
	if strings.Contains(all, "hunter2") {
		t.Errorf("the key was copied:\n%s", all)
	}
	for _, want := range []string{"a@work", "a template", `excludesfile = "` + home + `/key"`, `path = "` + home + `/work/link"`} {
		if !strings.Contains(all, want) {
			t.Errorf("the copy lacks %s:\n%s", want, all)
		}
	}
}

func TestGitFailsOnABrokenFileAsItDoesOutside(t *testing.T) {
	home := newHome(t)
	write(t, home+"/.gitconfig", "[user]\nname = \"A")
	_, git := copyIn(t, home)
	got := git(home, "config", "user.name")
	if !strings.Contains(got, "bad config line") {
		t.Errorf("got %q", got)
	}
}
