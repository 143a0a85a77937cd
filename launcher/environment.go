package launcher

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// Everything else may be a secret, and stays out unless the policy passes it.
	plainVariables = "PATH LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR COLUMNS LINES USER LOGNAME " +
		"GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL"
	// A policy with network rules also gets the caller's certificate authorities.
	trustVariables = bundleVariables + " " + extraVariables + " SSL_CERT_DIR"
)

type environment map[string]string

func (p *plan) environment(dirs *scratch.Run) environment {
	passed := append(strings.Fields(plainVariables), p.spec.Policy.Environment.Pass...)
	if !p.network.Empty() {
		passed = append(passed, strings.Fields(trustVariables)...)
	}
	env := environment{"PATH": defaultPath}
	if p.user.uid == 0 {
		env["TAR_OPTIONS"] = "--no-same-owner" // tar takes uid 0 to mean that it may chown
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if glob.MatchesName(passed, name) {
			env[name] = value
		}
	}
	// These are the sandbox's own unless the policy names them outright.
	for name, value := range map[string]string{"HOME": dirs.Home, "TMPDIR": dirs.Tmp, "PWD": p.host.Workdir} {
		if _, set := env[name]; !set || !slices.Contains(passed, name) {
			env[name] = value
		}
	}
	if p.user.name != "" {
		env["USER"], env["LOGNAME"] = p.user.name, p.user.name
	}
	maps.Copy(env, p.policy.Environment.Set)
	for _, extra := range p.spec.Env {
		name, value, set := strings.Cut(extra, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if set {
			env[name] = value
		}
	}
	// Last, so that a tool can always tell that it is confined.
	env["SANDBOXD"] = "1"
	return env
}

func (e environment) list() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}
