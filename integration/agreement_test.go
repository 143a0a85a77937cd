package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

// landscape is the files that policies and questions are drawn from. In its
// texts, @W is the workdir, @O a directory outside it, @T the start of some
// names in /tmp, and @S a free name in /dev/shm.
type landscape struct {
	*box
	*strings.Replacer
	random *rand.Rand
}

const (
	landscapePrograms = "@W/a/x @W/a/b/x @W/a/B/X @W/a/.env @W/a/.ENV @W/bin/sh @W/conf/real @W/.git/hooks/pre-commit @W/.git/config " +
		"@W/.claude/settings.json @O/x @O/d/x @O/d/key.pem @T.theirs/x"
	landscapeLinks = "@W/in>a/b @W/out>@O/d @W/a/b/.env>../../conf/real @W/conf/.env>gone @W/a/dangling>@O/gone " +
		"@W/a/y.pem>x @O/back>@W/a @O/d/link>../x"
	landscapeOthers = "@W/script @W/a @W/a/b @O @O/private @W/in/x @W/in/../x @W/out/x @W/out/new @W/a/b/.env @W/conf/.env @W/a/dangling " +
		"@W/a/y.pem @O/back/x @O/back/.env @O/d/link @W/A/x @W/a/new @W/a/b/new @W/new/deep/file @O/new @O/later/file " +
		"@W/.git/hooks/post-merge @W/.git/hooks/x.sample @W/.git/config.worktree @W/.git/commondir @W/.git/index @W/.GIT/hooks/x @W/a/.git " +
		"@W/.mcp.json @W/a/.claude/settings.json /tmp @T.own/x @T.own/new @T.theirs/new @T.new @T.dir/file @S @S.dir/file @S.theirs " +
		"/proc /proc/self/comm /proc/self/status /proc/self/mem /proc/thread-self/comm /proc/self/oom_adj /proc/self/cwd/a/x @P/status @P/environ " +
		"/dev/stdout /dev/fd/2 /dev/null /dev/urandom /dev/ptmx /usr/bin/true /etc/hosts"

	drawnPlaces   = "@W/a @W/a/b @W/a/x @W/A @W/in @W/new @W/.git/config @W/.git/hooks @O @O/d @O/x @O/back @O/later @O/d/link /tmp @T.theirs @T.own /proc /dev/shm"
	drawnPatterns = "**/.env **/*.pem a/b a/B/x A a/* {a,conf}/x in new .git/hooks .git/hooks/* .claude .mcp.json @O/d @O/**/x @T.own/x"
	drawnPrograms = "/usr/bin/true /usr/bin/* @W/script @W/a @W/a/* @W/*/x @W/in/x @O/** @O/d/link @O/back/x @T.own/x"
)

func newLandscape(b *box, seed uint64) *landscape {
	l := &landscape{box: b, random: rand.New(rand.NewPCG(seed, 14))}
	l.Replacer = strings.NewReplacer("@W", b.work, "@O", b.outside, "@T", b.tmpName("/tmp"), "@S", b.tmpName("/dev/shm"),
		"@P", fmt.Sprint("/proc/", os.Getpid()))
	program := b.read(b.need("true"))
	for _, path := range l.list(landscapePrograms) {
		b.script(path, program)
	}
	for _, link := range l.list(landscapeLinks) {
		name, target, _ := strings.Cut(link, ">")
		b.must(os.Symlink(target, name))
		b.own(name)
	}
	b.script(b.work+"/script", l.Replace("#!@W/a/y.pem\n"))
	b.script(l.Replace("@S.theirs"), program)
	b.must(os.Chmod(b.script(b.outside+"/private", program), 0o700))
	b.sh("%s", l.Replace("mkdir @T.own && cp a/x @T.own/x")).clean()
	return l
}

func (l *landscape) list(words string) []string { return strings.Fields(l.Replace(words)) }

// draw returns up to most of the words.
func (l *landscape) draw(words string, most int) []string {
	all := l.list(words)
	l.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:l.random.IntN(most+1)]
}

func (l *landscape) oneIn(n int) bool { return l.random.IntN(n) == 0 }

func (l *landscape) drawPolicy() string {
	type section = map[string]any
	// Without /usr/lib, the loader of every program but the probe is missing.
	system := []string{probePath, "/usr", "/lib", "/lib64"}
	if l.oneIn(6) {
		system = []string{probePath, "/usr/bin"}
	}
	readWrite := l.draw(strings.ReplaceAll(drawnPlaces, "/proc", ""), 3)
	if l.oneIn(2) {
		readWrite = append(readWrite, "/tmp")
	}
	programs := section{"shell": !l.oneIn(4)}
	if l.oneIn(3) {
		programs["allow"] = append(l.draw(drawnPrograms, 4), probePath)
	}
	policy := section{
		"version": 1,
		"filesystem_policy": section{
			"include_workdir": !l.oneIn(5),
			"shared_tmp":      l.oneIn(6),
			"read_write":      readWrite,
			"read_only":       append(l.draw(drawnPlaces, 3), system...),
			"read_public":     l.draw(drawnPlaces, 1),
		},
		"protect": section{"read_only": l.draw(drawnPatterns, 2), "hidden": l.draw(drawnPatterns, 2), "except": l.draw(drawnPatterns, 2)},
		"presets": l.draw("protect-secrets", 1),
		"exec":    programs,
	}
	text, err := json.Marshal(policy)
	l.must(err)
	return string(text)
}

type fileQuestion struct{ op, path string }

// questions puts writing last, as it makes files.
func (l *landscape) questions() []fileQuestion {
	var all []fileQuestion
	for _, op := range []string{"read", "exec", "write"} {
		for _, path := range l.list(landscapePrograms + " " + landscapeOthers) {
			if l.permissionsAllow(op, path) {
				all = append(all, fileQuestion{op, path})
			}
		}
	}
	return all
}

// permissionsAllow leaves out what would be refused with no sandbox too.
func (l *landscape) permissionsAllow(op, path string) bool {
	if op == "read" {
		return true
	}
	if op == "write" {
		return !strings.HasPrefix(path, "/usr/") && !strings.HasPrefix(path, "/etc/")
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 && !strings.HasPrefix(path, "/proc/")
}

// compare returns how many questions got each answer, or nil if the policy is refused.
func (l *landscape) compare(policy string) map[string]int {
	file := l.write(l.dir+"/drawn.yaml", policy)
	questions := l.questions()
	tests := "tests:\n"
	argv := []string{"run", "--json", "--policy", file, "--", probePath, "survey"}
	for _, q := range questions {
		tests += fmt.Sprintf("  - {%s: %q}\n", q.op, q.path)
		argv = append(argv, q.op, q.path)
	}
	checked := l.policyCommand("test", "--json", "--policy", file, l.write(l.dir+"/tests.yaml", tests))
	ran := l.parse(l.capture(l.sandboxd(argv...)))
	if checked.status == 125 && ran.ExitCode == 125 {
		return nil
	}
	var answers struct{ Tests []policyAnswer }
	outcomes := strings.Fields(ran.Stdout)
	if json.Unmarshal([]byte(checked.stdout), &answers) != nil || len(answers.Tests) != len(questions) || len(outcomes) != len(questions) {
		l.Fatalf("under %s\ncheck gives %.500v\nand the run %s", policy, checked, ran)
	}
	counts := map[string]int{}
	for i, answer := range answers.Tests {
		outcome := outcomes[i]
		if questions[i].op == "write" && contentWasRefused(ran, answer.Target) {
			outcome = "deny"
		}
		counts[outcome]++
		if outcome != "fails" && outcome != answer.Decision {
			l.Errorf("%v: the run says %s, and check %s: %s", questions[i], outcome, answer.Decision, answer.Reason)
		}
	}
	if l.Failed() {
		l.Logf("under %s", policy)
	}
	return counts
}

// contentWasRefused finds a refusal that came after the write had seemed to work.
func contentWasRefused(r *result, path string) bool {
	return slices.ContainsFunc(r.Violations, func(v violation) bool {
		return v.Target == path && strings.Contains(v.Reason, "this content was refused")
	})
}

func TestPolicyCheckAgreesWithARealRun(t *testing.T) {
	t.Parallel()
	policies := uint64(60)
	if testing.Short() {
		policies = 12
	}
	eachUser(t, func(b *box) {
		compared := uint64(0)
		for seed := range policies {
			b.Run(fmt.Sprint(seed), func(t *testing.T) {
				l := newLandscape(newBox(t, b.uid), seed)
				counts := l.compare(l.drawPolicy())
				if counts["allow"] > 10 && counts["deny"] > 10 {
					compared++
				}
			})
		}
		if compared < policies/2 {
			b.Errorf("only %d of %d policies both allowed and refused much", compared, policies)
		}
	})
}

func TestPolicyCheckChangesNothing(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		policy := b.policy(`filesystem_policy: {read_write: ["${cache}", /tmp]}`)
		b.staysAsItIs(b.dir)
		for _, question := range [][]string{{"--write", "new"}, {"--write", b.tmpName("/tmp")}, {"--exec", b.need("true")}, {"--write", "/dev/stdout"}} {
			if a := b.policyCheck(append([]string{"--policy", "strict", "--policy", policy}, question...)...); a.Decision != "allow" {
				b.Errorf("%q: %+v", question, a)
			}
		}
	})
}

func TestABinaryMayBeADanglingLink(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.must(os.Symlink("built", b.outside+"/client"))
		policy := b.policy("network_policies: {a: {binaries: [{path: %s/client}], endpoints: [{host: a.test, port: 443}]}}", b.outside)
		for name, want := range map[string]string{"client": "allow", "built": "allow", "other": "deny"} {
			if a := b.policyCheck("--policy", policy, "--binary", b.outside+"/"+name, "--host", "a.test", "--port", "443"); a.Decision != want {
				b.Errorf("%s: want %s, got %+v", name, want, a)
			}
		}
	})
}

func TestValidateIgnoresLetterCaseAsARunDoes(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/bin/tool", "")
		const listed = `network_policies: {a: {binaries: [{path: "${workdir}/bin/tool"}], endpoints: [{host: a.test, port: 443}]}}`
		b.mentions(b.policyCommand("validate", b.policy(listed)).stderr, "is in writable")
		protected := b.policy(listed + "\nprotect: {read_only: [BIN]}")
		b.gives(b.policyCommand("validate", protected), output{stdout: protected + ": valid\n"})
		b.run("--policy", protected, "-c", "echo x >bin/tool").blocked("file", "write", b.work+"/bin/tool")
	})
}
