package plan

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
)

// agentVariable names the socket of the caller's SSH agent.
const agentVariable = "SSH_AUTH_SOCK"

// findSSHAgent fills in what sockets.ssh_agent gives.
func (p *Plan) findSSHAgent() {
	if !p.Bound.Sockets.SSHAgent {
		return
	}
	p.SSHFiles = publicSSHFiles(p.Host.Home)
	socket := os.Getenv(agentVariable)
	if !filepath.IsAbs(socket) {
		p.Warn("the policy has sockets.ssh_agent, but %s does not name an agent's socket", agentVariable)
		return
	}
	p.SSHAgent = socket
}

// publicSSHFiles lists the public keys and known hosts in the caller's ~/.ssh.
func publicSSHFiles(home string) []string {
	if home == "" {
		return nil
	}
	var files []string
	entries, _ := os.ReadDir(home + "/.ssh") // a forwarded agent needs no such directory
	for _, entry := range entries {
		file := home + "/.ssh/" + entry.Name()
		info, err := os.Stat(file)
		// A link with such a name could lead to a private key.
		if err == nil && info.Mode().IsRegular() && isPublicSSHFile(file) && isPublicSSHFile(fsrules.Resolve(file)) {
			files = append(files, file)
		}
	}
	return files
}

func isPublicSSHFile(file string) bool {
	name := filepath.Base(file)
	return strings.HasSuffix(name, ".pub") || name == "known_hosts" || name == "allowed_signers"
}
