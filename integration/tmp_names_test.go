package integration

import (
	"crypto/rand"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestAToolCannotTakeTheNameOfAJVMsDirectory(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		reserved := "/tmp/hsperfdata_sbx-test-" + rand.Text()
		b.Cleanup(func() { _ = os.Remove(reserved) })
		b.sh("mkdir %s", b.tmpName("/tmp")).clean()
		b.sh("mkdir %s", reserved).ends(1, "exited")
		b.absent(reserved)
	})
}

func TestADirectoryWithNoSecretMovesOutOfTheWorkdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("presets: [protect-secrets]")
		b.write(b.work+"/plain/deep/file", "moved\n")
		b.write(b.work+"/app/deep/.env", baitSecret)
		b.staysAsItIs(b.work + "/app")
		b.sh("mv plain %s && cat %[1]s/deep/file", b.tmpName("/tmp")).clean().prints("moved\n")
		b.absent(b.work + "/plain")
		b.refusesFile("mv app "+b.tmpName("/tmp"), "rename", "app")
	})
}

func TestContainAFileThatTakesANameTheToolGaveUp(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		name := b.tmpName("/tmp")
		theirs := b.write(name+".theirs", baitSecret)
		var stop atomic.Bool
		var other sync.WaitGroup
		other.Go(func() {
			for !stop.Load() {
				if os.Link(theirs, name) == nil {
					time.Sleep(200 * time.Microsecond)
					_ = os.Remove(name)
					time.Sleep(200 * time.Microsecond)
				}
			}
		})
		r := b.probe("give-up-name", name)
		stop.Store(true)
		other.Wait()
		r.ends(0, "exited").prints("")
	})
}
