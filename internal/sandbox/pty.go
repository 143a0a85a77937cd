package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// TerminalSize is the size of a command's own terminal, in characters.
type TerminalSize struct{ Rows, Columns uint16 }

// ErrNoTerminal is the answer to resizing a command that has no terminal.
var ErrNoTerminal = errors.New("the command has no terminal")

// openTerminal makes all three streams a new terminal, whose other end is ours.
func (p *Process) openTerminal() error {
	s := &p.stdio
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	s.terminal = master
	s.input = master
	theirs, err := p.openOtherEnd(master)
	if err != nil {
		master.Close()
		return fmt.Errorf("open a terminal: %w", err)
	}
	s.files = [3]*os.File{theirs, theirs, theirs}
	s.theirs = append(s.theirs, theirs)
	p.copyFrom(master, 1, p.command.Stdout)
	if p.command.Stdin != nil {
		go p.relayInput(p.command.Stdin)
	}
	return resize(master, *p.command.Terminal)
}

func (p *Process) openOtherEnd(master *os.File) (*os.File, error) {
	var other uintptr
	err := control(master, func(fd int) error {
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
			return err
		}
		var errno unix.Errno
		other, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno != 0 {
			return errno
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if user := p.sandbox.Plan.User; user.Switches() {
		_ = unix.Fchown(int(other), user.UID, user.GID) // so that it can open /dev/stdout
	}
	return os.NewFile(other, "terminal"), nil
}

func resize(master *os.File, size TerminalSize) error {
	const usualRows, usualColumns = 24, 80
	if size.Rows == 0 || size.Columns == 0 {
		size = TerminalSize{Rows: usualRows, Columns: usualColumns}
	}
	return control(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// control calls use with a file's descriptor. File.Fd would make it blocking.
func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var errUse error
	errControl := raw.Control(func(fd uintptr) { errUse = use(int(fd)) })
	return errors.Join(errControl, errUse)
}

// Resize changes the size of the command's terminal, which tells its programs.
func (p *Process) Resize(size TerminalSize) error {
	<-p.started
	if p.stdio.terminal == nil {
		return ErrNoTerminal
	}
	if resize(p.stdio.terminal, size) != nil {
		return ErrGone
	}
	return nil
}
