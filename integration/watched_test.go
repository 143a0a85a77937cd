package integration

import (
	"path/filepath"
	"testing"
)

func TestLimitMemoryCountsSharedMemoryFiles(t *testing.T) {
	eachLimiter(t, func(b *box) {
		b.use("limits: {memory: 64MiB}")
		prefix := "/dev/shm/sbx-test-" + filepath.Base(b.dir)
		const fill = "for i in %s; do $P fill 8000000 >%s-$i; done; $P allocate 1 %d"
		b.sh(fill, "1 2", prefix, 200).clean()
		b.sh(fill, "1 2 3 4 5 6 7 8 9 10 11 12", prefix, 60000).ends(137, "memory").limited("memory")
		b.absent(prefix + "-1")
	})
}

// The sizes of these processes add up to several times the limit.
func TestLimitMemorySparesAForkingProgram(t *testing.T) {
	eachLimiter(t, func(b *box) {
		const script = `
import os, time
held = b"x" * (80 << 20)
for _ in range(5):
    for _ in range(6):
        if os.fork() == 0:
            for _ in range(50):
                scratch = b"y" * (1 << 20)
                time.sleep(0.001)
            os._exit(0)
    for _ in range(6):
        assert os.wait()[1] == 0
print("done")`
		b.run("--memory", "128MiB", "--", b.need("python3"), "-c", script).clean().prints("done\n")
	})
}
