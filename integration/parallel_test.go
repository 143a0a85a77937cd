package integration

import "testing"

// Package managers make one tree from many threads, which race each other for
// its names. A loser must hear that a name is taken or missing, never that it is refused.
func TestParallelChangesAreNeverRefused(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/race.py", `
import errno, os
def attempts():
    yield lambda: os.mkdir("d")
    yield lambda: os.mkdir("d/e")
    yield lambda: os.close(os.open("d/f", os.O_CREAT | os.O_EXCL | os.O_WRONLY))
    yield lambda: os.link("d/f", "d/g")
    yield lambda: os.rename("d/g", "d/h")
    yield lambda: os.unlink("d/h")
    yield lambda: os.unlink("d/f")
    yield lambda: os.rmdir("d/e")
    yield lambda: os.rmdir("d")
for _ in range(3): os.fork()
for _ in range(100):
    for attempt in attempts():
        try:
            attempt()
        except OSError as e:
            if e.errno == errno.EACCES:
                print("refused", e.filename, flush=True)
try:
    while True: os.wait()
except ChildProcessError:
    pass
`)
		b.sh("%s race.py", b.need("python3")).ends(0, "exited").prints("")
	})
}

// Opens that only read are answered on several threads, here while another
// process keeps swapping a link between a file that is allowed and one that is hidden.
func TestParallelReadsGetOnlyTheirOwnFiles(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		settingSealed.apply(b)
		b.write(b.work+"/.env", "secret")
		b.write(b.work+"/read.py", `
import os
def swap():
    for target in ["plain", ".env"] * 200:
        os.symlink(target, "next")
        os.rename("next", "link")
def read(own):
    for _ in range(300):
        assert open(own).read() == own
        try:
            assert open("link").read() == "plain"
        except PermissionError:
            pass
names = ["plain", "a", "b", "c", "d"]
for name in names:
    with open(name, "w") as file: file.write(name)
os.symlink("plain", "link")
for name in names:
    if os.fork() == 0:
        read(name)
        os._exit(0)
swap()
print([os.wait()[1] for _ in names])
open("link")
`)
		r := b.sh("%s read.py", b.need("python3")).ends(1, "exited").prints("[0, 0, 0, 0, 0]\n")
		r.blocked("file", "read", b.work+"/.env")
	})
}
