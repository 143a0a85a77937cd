package policies

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// No shell reads a policy. What looks like a shell's syntax would be taken as
// plain text, and a restriction written that way would match nothing.

const startHint = "start it with /, ~/ or ${workdir}/"

var (
	// A "$" within a name, as in Outer$Inner.class or $RECYCLE.BIN, is ordinary.
	variableInPath = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\$\w+|\$\(.*?\)|%\w+%|~[a-z_][\w.-]*)(?:/|$)|[^\\](\$[A-Z_][A-Z0-9_]+|\$\(.*?\)|%[A-Z_]{3,}%)(?:/|$)`)
	})
	// Only where a path, or an item of a list of paths, starts. Elsewhere the
	// value may be a password, or a command that a shell will read.
	variableInValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[:;])(\$[A-Z_][A-Z0-9_]+|\$workdir|\$cache|\$\(pwd\)|%[A-Z_]{3,}%)(?:[/:;]|$)|(?:^|:)(~)/`)
	})
)

// failShellPath reports a path, or an alternative of a glob, that only a shell
// or an ignore file would understand.
func (v value) failShellPath(text string) bool {
	if v.d.embedded || !strings.ContainsAny(strings.TrimPrefix(text, "~/"), "$%~!") {
		return false
	}
	alternatives, err := glob.ExpandBraces(text)
	if err != nil || strings.HasPrefix(text, "${") {
		alternatives = []string{text}
	}
	for _, alternative := range alternatives {
		message, hint := shellSyntaxIn(alternative)
		if message == "" && text[0] == '{' && strings.HasPrefix(alternative, "~/") {
			message = "has ~ inside braces, where it is not expanded"
			hint = "list the alternatives as separate items"
		}
		if message != "" {
			v.fail(fmt.Sprintf("path %.200q %s", text, message), hint)
			return true
		}
	}
	return false
}

func shellSyntaxIn(path string) (message, hint string) {
	if rest, negated := strings.CutPrefix(path, "!"); negated {
		return "starts with !, which does not negate it",
			fmt.Sprintf("list %.200q under protect.except to lift a preset's or a default protection; otherwise narrow the other items", rest)
	}
	match := variableInPath().FindStringSubmatch(path)
	if match == nil {
		return "", ""
	}
	leading := match[1]
	inner := match[2]
	message = fmt.Sprintf("holds %.80s, which is not expanded", leading+inner)
	switch place := placeFor(leading); {
	case place != "":
		return message, fmt.Sprintf("write %.200q", place+"/"+path[len(match[0]):])
	case leading != "":
		return message, startHint
	default:
		return message, "write the real name, or start at ~/ or ${workdir}/"
	}
}

// placeFor returns our spelling of the directory that a shell's variable names, or "".
func placeFor(variable string) string {
	switch strings.ToLower(strings.Trim(variable, "$%(){}")) {
	case "home", "userprofile":
		return "~"
	case "pwd", "cd", "workdir":
		return workdirVariable
	case "cache":
		return cacheVariable
	case "main_git_dir":
		return mainGitVariable
	}
	return ""
}

// failShellValue reports a value of environment.set that expects expansion. It
// quotes no part of the value, which may be a secret.
func (v value) failShellValue(text string) {
	if v.d.embedded || !strings.ContainsAny(text, "$%~") {
		return
	}
	extendsItself := regexp.MustCompile(`\$` + regexp.QuoteMeta(strings.ToValidUTF8(v.name, "")) + `\b`).MatchString(text)
	if extendsItself {
		v.fail(fmt.Sprintf("$%s is not expanded in the value of %[1]s", v.name), wholeValueHint(v.name))
		return
	}
	for _, match := range variableInValue().FindAllStringSubmatch(text, -1) {
		variable := match[1] + match[2]
		switch place := placeFor(variable); {
		case variable == "$ORIGIN" || variable == "$LIB" || variable == "$PLATFORM":
			continue // the dynamic loader expands these
		case place == workdirVariable || place == cacheVariable:
			v.fail(fmt.Sprintf("%s is not expanded in the value of %s", variable, v.name), "write "+place)
		default:
			v.fail(fmt.Sprintf("the value of %s has a variable or ~ that is not expanded", v.name), wholeValueHint(v.name))
		}
		return
	}
}

func wholeValueHint(name string) string {
	if name == "PATH" {
		return `add directories at the end with environment.path, or write the whole list, as in "${workdir}/bin:/usr/local/bin:/usr/bin:/bin"`
	}
	return "write the whole value, in which only ${workdir} and ${cache} are expanded; or set it outside and list it under environment.pass"
}

// failShellName reports an item of environment.pass that no variable is called.
func (v value) failShellName(name string) {
	switch {
	case strings.HasPrefix(name, "!"):
		v.fail(fmt.Sprintf("%.80q starts with !, which does not negate it", name), "narrow the other items, so that they do not match it")
	case strings.HasPrefix(name, "$"):
		v.fail(fmt.Sprintf("%.80q is not a variable's name", name), fmt.Sprintf("write %.80q", name[1:]))
	}
}
