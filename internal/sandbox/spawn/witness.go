package spawn

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// Witness tells a signal sent to our process group from one sent to us alone,
// which Go's signal package cannot. It is a process in the group that nobody
// knows by pid, so whatever reaches it went to the group. It holds one of
// each signal, so a second that comes before we have asked passes for our own.
type Witness struct {
	pid     int
	channel *os.File
}

// StartWitness forks a witness.
func StartWitness() (*Witness, error) {
	memory, err := newArena(planBytes(Confinement{}, &Tool{}))
	if err != nil {
		return nil, err
	}
	defer memory.free()
	ours, theirs, err := channel()
	if err != nil {
		return nil, err
	}
	defer unix.Close(theirs)
	p := newPlanner(memory, theirs, -1)
	p.before = append(keepOnly(0, p.control), do("name the witness", unix.SYS_PRCTL, unix.PR_SET_NAME, p.text("sbx-witness")))
	pid, err := p.start(p.forkWitness)
	if err != nil {
		ours.Close()
		return nil, err
	}
	return &Witness{pid, ours}, nil
}

// Saw reports whether the group got sig since the last time of asking.
func (w *Witness) Saw(sig unix.Signal) bool {
	// This changes nothing, but waits for a signal that is still going round the
	// group, as both take the kernel's lock on the list of tasks.
	_ = unix.Setpgid(0, unix.Getpgrp())
	if _, err := w.channel.Write(binary.NativeEndian.AppendUint64(nil, 1<<(sig-1))); err != nil {
		return false
	}
	var m message
	_, err := w.channel.Read(m.bytes())
	return err == nil && m.value == 0
}

// Close ends the witness.
func (w *Witness) Close() {
	reap(w.pid)
	w.channel.Close()
}
