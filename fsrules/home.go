package fsrules

import (
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// A person who starts sandboxd in their home directory, or grants it, does not
// mean to hand over their keys, nor what their next shell runs.
const (
	homeSecrets = ".ssh .gnupg .aws .azure .kube .netrc .git-credentials .pypirc .docker/config.json .config/gh .config/gcloud " +
		".claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json"
	startUpFiles = ".profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .zshenv .zprofile .zshrc .zlogin .zlogout " +
		".config/fish .xprofile .xsessionrc .pam_environment .config/environment.d .config/autostart .config/systemd .ssh " +
		// These say where packages come from, for the user and for the source presets.
		".npmrc .config/pip .pip .config/uv .config/go/env .cargo/config.toml"
)

// hideHomeSecrets applies where the home directory is granted only because the
// workdir holds it. Hiding slows every read, so it is done for what exists.
func (m *model) hideHomeSecrets() {
	home := Resolve(m.host.Home)
	if !paths.Within(home, m.workdir) {
		return
	}
	for name := range strings.FieldsSeq(homeSecrets) {
		found := resolve(home + "/" + name)
		_, named := m.grants[found.path]
		if found.err == nil && !named {
			m.addException(exception{effect: hidden, source: defaultSource, liftable: true}, found)
		}
	}
}

// startedLater lists what the user's next login, or next call of sandboxd, runs.
func (r *Rules) startedLater() []string {
	var files []string
	if self, err := os.Executable(); err == nil {
		files = append(files, self)
	}
	if r.host.Home == "" {
		return files
	}
	for name := range strings.FieldsSeq(startUpFiles) {
		files = append(files, r.host.Home+"/"+name)
	}
	return files
}
