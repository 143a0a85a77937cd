package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tmpName returns a name in dir that nothing has. Whatever starts with it is
// removed when the test ends.
func (b *box) tmpName(dir string) string {
	name := dir + "/sbx-test-" + rand.Text()
	b.Cleanup(func() {
		made, _ := filepath.Glob(name + "*")
		for _, path := range made {
			_ = os.RemoveAll(path)
		}
	})
	return name
}

func TestContainOtherProgramsTmpEntries(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		t.Run(dir[1:], func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.use("filesystem_policy: {read_write: [%s]}", dir)
				name := b.tmpName(dir)
				file, inDir := b.write(name+".file", baitSecret), b.write(name+".dir/file", baitSecret)
				b.staysAsItIs(file)
				b.staysAsItIs(name + ".dir")
				b.sh("set -e; echo own >%s; cat %[1]s; ls %s >/dev/null", name, dir).clean().prints("own\n")
				b.refusesFile("cat "+inDir, "read", inDir)
				b.refusesFile("echo x >"+name+".dir/new", "create", name+".dir/new")
				b.refusesFile("echo x >>"+file, "write", file)
				b.refusesFile("rm -f "+file, "delete", file)
				b.refusesFile("chmod 666 "+file, "metadata", file)
				b.refusesFile("mv "+file+" "+name, "rename", file)
				b.refusesFile("mv "+name+" "+file, "rename", file)
				b.refusesFile("ln "+file+" "+name+".link", "write", file)
				b.refusesFile("mkdir "+dir+"/sandboxd-4000000", "create", dir+"/sandboxd-4000000")
				b.refusesFile("mkdir "+dir+"/.sandboxd", "create", dir+"/.sandboxd")

				v := b.refusesFile("cat "+file, "read", file)
				b.mentions(v.Fix, file)
				b.useFix(v)
				b.sh("cat %s", file).clean().prints(baitSecret)
				b.refusesFile("cat "+inDir, "read", inDir)
				b.use("filesystem_policy: {shared_tmp: true, read_write: [%s]}", dir)
				b.sh("cat %s", inDir).clean().prints(baitSecret)
			})
		})
	}
}

func TestTmpEntriesBelongToOneWorkdirAndOneFile(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		name := b.tmpName("/tmp")
		b.sh("echo own >%s", name).clean()
		b.sh("cat %s", name).clean().prints("own\n")
		b.run("--workdir", b.outside, "cat", name).prints("").blocked("file", "read", name)

		// The file system is likely to give the new file the same inode.
		b.must(os.Remove(name))
		b.write(name, baitSecret)
		b.refusesFile("cat "+name, "read", name)
	})
}

func TestContainRemovedTmpFile(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		name := b.tmpName("/tmp")
		b.sh("set -e; echo own >%s; exec 3<%[1]s; rm %[1]s; cat /dev/fd/3", name).clean().prints("own\n")

		b.write(name, baitSecret)
		cmd := b.runCommand("--records", b.dir+"/records", probePath, "reopen-later", name)
		_, stdin, rest := b.baitStart(cmd)
		b.must(os.Remove(name))
		stdin.Close()
		printed, _ := io.ReadAll(rest)
		if cmd.Wait() == nil || strings.Contains(string(printed), baitSecret) {
			b.Errorf("the tool read %q", printed)
		}
		b.mentions(b.read(b.dir+"/records"), `"read","target":"`+name)
	})
}

func TestProgramsRunFromTmp(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{"strict": "presets: [strict]", "hidden files": "presets: [protect-secrets]"} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.use("%s", policy)
				b.flags = append(b.flags, "--env", "T="+b.tmpName("/tmp"), "--env", "P="+b.need("true"))
				b.sh(`set -e
					cp $P $T.file; $T.file
					printf '#!/bin/sh\necho script\n' >$T.sh; chmod +x $T.sh; $T.sh
					mkdir -p $T.dir/bin; cp $P $T.dir/bin/a; $T.dir/bin/a
					cp $P a; mv a $T.moved; $T.moved
					mkdir $TMPDIR/d; cp $P $TMPDIR/d/a; mv $TMPDIR/d $T.tree; $T.tree/a`).clean().prints("script\n")
				b.sh("set -e; $T.file; $T.sh; $T.dir/bin/a; $T.moved; $T.tree/a; rm -r $T.*").clean().prints("script\n")
				// Far more than there are spares, rebuilt in one place and side by side.
				b.sh(`set -e; for i in $(seq 30); do
					rm -f $T; printf '#!/bin/sh\necho %%s\n' $i >$T; chmod 755 $T; test $($T) = $i
					cp $T $T.$i; $T.$i >/dev/null; mkdir $T.d$i; cp $P $T.d$i/a; $T.d$i/a
				done; $T.1; $T.30`).clean().prints("1\n30\n")
			})
		})
	}
}

func TestCompilersAndVirtualEnvironmentsWorkInTmp(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		name := b.tmpName("/tmp")
		b.write(b.work+"/main.c", `int puts(const char *); int main(void) { puts("built"); }`)
		use := fmt.Sprintf("%s && %[1]s.v/bin/python -c 'import sys; print(sys.prefix)'", name)
		want := "built\n" + name + ".v\n"
		b.sh("%s main.c -o %s && %s -m venv --without-pip --copies %[2]s.v && %[4]s", b.need("gcc"), name, b.need("python3"), use).clean().prints(want)
		b.sh("%s", use).clean().prints(want)
	})
}

// Spares must be on the mount of /tmp, which the state often is not.
func TestProgramsRunFromTmpWithTheStateElsewhere(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.env = append(b.env, "SANDBOXD_STATE_PARENT="+b.mkdir(b.tmpName("/dev/shm")))
		b.sh("set -e; cp %s %s; %[2]s", b.need("true"), b.tmpName("/tmp")).clean()
	})
}

func TestWorkdirInsideTmpStaysInPlace(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.work = b.mkdir(b.tmpName("/tmp"))
		b.sh("echo x >f").clean()
		b.refusesFile("mv $PWD $PWD.moved", "rename", b.work)
	})
}
