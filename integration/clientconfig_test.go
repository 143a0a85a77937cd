package integration

import (
	"os"
	"testing"
)

func TestPypiPresetUsesTheIndexInPipConf(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		pip := b.need("pip3")
		s := b.newSite(nil)
		b.write(b.home+"/.config/pip/pip.conf", "[global]\nindex-url = https://me:hunter2@"+s.at("a.test")+"/simple\n")
		b.flags = append(b.flags, "--policy", "pypi")
		b.sh("%s download -q --retries 0 --disable-pip-version-check private-name; grep -r hunter2 ~/.config", pip).prints("")
		s.got("GET /simple/private-name/")
	})
}

func TestProjectsRegistryOutranksTheUsersAsItDoesOutside(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("npm")
		s := b.newSite(nil)
		b.write(b.home+"/.npmrc", "registry="+s.url)
		b.write(b.work+"/package.json", "{}")
		b.write(b.work+"/.npmrc", "registry=https://"+s.at("b.test"))
		b.flags = append(b.flags, "--policy", "npm", "--policy", "node")
		b.sh("npm view --fetch-retries 0 private-name").blocked("network", "connect", s.at("b.test"))
		s.got()
	})
}

func TestPresetsTakeNoHostFromAFileThatAToolCanWrite(t *testing.T) {
	t.Parallel()
	const registry = "registry=https://a.test"
	for name, arrange := range map[string]func(b *box, project string){
		"in the workdir": func(b *box, project string) {
			b.env = append(b.env, "npm_config_userconfig="+b.write(project+"/npmrc", registry))
		},
		"by a link in the workdir": func(b *box, project string) {
			b.must(os.Symlink(b.write(b.outside+"/npmrc", registry), project+"/link"))
			b.must(os.Symlink(project+"/link", b.home+"/.npmrc"))
		},
		"in a granted tree": func(b *box, _ string) {
			b.must(os.Symlink(b.write(b.outside+"/npmrc", registry), b.home+"/.npmrc"))
			b.use("filesystem_policy: {read_write: [%q]}", b.outside)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				project := b.mkdir(b.dir + "/project")
				arrange(b, project)
				b.flags = append(b.flags, "--workdir", project)
				b.mentions(b.run("--policy", "npm", "true").ends(125, "error").Error, "a tool could have written", "npm:registry=URL")
				b.run("--policy", "npm:registry=https://a.test", "true").clean()
			})
		})
	}
}

func TestAToolCannotMakeTheFileThatItsNextRunWouldRead(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.env = append(b.env, "GOPROXY=https://a.test", "GOENV="+b.work+"/goenv")
		b.flags = append(b.flags, "--policy", "go-modules")
		b.sh("echo GOSUMDB=b.test >goenv; echo a >other; ls").prints("other\n").blocked("file", "create", b.work+"/goenv")
	})
}
