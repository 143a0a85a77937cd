package plan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
)

// CompileFiles compiles the file rules. private are the sandbox's own
// directories, and guarded are files, such as the records, that no tool may change.
func (p *Plan) CompileFiles(private, guarded []string) (*fsrules.Rules, error) {
	if err := p.Bound.Clients.Check(p.Exposure()); err != nil {
		return nil, err
	}
	host := p.Host
	host.Root = p.User.UID == 0
	host.Private = slices.Concat(private, host.Private)
	host.Guarded = slices.Concat(guarded, p.ownFiles(), p.resolveSockets())
	host.Secret = p.credentialFiles()
	if !p.Network.Empty() {
		host.Readable = callersAuthorities()
	}
	rules, err := fsrules.Compile(p.Bound, host)
	if err != nil {
		return nil, err
	}
	p.Warnings = append(p.Warnings, rules.Warnings()...)
	return rules, nil
}

// Limits returns the limits that bound all the processes together.
func (p *Plan) Limits() cgroup.Limits {
	limits := p.Policy.Limits
	return cgroup.Limits{Memory: limits.Memory, Pids: limits.Pids, CPUs: limits.CPUs, CPUTime: limits.CPUTime}
}

// ownFiles lists what the next call will run under, and what this one is judged by.
func (p *Plan) ownFiles() []string {
	files := slices.Concat(p.Bound.Files, p.Bound.Clients.Files())
	// The classifier runs unconfined, so the tool must not rewrite it or its script.
	for _, word := range p.Policy.Approvals.Classifier {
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

// resolveSockets fills in Sockets, and returns the paths among them. Those must
// be guarded, or the tool could move any other socket to such a name.
func (p *Plan) resolveSockets() []string {
	var paths []string
	for _, socket := range p.Bound.Sockets.Unix {
		if strings.HasPrefix(socket.Text, "@") {
			p.Sockets = append(p.Sockets, socket.Text)
			continue
		}
		path := socket.Expand(p.Host.Workdir, p.Host.Home)
		paths = append(paths, path)
		p.Sockets = append(p.Sockets, fsrules.Resolve(path))
	}
	return paths
}

func (p *Plan) credentialFiles() []string {
	var files []string
	for _, credential := range p.Policy.Credentials {
		if credential.FromEnv == "" {
			files = append(files, credential.FromFile.Expand(p.Host.Workdir, p.Host.Home))
		}
	}
	return files
}

// callersAuthorities lists the certificate files that the caller's variables name.
func callersAuthorities() []string {
	var files []string
	for name := range strings.FieldsSeq(trustVariables) {
		files = append(files, filepath.SplitList(os.Getenv(name))...)
	}
	return files
}
