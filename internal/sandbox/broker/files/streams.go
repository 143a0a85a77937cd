package files

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// streams is a command's stdin, stdout and stderr, which it may reopen though
// no rule names them.
type streams struct {
	access map[Inode]fsrules.Stream
	// afterRuleset is set where Landlock has no rule for them, so we must reopen them.
	afterRuleset bool
	terminal     *streamTerminal // nil unless it stands for /dev/tty
}

// streamTerminal is a terminal that was made for one command.
type streamTerminal struct {
	fd     int // O_PATH, which does not keep the terminal from hanging up
	device uint64
	// startedWith is the controlling terminal of the command's first process.
	startedWith uint64
}

func (cmd *Command) noteStreams(inherited []fsrules.Stream) {
	cmd.streams.access = map[Inode]fsrules.Stream{}
	for _, stream := range inherited {
		var stat unix.Stat_t
		if unix.Fstat(stream.FD, &stat) != nil {
			continue
		}
		access := cmd.streams.access[InodeOf(&stat)]
		access.Read = access.Read || stream.Read
		access.Write = access.Write || stream.Write
		cmd.streams.access[InodeOf(&stat)] = access
		cmd.written.add(cmd, trap.OwnLink(stream.FD), &stat, stream.Write, nil)
		if cmd.streams.afterRuleset && cmd.streams.terminal == nil {
			cmd.streams.terminal = holdTerminal(stream.FD, stat.Rdev, cmd.First)
		}
	}
}

// holdTerminal returns nil if the stream is no terminal.
func holdTerminal(stream int, device uint64, firstProcess int) *streamTerminal {
	if _, err := unix.IoctlGetTermios(stream, unix.TCGETS); err != nil {
		return nil
	}
	first, err := proc.ReadStat(firstProcess)
	if err != nil {
		return nil
	}
	fd, err := unix.Open(trap.OwnLink(stream), pathOnly, 0)
	if err != nil {
		return nil
	}
	return &streamTerminal{fd: fd, device: device, startedWith: first.Terminal}
}

// serves reports whether t is /dev/tty to a process with this controlling terminal.
func (t *streamTerminal) serves(controlling uint64) bool {
	return t != nil && (controlling == t.device || controlling == t.startedWith)
}

func (s *streams) close() {
	if s.terminal != nil {
		unix.Close(s.terminal.fd)
	}
}
