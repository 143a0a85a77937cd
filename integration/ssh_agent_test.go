package integration

import (
	"os"
	"strings"
	"testing"
)

// startAgent gives the box's user a key, and an agent that holds it.
func (b *box) startAgent() (socket string) {
	socket = b.mkdir(b.dir+"/a") + "/s"
	b.env = append(b.env, "SSH_AUTH_SOCK="+socket)
	agent := b.command(b.need("ssh-agent"), "-D", "-a", socket)
	b.must(agent.Start())
	b.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})
	b.baitAwait("the agent answered", func() bool { return b.capture(b.command(b.need("ssh-add"), "-l")).status == 1 })
	key := b.mkdir(b.home+"/.ssh") + "/work"
	b.succeed(b.command(b.need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "the-key", "-f", key))
	b.succeed(b.command(b.need("ssh-add"), "-q", key))
	return socket
}

func TestSSHAgentSignsWithoutThePrivateKey(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		socket := b.startAgent()
		b.write(b.home+"/.ssh/allowed_signers", "dev@example.com "+b.read(b.home+"/.ssh/work.pub"))
		b.write(b.home+"/.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\nsigningKey = ~/.ssh/work.pub\n"+
			"[gpg]\nformat = ssh\n[gpg \"ssh\"]\nallowedSignersFile = ~/.ssh/allowed_signers\n[commit]\ngpgSign = true\n")
		b.must(os.Symlink("work", b.home+"/.ssh/linked.pub"))
		b.sh("SSH_AUTH_SOCK=%s ssh-add -l", socket).blocked("network", "connect", socket)

		b.use("presets: [strict, ssh-agent]")
		b.sh("git commit -q --allow-empty -m signed && git log -1 --format=%%G? && ls ~/.ssh").clean().prints("G\nallowed_signers\nwork.pub\n")
		b.refusesFile("cat "+b.home+"/.ssh/work", "read", b.home+"/.ssh/work")
		b.refusesFile("cat "+b.home+"/.ssh/linked.pub", "read", b.home+"/.ssh/work")
	})
}

func TestSSHAgentCannotBeChanged(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		socket := b.startAgent()
		b.use("presets: [strict, ssh-agent]")
		for _, change := range []string{"ssh-add -D", "ssh-add -d ~/.ssh/work.pub", "ssh-keygen -q -t ed25519 -N '' -f new; ssh-add new"} {
			v := b.sh("%s", change).blocked("network", "connect", socket)
			b.mentions(v.Reason, "only to list keys and to sign")
		}
		keys := b.succeed(b.command(b.need("ssh-add"), "-l"))
		if strings.Count(keys, "\n") != 1 || !strings.Contains(keys, "the-key") {
			b.Errorf("the agent now holds %q", keys)
		}
		b.sh("ssh-add -l").clean().prints(keys)
	})
}

func TestSSHAgentLogsInToAKnownHost(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.startAgent()
		server := b.mockSSH()
		hostKey := b.succeed(b.command(b.need("ssh-keyscan"), "-t", "ed25519", "-p", server.port, "127.0.0.1"))
		b.write(b.home+"/.ssh/known_hosts", strings.Replace(hostKey, "127.0.0.1", "git.test", 1))
		b.pin("git.test")
		b.allow(b.need("ssh"), "git.test", server)
		b.use("presets: [ssh-agent]")
		b.sh("ssh -o BatchMode=yes -p %s git.test greet", server.port).clean().prints(mockGreeting)
	})
}
