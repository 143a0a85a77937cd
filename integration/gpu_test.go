package integration

import (
	"os"
	"testing"
)

func TestGPUPresetGrantsTheMachinesLayout(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.env = append(b.env, "CUDA_VISIBLE_DEVICES=1", "HIP_VISIBLE_DEVICES=2")
		b.refusesFile("cat /proc/devices", "read", "/proc/devices")
		b.use("presets: [gpu]")
		// CUDA gives up if it cannot name its threads.
		b.sh(`set -e; cat /proc/devices >/dev/null; ls /sys/devices >/dev/null; printf cuda >/proc/$$/task/$$/comm
			echo $CUDA_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES`).clean().prints("1 2\n")
		b.refusesFile("ls /dev", "read", "/dev")
	})
}

// deviceRace opens a device, and then keeps changing the path between that and a
// hidden file's. The broker drops O_NOFOLLOW, so the flag shows who made the open.
const deviceRace = `
import ctypes, fcntl, os, threading
flags = os.O_RDWR | os.O_NOFOLLOW
print("own" if fcntl.fcntl(os.open("/dev/zero", flags), fcntl.F_GETFL) & os.O_NOFOLLOW else "handed over", flush=True)
libc = ctypes.CDLL(None)
path = ctypes.create_string_buffer(16)
def flip() -> None:
    while True:
        libc.strcpy(path, b"/dev/zero")
        libc.strcpy(path, b"hidden")
threading.Thread(target=flip, daemon=True).start()
for _ in range(300):
    fd = libc.open(path, flags)
    if fd >= 0:
        os.write(1, os.read(fd, 64).strip(b"\0"))
        os.close(fd)
os._exit(0)
`

func TestDevicesAreOpenedByTheTool(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		python := b.need("python3")
		hidden := b.write(b.work+"/hidden", baitSecret)
		b.use("protect: {hidden: [hidden]}")
		b.run(python, "-c", deviceRace).prints("own\n")

		// Landlock lets a stream be opened again, so here the open cannot be left to it.
		stream, err := os.OpenFile(hidden, os.O_WRONLY|os.O_APPEND, 0)
		b.must(err)
		defer stream.Close()
		cmd := b.runCommand("--quiet", "--", python, "-c", deviceRace)
		cmd.Stderr = stream
		out, err := cmd.Output()
		if err != nil || string(out) != "handed over\n" {
			b.Errorf("with a stream to the hidden file, got %q and %v", out, err)
		}
	})
}
