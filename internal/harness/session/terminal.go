package session

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sandboxd/sandboxd/launcher"
)

const (
	detachKey = 0x1c // Ctrl-\
	endKey    = 0x04 // Ctrl-D
)

// terminalSize returns that of the caller's terminal, or nil.
func (s Streams) terminalSize() *launcher.TerminalSize {
	stdout, _ := s.Stdout.(*os.File)
	for _, file := range []*os.File{s.Stdin, stdout} {
		size, err := unix.IoctlGetWinsize(descriptorOf(file), unix.TIOCGWINSZ)
		if err == nil {
			return &launcher.TerminalSize{Rows: size.Row, Columns: size.Col}
		}
	}
	return nil
}

// attachment is the input of a command that lives on if its caller leaves.
type attachment struct {
	stdin             *os.File
	readEnd, writeEnd *os.File
	// typesEnd passes on the end of an input that is no terminal, as Ctrl-D.
	typesEnd bool
	runID    string

	onTerminal chan string
	left       chan unix.Signal // 0 for the key
}

func newAttachment(req *request, stdin *os.File) (*attachment, error) {
	readEnd, writeEnd, err := os.Pipe()
	req.stdin = readEnd
	return &attachment{
		stdin:      stdin,
		readEnd:    readEnd,
		writeEnd:   writeEnd,
		typesEnd:   req.Operation == opRun,
		runID:      string(req.RunID),
		onTerminal: make(chan string),
		left:       make(chan unix.Signal, 1),
	}, err
}

func (a *attachment) close() {
	a.readEnd.Close()
	a.writeEnd.Close()
}

func (a *attachment) converse(c *client) (*answer, error) {
	type conclusion struct {
		reply *answer
		err   error
	}
	concluded := make(chan conclusion, 1)
	isRaw := make(chan struct{})
	c.onTerminal = func(runID string) {
		a.onTerminal <- runID
		<-isRaw
	}
	defer catch(func(caught unix.Signal) { a.handle(c, caught) },
		unix.SIGWINCH, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)()
	go func() {
		reply, err := c.awaitAnswer()
		concluded <- conclusion{reply, err}
	}()
	go a.relay()

	restore := func() {}
	defer func() { restore() }()
	for {
		select {
		case a.runID = <-a.onTerminal:
			restore = a.makeRaw()
			close(isRaw)
		case by := <-a.left:
			c.link.close()
			return nil, DetachedError{RunID: a.runID, Signal: by}
		case end := <-concluded:
			return end.reply, end.err
		}
	}
}

func (a *attachment) handle(c *client, caught unix.Signal) {
	if caught != unix.SIGWINCH {
		a.leave(caught)
		return
	}
	if size := c.streams.terminalSize(); size != nil {
		c.link.tell(message{Resize: size})
	}
}

func (a *attachment) leave(by unix.Signal) {
	select {
	case a.left <- by:
	default:
	}
}

// makeRaw leaves echo, editing and Ctrl-C to the command's own terminal.
func (a *attachment) makeRaw() (restore func()) {
	fd := descriptorOf(a.stdin)
	before, err := term.MakeRaw(fd)
	if err != nil {
		return func() {} // it is no terminal
	}
	return func() { _ = term.Restore(fd, before) }
}

func (a *attachment) relay() {
	isTerminal := term.IsTerminal(descriptorOf(a.stdin))
	buffer := make([]byte, 4096)
	inLine := false
	for {
		n, err := a.stdin.Read(buffer)
		if err != nil {
			break
		}
		typed := buffer[:n]
		if before, _, detaches := bytes.Cut(typed, []byte{detachKey}); detaches && isTerminal {
			_, _ = a.writeEnd.Write(before)
			a.leave(0)
			return
		}
		_, _ = a.writeEnd.Write(typed)
		inLine = typed[n-1] != '\n'
	}
	if !a.typesEnd || isTerminal {
		return
	}
	// In the middle of a line, the first only sends that line.
	if inLine {
		_, _ = a.writeEnd.Write([]byte{endKey})
	}
	_, _ = a.writeEnd.Write([]byte{endKey})
}
