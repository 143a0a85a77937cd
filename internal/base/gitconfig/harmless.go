package gitconfig

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// harmless reports whether a tool may write e. A key that is not listed here is
// not harmless: git gains keys that name programs with most releases.
func (e entry) harmless() bool {
	// `git branch -d` removes a section line by line, and would bring to life
	// a section header that hides in a continued value.
	if e.continued {
		return false
	}
	section, subsection, name := e.parts()
	if strings.HasPrefix(subsection, "-") || isOption(e.value) {
		return false // git passes many of these to other programs as arguments
	}
	if section == "remote" && !isPlainURL(subsection) {
		return false // a remote without a URL is its own
	}
	switch e.pattern() {
	case "remote.*.url", "remote.*.pushurl", "remote.pushdefault", "branch.*.remote", "branch.*.pushremote",
		"submodule.*.url", "extensions.partialclone", "checkout.defaultremote", "fetch.bundleuri":
		return isPlainURL(e.value)
	case "url.*.insteadof", "url.*.pushinsteadof":
		return isPlainURL(subsection) && fixesTransport(subsection)
	case "submodule.*.update":
		return hasWord("checkout rebase merge none", e.value)
	case "core.fsmonitor":
		return hasWord("true false", e.value)
	case "extensions.refstorage":
		return hasWord("files reftable", e.value)
	case "core.worktree":
		return isRelativePath(e.value)
	}
	if section == "advice" || section == "color" || section == "column" {
		return true
	}
	return hasWord(harmlessNames(strings.TrimSuffix(e.pattern(), "."+name)), name)
}

// harmlessNames lists the keys of a section that may have any value.
func harmlessNames(section string) string {
	switch section {
	case "core":
		return "repositoryformatversion filemode bare logallrefupdates symlinks ignorecase precomposeunicode " +
			"sharedrepository sparsecheckout sparsecheckoutcone autocrlf eol safecrlf quotepath whitespace abbrev " +
			"compression loosecompression bigfilethreshold preloadindex untrackedcache splitindex commitgraph " +
			"multipackindex commentchar longpaths fscache trustctime checkstat ignorestat excludesfile fsync " +
			"fsyncmethod fsyncobjectfiles packedgitlimit packedgitwindowsize deltabasecachelimit warnambiguousrefs"
	case "extensions":
		return "worktreeconfig objectformat compatobjectformat preciousobjects relativeworktrees"
	case "user":
		return "name email useconfigonly signingkey"
	case "author", "committer":
		return "name email"
	case "remote.*":
		return "fetch push mirror tagopt prune prunetags promisor partialclonefilter skipdefaultupdate skipfetchall " +
			"followremotehead gh-resolved glab-resolved"
	case "branch":
		return "autosetupmerge autosetuprebase sort"
	case "branch.*":
		return "merge rebase description gh-merge-base vscode-merge-base github-pr-owner-number github-pr-base-branch"
	case "submodule":
		return "active recurse fetchjobs alternatelocation alternateerrorstrategy propagatebranches"
	case "submodule.*":
		return "active branch ignore shallow fetchrecursesubmodules"
	case "lfs":
		return "repositoryformatversion locksverify fetchinclude fetchexclude concurrenttransfers"
	case "lfs.*":
		return "access locksverify"
	case "add":
		return "ignoreerrors"
	case "am":
		return "keepcr threeway"
	case "apply":
		return "whitespace ignorewhitespace"
	case "blame":
		return "date showemail ignorerevsfile markignoredlines markunblamablelines"
	case "checkout":
		return "guess workers"
	case "commit":
		return "gpgsign verbose cleanup status"
	case "diff":
		return "algorithm renames renamelimit context colormoved colormovedws mnemonicprefix noprefix relative " +
			"indentheuristic ignoresubmodules submodule"
	case "feature":
		return "manyfiles experimental"
	case "fetch":
		return "prune prunetags all parallel recursesubmodules writecommitgraph negotiationalgorithm unpacklimit " +
			"showforcedupdates bundlecreationtoken"
	case "format":
		return "signoff subjectprefix numbered coverletter"
	case "gc":
		return "auto autodetach autopacklimit writecommitgraph"
	case "gpg":
		return "format"
	case "grep":
		return "linenumber patterntype extendedregexp"
	case "gui":
		return "wmstate geometry encoding"
	case "http":
		return "postbuffer version lowspeedlimit lowspeedtime"
	case "i18n":
		return "commitencoding logoutputencoding"
	case "index":
		return "sparse version threads skiphash"
	case "init":
		return "defaultbranch"
	case "log":
		return "date decorate abbrevcommit follow mailmap excludedecoration"
	case "maintenance":
		return "auto autodetach strategy"
	case "merge":
		return "ff conflictstyle renames renamelimit renormalize log stat autostash"
	case "pack":
		return "threads window windowmemory depth compression packsizelimit deltacachesize usesparse"
	case "protocol":
		return "version"
	case "pull":
		return "rebase ff autostash"
	case "push":
		return "default autosetupremote followtags recursesubmodules useforceifincludes negotiate"
	case "rebase":
		return "autosquash autostash updaterefs stat abbreviatecommands missingcommitscheck forkpoint"
	case "receive":
		return "denynonfastforwards denydeletes denycurrentbranch advertisepushoptions"
	case "rerere":
		return "enabled autoupdate"
	case "status":
		return "short branch showuntrackedfiles showstash submodulesummary relativepaths renames"
	case "tag":
		return "gpgsign forcesignannotated sort"
	case "uploadpack":
		return "allowfilter allowanysha1inwant allowreachablesha1inwant allowtipsha1inwant"
	case "worktree":
		return "guessremote userelativepaths"
	}
	return ""
}

func hasWord(list, word string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(" "+list+" ", " "+word+" ")
}

func isOption(value string) bool {
	_, err := strconv.Atoi(value)
	if err == nil || hasWord("--tags --no-tags -committerdate -creatordate -version:refname -v:refname", value) {
		return false
	}
	return strings.HasPrefix(value, "-")
}

// isPlainURL reports whether git reaches url by itself or by ssh. It gives
// "x::address", and any scheme that it does not know, to a program git-remote-x.
func isPlainURL(url string) bool {
	if strings.ContainsFunc(url, unicode.IsControl) {
		return false
	}
	address := url
	scheme, rest, _ := strings.Cut(url, ":")
	if !strings.Contains(scheme, "/") {
		if strings.HasPrefix(rest, ":") && !strings.Contains(scheme, "[") {
			return false
		}
		if strings.HasPrefix(rest, "//") {
			if !hasWord("https http ssh git file git+ssh ssh+git", scheme) {
				return false
			}
			address = rest[len("//"):]
		}
	}
	// ssh puts the user and the host into a ProxyCommand, for a shell to read.
	authority, _, _ := strings.Cut(address, "/")
	if strings.HasPrefix(scheme, "http") && address != url {
		return true
	}
	if address == url && !strings.Contains(authority, ":") {
		return !strings.HasPrefix(url, "-") // a path, or a remote's name
	}
	if address == url && !strings.Contains(authority, "[") {
		authority = scheme
	}
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._+@:[]", r)
	}
	startsOption := strings.HasPrefix(authority, "-") || strings.Contains(authority, "@-") || strings.Contains(authority, "[-")
	return !startsOption && !strings.ContainsFunc(authority, isSpecial)
}

// fixesTransport reports whether every URL that starts with prefix has the same
// transport and host. "ex" could be completed to "ext::sh".
func fixesTransport(prefix string) bool {
	_, address, hasScheme := strings.Cut(prefix, "://")
	if hasScheme {
		return strings.Contains(address, "/") || strings.HasPrefix(prefix, "http")
	}
	return strings.HasPrefix(prefix, "/") || strings.Contains(prefix, "@") && strings.Contains(prefix, ":")
}

// isRelativePath accepts the form that git writes: up some levels, then down.
func isRelativePath(path string) bool {
	for strings.HasPrefix(path, "../") {
		path = path[len("../"):]
	}
	names := strings.Split(path, "/")
	if slices.Contains(names, "") || slices.Contains(names, ".") || slices.Contains(names, "..") {
		return false
	}
	return !strings.HasPrefix(path, "~") && !strings.ContainsFunc(path, unicode.IsControl)
}
