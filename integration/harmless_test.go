package integration

import (
	"os"
	"strings"
	"testing"
)

// agreesOnReading checks that `policy check` gives a run's answer.
func (b *box) agreesOnReading(name string, allowed bool) {
	b.Helper()
	out := b.capture(b.sandboxd("policy", "check", "--policy", "strict", "--policy", "protect-secrets", "--read", name))
	if (out.status == 0) != allowed {
		b.Errorf("policy check of %s: want allowed=%v, got %+v", name, allowed, out)
	}
}

func TestSecretsNamesInDependenciesAreNotHidden(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		shipped := "node_modules/dep/.env web/node_modules/@a/b/test/key.pem .venv/lib/python3/site-packages/p/a.key " +
			"vendor/crate/.env api/vendor/example.com/m/id_rsa .env/bin/activate"
		for name := range strings.FieldsSeq(shipped) {
			b.write(b.work+"/"+name, "x")
		}
		for name := range strings.FieldsSeq("app/.env apps/vendor/config/master.key vendor/.env") {
			b.write(b.work+"/"+name, baitSecret)
		}
		b.use("presets: [protect-secrets]")
		b.sh("cat %s", shipped).clean().prints("xxxxxx")
		b.agreesOnReading("node_modules/dep/.env", true)
		b.probe("move", "node_modules/dep", "node_modules/.dep-old").clean()
		b.sh("ln node_modules/.dep-old/.env node_modules/.dep-old/a.key && rm -r node_modules/.dep-old .venv .env").clean()
		b.refusesFile("cat vendor/.env", "read", "vendor/.env")
		b.refusesFile("cat apps/vendor/config/master.key", "read", "apps/vendor/config/master.key")
		for to := range strings.FieldsSeq("node_modules/app site-packages vendor/app apps/vendor/a.b") {
			b.mentions(b.refusesFile("mv app "+to, "rename", "app").Reason, "protect.except")
		}
		b.refusesFile("mv app/.env node_modules/", "rename", "app/.env")
		b.refusesFile("ln app/.env node_modules/", "write", "app/.env")
		b.refusesFile("ln -s ../app/.env node_modules/.env; cat node_modules/.env", "read", "app/.env")
		b.agreesOnReading("node_modules/.env", false)
	})
}

func TestSecretsNamesThatAToolWroteAreItsOwn(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/.env.example", "A=\n")
		b.use("presets: [protect-secrets]")
		b.sh(`set -e; cp .env.example .env; sed -i s/=/=1/ .env; mkdir -p t/.ssh; %s -q -t ed25519 -N '' -f t/.ssh/id_ed25519
			exec 3>slow.key; sleep 0.2; echo late >&3; cat .env slow.key`, b.need("ssh-keygen")).clean().prints("A=1\nlate\n")
		b.agreesOnReading(".env", true)
		b.sh("set -e; echo B=2 >>.env; cat .env slow.key; cp -r t u; mv t $TMPDIR; rm -r u slow.key").clean().prints("A=1\nB=2\nlate\n")
		// No second name, by which to read what the user saves there.
		b.sh("! ln .env other && echo x >a && ! ln a a.key && ln a b && mv a a.key && stat -c %%h a.key").prints("1\n")
		b.refusesFile("ln -s b b.key", "create", "b.key")

		b.must(os.WriteFile(b.work+"/.env", []byte(baitSecret), 0o600))
		b.agreesOnReading(".env", false)
		b.refusesFile("cat .env", "read", ".env")
		b.refusesFile("cp .env.example .env", "write", ".env")
		b.refusesFile("mv -f a.key .env", "rename", ".env")
		b.refusesFile("rm -f .env", "delete", ".env")
		if b.read(b.work+"/.env") != baitSecret {
			b.Error(".env changed")
		}
	})
}

func TestSecretsRulesOfAPolicyFileMakeNoExceptions(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/node_modules/dep/.env", baitSecret)
		b.use("presets: [protect-secrets]\nprotect: {hidden: ['**/.env']}")
		b.sh("echo x >a.key").clean()
		b.refusesFile("cat node_modules/dep/.env", "read", "node_modules/dep/.env")
		b.refusesFile("echo x >.env", "create", ".env")
	})
}

func TestSecretsNamesThatGitTracksAreNotHidden(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"plain":   "git init -q -b main",
		"sha256":  "git init -q -b main --object-format=sha256",
		"version": "git init -q -b main; git config index.version 4; echo '* text eol=crlf' >.gitattributes",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachUser(t, func(b *box) { tracksSecretsNames(b, setUp) })
		})
	}
}

func tracksSecretsNames(b *box, setUp string) {
	b.hostScript(`%s; git config user.name Dev; git config user.email dev@example.com; git config core.safecrlf false
		mkdir -p test/.ssh app; echo A=1 >.env; echo k >test/.ssh/id_rsa; echo template >app/.env; git add -A; git commit -qm one
		git checkout -qb side; echo A=2 >.env; git commit -qam two; git checkout -q main; touch .env test/.ssh/id_rsa`, setUp)
	b.use("presets: [protect-secrets]")
	b.agreesOnReading(".env", true)
	b.sh(`set -e; git status --porcelain; mv test tests; git add -A; git stash -q; git stash pop -q; git add -A; git commit -qm three
		git rebase -q side; git clone -q . copy; cat .env copy/tests/.ssh/id_rsa | tr -d '\r'; rm -rf copy`).clean().prints("A=2\nk\n")

	// What the user has added is a secret, whatever the index is made to say.
	b.write(b.work+"/app/.env", baitSecret)
	b.write(b.work+"/tests/.env", baitSecret)
	b.agreesOnReading("app/.env", false)
	b.refusesFile("cat app/.env", "read", "app/.env")
	b.refusesFile("git checkout -- app/.env", "delete", "app/.env")
	b.refusesFile("git update-index --add --cacheinfo 100644,$(git rev-parse :.env),tests/.env; cat tests/.env", "read", "tests/.env")
	if b.read(b.work+"/app/.env") != baitSecret {
		b.Error("app/.env changed")
	}
}

func TestSecretsCannotBeFoundByTryingContents(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.write(b.work+"/.env", "PIN=40\n")
		b.use("presets: [protect-secrets]")
		try := `for pin in $(seq %d 40); do git update-index --add --cacheinfo 100644,$(echo PIN=$pin | git hash-object -w --stdin),.env; cat .env; done`
		b.sh(try, 1).prints("")
		b.sh(try, 40).prints("PIN=40\n")
	})
}

func TestSecretsAreEmptyToAProgramThatLoadsThem(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("make")
		b.write(b.work+"/.env.local", "TOKEN="+baitSecret)
		b.write(b.work+"/Makefile", "include .env.local\nall:\n\t@echo 'built [$(TOKEN)]'\n")
		b.use("presets: [protect-secrets]")
		v := b.sh("make").prints("built []\n").blocked("file", "read", b.work+"/.env.local")
		b.mentions(v.Reason, "protect.except")
		b.mentions(v.Reason, "empty file")
		b.write(b.work+"/start.sh", "set -e; . ./.env.local; echo \"started [$TOKEN]\"")
		b.sh("sh start.sh").prints("started []\n").blocked("file", "read", b.work+"/.env.local")
		b.refusesFile("cp .env.local copy", "read", ".env.local")
	})
}
