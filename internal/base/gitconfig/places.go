package gitconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Places are the absolute paths from which a configuration makes git take
// code. They need not exist: a tool could make them.
type Places struct {
	Hooks    []string // directories of hooks, and templates for new repositories
	Includes []string // further configuration files, whatever their condition
	Programs []string // scripts that a command names by path, as far as we can tell
}

// PlacesOf returns the places that configFiles name. Relative hooks and
// programs are taken from worktree, which for a bare repository is the
// repository. Files that git could not read either are skipped.
func PlacesOf(configFiles []string, worktree, home string) Places {
	var places Places
	queue := slices.Clone(configFiles)
	for i := 0; i < len(queue) && i < len(configFiles)+maxFiles; i++ {
		text, _ := readFile(queue[i])
		entries, _ := parse(text)
		for _, e := range entries {
			switch {
			case e.isInclude():
				included := expandPath(e.value, filepath.Dir(queue[i]), home)
				places.Includes = addPath(places.Includes, included)
				queue = addPath(queue, included)
			case e.key == "core.hookspath" || e.key == "init.templatedir":
				places.Hooks = addPath(places.Hooks, expandPath(e.value, worktree, home))
			default:
				for _, script := range scriptsIn(e.command()) {
					places.Programs = addPath(places.Programs, expandPath(script, worktree, home))
				}
			}
		}
	}
	return places
}

func addPath(list []string, path string) []string {
	if path == "" || path == os.DevNull || len(list) > 4*maxFiles || slices.Contains(list, path) {
		return list
	}
	return append(list, path)
}

// command returns the shell command that e has git run, or "".
func (e entry) command() string {
	section, _, name := e.parts()
	command, marked := strings.CutPrefix(e.value, "!")
	switch {
	case section == "alias" || e.pattern() == "submodule.*.update":
		if marked {
			return command
		}
	case section == "pager", hasWord(commandNames, name):
		return command
	}
	return ""
}

// commandNames are the last parts of the keys whose values are commands.
const commandNames = "fsmonitor editor pager sshcommand askpass gitproxy alternaterefscommand external command cmd " +
	"textconv driver clean smudge process helper program defaultkeycommand difffilter uploadpack receivepack " +
	"packobjectshook recentobjectshook tocmd cccmd headercmd sendmailcmd tunnel"

const interpreters = "sh bash dash zsh python python3 node perl ruby . source"

// scriptsIn returns the files that a shell command plainly runs.
func scriptsIn(command string) []string {
	plain := strings.NewReplacer(`"`, "", "'", "", "$HOME/", "~/", "${HOME}/", "~/")
	isSeparator := func(r rune) bool { return strings.ContainsRune(";&|(){}\n", r) }
	isSetting := func(word string) bool {
		return word == "exec" || word == "env" || word[0] == '-' || strings.Contains(word, "=")
	}
	if command == "" {
		return nil
	}
	var scripts []string
	for _, simple := range strings.FieldsFunc(plain.Replace(command), isSeparator) {
		words := strings.Fields(simple)
		inline := slices.Contains(words, "-c") || slices.Contains(words, "-m") || slices.Contains(words, "-e")
		words = slices.DeleteFunc(words, isSetting)
		if len(words) > 0 && strings.Contains(words[0], "/") {
			scripts = append(scripts, words[0])
		}
		if len(words) > 1 && hasWord(interpreters, filepath.Base(words[0])) && (!inline || strings.Contains(words[1], "/")) {
			scripts = append(scripts, words[1])
		}
	}
	return slices.DeleteFunc(scripts, func(script string) bool { return strings.ContainsAny(script, "$`*") })
}
