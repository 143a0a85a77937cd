package gitconfig

import (
	"slices"
	"strings"
	"unicode"
)

// ownSections are those that decide what git does with a repository. Any other
// is for logging in (credential, sendemail, imap), or belongs to another
// program (github.token), and stays outside.
const ownSections = "add advice alias am apply attr author blame branch bundle checkout clean clone color column commit " +
	"commitgraph committer core diff difftool fastimport feature fetch filter format fsck gc gpg grep help hook http i18n " +
	"index init interactive lfs log lsrefs mailinfo mailmap merge mergetool notes pack pager pretty protocol pull push " +
	"rebase receive remote remotes repack rerere reset revert safe sequence showbranch sparse splitindex ssh stash status " +
	"submodule tag tar trailer transfer uploadarchive uploadpack url user versionsort worktree"

const (
	// The rest of http is for logging in, or for a route that the policy replaces.
	plainHTTPNames = "version postbuffer lowspeedlimit lowspeedtime maxrequests followredirects sslverify sslversion"
	// A monitor only saves time, and the others ask for passwords or name proxies.
	droppedKeys = "core.fsmonitor core.askpass core.gitproxy remote.*.proxy"
	// These name something that is not copied, for the policy to allow or refuse.
	uncopiedPaths = "core.hookspath init.templatedir user.signingkey safe.directory format.signaturefile"

	withheldCommand = "echo 'sandboxd: this git command of yours may hold a secret, so the sandbox does not have it' >&2; false"
)

// withoutSecrets returns e as the tool may have it, or nothing.
func (c *copier) withoutSecrets(e entry) []entry {
	section, subsection, name := e.parts()
	switch {
	case !hasWord(ownSections, section), name == "", hasWord(droppedKeys, e.pattern()):
		return nil
	case section == "http" && !hasWord(plainHTTPNames, name):
		return nil
	case section != "alias" && mentionsSecret(name):
		return nil
	case hasWord(uncopiedPaths, e.key):
		e.value = c.inUserHome(e.value)
		if strings.Contains(e.value, "PRIVATE KEY") {
			return nil
		}
		return []entry{e}
	case hasWord("user author committer", section) && (name == "name" || name == "email"):
		return []entry{e} // every commit publishes these
	}
	if hasTokenForm(withoutLogins(subsection)) {
		return nil
	}
	e.key = withoutLogins(e.key)
	if section == "alias" || e.command() != "" {
		e.value = c.commandForTool(e)
		return []entry{e}
	}
	e.value = withoutLogins(e.value)
	if hasTokenForm(e.value) {
		return nil
	}
	return []entry{e}
}

// commandForTool puts a command that fails in the place of one that may hold a
// secret. Leaving it out could change in silence what git stores.
func (c *copier) commandForTool(e entry) string {
	section, _, _ := e.parts()
	if section == "alias" && (holdsSecret(e.value) || !runsOnlyGit(e.command())) {
		return "!" + withheldCommand
	}
	if holdsSecret(e.value) {
		return withheldCommand
	}
	if e.command() == "" || c.UserHome == "" {
		return e.value
	}
	// The policy then decides about the user's script, which is not in the tool's home.
	home := c.UserHome + "/"
	inUserHome := strings.NewReplacer(" ~/", " "+home, "!~/", "!"+home, "$HOME/", home, "${HOME}/", home)
	return inUserHome.Replace(" " + e.value)[1:]
}

// runsOnlyGit reports whether a shell command is made of git commands. An alias
// can be any script, and no guess would find every password in one.
func runsOnlyGit(command string) bool {
	isSeparator := func(r rune) bool { return strings.ContainsRune(";&|\n", r) }
	for simple := range strings.FieldsFuncSeq(command, isSeparator) {
		if !strings.HasPrefix(strings.TrimSpace(simple), "git ") {
			return false
		}
	}
	return !strings.Contains(command, "`") && strings.Count(command, "$(") == strings.Count(command, "$(git ")
}

func holdsSecret(command string) bool {
	return mentionsSecret(command) || hasTokenForm(command) || withoutLogins(command) != command || hasLoginOption(command)
}

func mentionsSecret(text string) bool {
	text = strings.ToLower(text)
	isInText := func(word string) bool { return strings.Contains(text, word) }
	const words = "token secret passw passphrase pass: pass= sshpass authorization bearer cookie extraheader apikey api-key api_key _key= --key"
	return slices.ContainsFunc(strings.Fields(words), isInText)
}

// hasLoginOption finds curl's -u NAME:PASSWORD.
func hasLoginOption(command string) bool {
	words := strings.Fields(command)
	for i := 1; i < len(words); i++ {
		if (words[i-1] == "-u" || words[i-1] == "--user") && strings.Contains(words[i], ":") {
			return true
		}
	}
	return false
}

// hasTokenForm finds a long run of mixed letters and digits, as most tokens have.
func hasTokenForm(text string) bool {
	const shortestToken = 20
	isBreak := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsSeq(text) {
		if strings.HasPrefix(word, "/nix/store/") {
			continue
		}
		for run := range strings.FieldsFuncSeq(word, isBreak) {
			if len(run) >= shortestToken && strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter) {
				return true
			}
		}
	}
	return false
}

// withoutLogins takes the user and password out of each URL in text. A user's
// name alone is often a token, except with ssh.
func withoutLogins(text string) string {
	parts := strings.Split(text, "://")
	for i := 1; i < len(parts); i++ {
		end := strings.IndexAny(parts[i]+"/", "/ \t\n")
		at := strings.LastIndexByte(parts[i][:end], '@')
		if at >= 0 && (!strings.HasSuffix(parts[i-1], "ssh") || strings.Contains(parts[i][:at], ":")) {
			parts[i] = parts[i][at+1:]
		}
	}
	return strings.Join(parts, "://")
}
