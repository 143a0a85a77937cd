package plan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/secrets"
)

// CompileFiles compiles the file rules. private are the sandbox's own
// directories, and guarded are files, such as the records, that no tool may change.
func (p *Plan) CompileFiles(private, guarded []string) (*fsrules.Rules, error) {
	host := p.Host
	host.Root = p.User.UID == 0
	host.Private = slices.Concat(private, host.Private)
	host.Guarded = slices.Concat(guarded, p.ownFiles())
	if !p.Network.Empty() {
		host.Readable = callersAuthorities()
	}
	p.findSSHAgent()
	host.Readable = slices.Concat(host.Readable, p.SSHFiles)
	if p.SSHAgent != "" {
		host.Guarded = append(host.Guarded, p.SSHAgent) // or we could be led to another socket
	}
	rules, err := fsrules.Compile(p.Bound, host)
	if err != nil {
		return nil, err
	}
	if err := p.Bound.Clients.Check(rules.Exposes); err != nil {
		return nil, err
	}
	if err := p.SecretsHost(rules).CheckCommands(p.Bound.Credentials); err != nil {
		return nil, err
	}
	p.Sockets = p.resolveSockets()
	p.Warnings = append(p.Warnings, rules.Warnings()...)
	return rules, nil
}

// SecretsHost says where credentials are read, and what their commands must not depend on.
func (p *Plan) SecretsHost(rules *fsrules.Rules) secrets.Host {
	return secrets.Host{Workdir: p.Host.Workdir, Home: p.Host.Home, Exposes: rules.Exposes}
}

// Limits returns the limits that bound all the processes together.
func (p *Plan) Limits() cgroup.Limits {
	limits := p.Policy.Limits
	return cgroup.Limits{Memory: limits.Memory, Pids: limits.Pids, CPUs: limits.CPUs, CPUTime: limits.CPUTime}
}

// ownFiles lists what the next call will run under, and what this one is judged by.
func (p *Plan) ownFiles() []string {
	files := slices.Concat(p.Bound.Files, p.Bound.Clients.Files())
	// These run unconfined, so the tool must not rewrite them or their scripts.
	for _, word := range slices.Concat(p.Policy.Approvals.Classifier, p.Policy.Approvals.Notify) {
		if filepath.IsAbs(word) && !isDirectory(word) {
			files = append(files, word)
		}
	}
	// As a file, this picks the repository, for the next run and for the user's own git.
	dotGit := p.Host.Workdir + "/.git"
	if info, err := os.Lstat(dotGit); err == nil && info.Mode().IsRegular() {
		files = append(files, dotGit)
	}
	if p.Limits() != (cgroup.Limits{}) {
		files = append(files, cgroup.Mounts()...)
	}
	return files
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (p *Plan) resolveSockets() []string {
	var sockets []string
	for _, socket := range p.Bound.Sockets.Unix {
		if strings.HasPrefix(socket.Text, "@") {
			sockets = append(sockets, socket.Text)
		} else {
			sockets = append(sockets, fsrules.Resolve(socket.Expand(p.Host.Workdir, p.Host.Home)))
		}
	}
	return sockets
}

// callersAuthorities lists the certificate files that the caller's variables name.
func callersAuthorities() []string {
	var files []string
	for name := range strings.FieldsSeq(trustVariables) {
		files = append(files, filepath.SplitList(os.Getenv(name))...)
	}
	return files
}
