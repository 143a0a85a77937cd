package files

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// reopen opens the very file that was judged.
func (o *opening) reopen(f *File) trap.Reply {
	if onProc(f.FD) && !paths.Within(f.Path, "/proc") || !o.StillWaits() {
		return trap.Result(unix.EACCES)
	}
	// We must neither wait here nor gain a controlling terminal.
	flags := o.flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK
	source := f.FD
	if f.isDevice(ttyAuxMajor, ttyMinor) {
		var err error
		source, err = o.terminal(f)
		if err != nil {
			return trap.Result(err)
		}
	}
	open := func() (int, error) {
		return o.CloseAtEnd(unix.Openat(o.sandbox.ownFDs, strconv.Itoa(source), flags, 0))
	}
	if f.Is(unix.S_IFIFO) && !f.anonymous() && !o.has(unix.O_NONBLOCK) && o.reads() != (o.flags&unix.O_ACCMODE != unix.O_RDONLY) {
		return o.Later(true, func() trap.Reply { return o.openFIFO(open) })
	}
	fd, err := open()
	if err == nil && f.isPtmx() {
		err = o.adoptPty(fd)
	}
	return o.hand(fd, err)
}

func (o *opening) hand(fd int, err error) trap.Reply {
	if err == nil && !o.has(unix.O_NONBLOCK) {
		err = unix.SetNonblock(fd, false)
	}
	if err != nil {
		return trap.Result(err)
	}
	return o.give(fd)
}

// give is hand for a file that was opened with the tool's own O_NONBLOCK.
func (o *opening) give(fd int) trap.Reply {
	if o.writes() {
		return trap.GiveSole(fd, o.has(unix.O_CLOEXEC))
	}
	return trap.Give(fd, o.has(unix.O_CLOEXEC))
}

// terminal returns what /dev/tty means to the caller.
func (o *opening) terminal(devTTY *File) (int, error) {
	theirs, err := proc.ReadStat(o.TID())
	if err != nil {
		return -1, unix.ENXIO
	}
	if own := o.command.streams.terminal; own.serves(theirs.Terminal) {
		return own.fd, nil
	}
	if theirs.Terminal == 0 {
		return -1, unix.ENXIO
	}
	if ours, err := proc.ReadStat(os.Getpid()); err == nil && ours.Terminal == theirs.Terminal {
		return devTTY.FD, nil
	}
	for _, held := range o.sandbox.ptys {
		var stat unix.Stat_t
		if unix.Fstat(held.FD, &stat) == nil && stat.Nlink > 0 && stat.Rdev == theirs.Terminal {
			return held.FD, nil
		}
	}
	return -1, unix.ENXIO
}

// openFIFO waits for the other end by polling, since a blocked open could not
// be called off when the tool is signalled or killed.
func (o *opening) openFIFO(open func() (int, error)) trap.Reply {
	fd, err := open()
	ready := func() bool {
		if errors.Is(err, unix.ENXIO) {
			fd, err = open()
		}
		return !errors.Is(err, unix.ENXIO)
	}
	if err == nil && o.reads() {
		var sink [2]int
		if err := unix.Pipe2(sink[:], unix.O_CLOEXEC); err != nil {
			return trap.Result(err)
		}
		defer trap.CloseAll(sink[:]...)
		ready = func() bool {
			// tee consumes nothing, and returns 0 only if there is no writer.
			n, err := unix.Tee(fd, sink[1], 1, unix.SPLICE_F_NONBLOCK)
			return n != 0 || err != nil || trap.Readable(fd, 0)
		}
	}
	if err := o.Wait(0, func(pause time.Duration) bool {
		if ready() {
			return true
		}
		time.Sleep(pause)
		return false
	}); err != nil {
		return trap.Result(err)
	}
	return o.hand(fd, err)
}
