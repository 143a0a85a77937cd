package plan

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// Everything else may be a secret, and stays out unless the policy passes it.
	plainVariables = "PATH LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR COLUMNS LINES USER LOGNAME " +
		"GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL"

	// BundleVariables each replace a client's certificate authorities.
	BundleVariables = "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO AWS_CA_BUNDLE"
	// ExtraVariables each add to them.
	ExtraVariables = "NODE_EXTRA_CA_CERTS DENO_CERT"
	// A policy with network rules also gets the caller's certificate authorities.
	trustVariables = BundleVariables + " " + ExtraVariables + " SSL_CERT_DIR"
)

// Environment is a tool's variables.
type Environment map[string]string

// Environment returns the variables that the policy gives a tool, whose private
// directories are home and tmp.
func (p *Plan) Environment(home, tmp string) Environment {
	passed := append(strings.Fields(plainVariables), p.Policy.Environment.Pass...)
	if !p.Network.Empty() {
		passed = append(passed, strings.Fields(trustVariables)...)
	}
	env := Environment{"PATH": defaultPath}
	if p.User.UID == 0 {
		env["TAR_OPTIONS"] = "--no-same-owner" // tar takes uid 0 to mean that it may chown
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if glob.MatchesName(passed, name) {
			env[name] = value
		}
	}
	// These are the sandbox's own unless the policy names them outright.
	for name, value := range map[string]string{"HOME": home, "TMPDIR": tmp, "PWD": p.Host.Workdir} {
		_, set := env[name]
		if !set || !slices.Contains(passed, name) {
			env[name] = value
		}
	}
	if p.User.name != "" {
		env["USER"] = p.User.name
		env["LOGNAME"] = p.User.name
	}
	if p.SSHAgent != "" {
		env[agentVariable] = p.SSHAgent
	}
	maps.Copy(env, p.Bound.Environment.Set)
	// At the end, so that what a tool installs there never takes the place of a
	// program that a later command, or a rule, means by that name.
	for _, entry := range p.Bound.Environment.Path {
		dir := entry.Expand(p.Host.Workdir, p.Host.Home)
		if dir != "" && !strings.Contains(dir, ":") {
			env["PATH"] = strings.TrimPrefix(env["PATH"]+":"+dir, ":")
		}
	}
	return env
}

// CheckVariables checks a list for Environment.Add.
func CheckVariables(variables []string) error {
	for _, variable := range variables {
		if variable == "" || variable[0] == '=' {
			return errors.New("--env needs a name, as in KEY or KEY=VALUE")
		}
	}
	return nil
}

// Add sets each KEY=VALUE, and passes on the caller's value of each KEY.
func (e Environment) Add(variables []string) {
	for _, variable := range variables {
		name, value, set := strings.Cut(variable, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if set {
			e[name] = value
		}
	}
	// So that a tool can tell that it is confined.
	e["SANDBOXD"] = "1"
}

// List returns the variables as execve takes them.
func (e Environment) List() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}
