package integration

import (
	"os"
	"strings"
	"testing"
)

func TestDiffShowsNothingThatTheToolCouldOnlyRemove(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("missing: root")
	}
	b := newBox(t, 0)
	b.use("process: {run_as_user: '65534'}")
	b.must(os.Chmod(b.work, 0o777))
	b.must(os.Chmod(b.write(b.work+"/closed", baitSecret+"\n"), 0o600))
	b.must(os.Chmod(b.write(b.work+"/open", "for all to read\n"), 0o644))
	b.sh("rm -f closed open").clean()

	patch := b.succeed(b.sandboxd("diff"))
	b.mentions(patch, "closed", "-for all to read")
	if strings.Contains(patch, baitSecret) {
		b.Errorf("the patch shows a file that the tool could not read:\n%s", patch)
	}
	b.succeed(b.sandboxd("undo"))
	b.mentions(b.read(b.work+"/closed"), baitSecret)
}
