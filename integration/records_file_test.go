package integration

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// smallPipe holds one page, so that a long record takes many turns to write.
func (b *box) smallPipe() (from, to *os.File) {
	from, to, err := os.Pipe()
	b.must(err)
	b.Cleanup(func() { from.Close() })
	_, err = unix.FcntlInt(to.Fd(), unix.F_SETPIPE_SZ, 4096)
	b.must(err)
	return from, to
}

func TestRecordsStayWholeInASharedPipe(t *testing.T) {
	t.Parallel()
	const runs = 12
	b := newBox(t, os.Geteuid())
	from, to := b.smallPipe()
	var started []*exec.Cmd
	for range runs {
		cmd := b.runCommand("--records", "/dev/fd/3", "true", strings.Repeat("x", 100_000))
		cmd.ExtraFiles = []*os.File{to}
		b.must(cmd.Start())
		started = append(started, cmd)
	}
	to.Close()
	text, err := io.ReadAll(from)
	b.must(err)
	whole := 0
	for line := range strings.Lines(string(text)) {
		if json.Valid([]byte(line)) {
			whole++
		}
	}
	for _, cmd := range started {
		b.must(cmd.Wait())
	}
	if whole != 3*runs {
		t.Errorf("%d of %d records are whole", whole, 3*runs)
	}
}

func TestRecordsReaderCannotHoldARun(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	fifo := b.home + "/fifo"
	b.must(unix.Mkfifo(fifo, 0o600))
	b.mentions(b.run("--records", fifo, "--timeout", "1s", "touch", "ran").ends(125, "error").Error, "write records", "for 1s")
	b.absent(b.work + "/ran")

	cmd := b.runCommand("--records", fifo, "true")
	b.must(cmd.Start())
	b.records(b.read(fifo), "run_start", "run_end")
	b.must(cmd.Wait())

	from, to := b.smallPipe()
	defer to.Close()
	go func() { _, _ = bufio.NewReader(from).ReadString('\n') }() // and no more
	cmd = b.runCommand("--json", "--records", "/dev/fd/3", "--timeout", "1s", "-c", "cd ../outside; mkdir $(seq 100); sleep 600")
	cmd.ExtraFiles = []*os.File{to}
	r := b.parse(b.capture(cmd)).ends(124, "timeout")
	if b.mentions(r.Error, "time limit"); r.RecordsComplete {
		t.Error("records were lost, and count as complete")
	}
}

func TestRecordsFollowRotationDuringARun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.work + "/r"
		cmd := b.runCommand("--records", file, "-c", "echo ready; cat; echo forged >>r")
		_, stdin, _ := b.baitStart(cmd)
		b.must(os.Rename(file, b.home+"/r.1"))
		stdin.Close()
		_ = cmd.Wait() // the records say how it went
		b.records(b.read(b.home+"/r.1"), "run_start")
		b.records(b.read(file), "violation", "run_end")
	})
}
