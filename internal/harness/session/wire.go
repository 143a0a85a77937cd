package session

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// One call goes like this:
//
//	caller                           supervisor
//	descriptors, request       →
//	                           ←     Accepted; until then nothing is done, so the caller may try again
//	Signal, Resize, Broken     ⇄     output, Warning, Approval, Log
//	                           ←     Answer
//
// After the descriptors, all is frames: a channel's number, a length and the bytes.

const (
	// protocol changes with the meaning of a request. A session can outlive an upgrade.
	protocol      = 1
	maxFrameBytes = 256 << 20
	headerBytes   = 5
)

type channel byte

const (
	messages channel = iota
	standardOutput
	standardError
)

type operation string

const (
	opRun        operation = "run"
	opShow       operation = "show"
	opStop       operation = "stop"
	opLogs       operation = "logs"
	opInput      operation = "input"
	opCloseInput operation = "close input"
	opKill       operation = "kill"
	opResize     operation = "resize"
	opAttach     operation = "attach"
	opWait       operation = "wait"
	opGrant      operation = "grant"
)

type request struct {
	Protocol  int
	Operation operation
	RunID     exact

	Settings *wireSettings `json:",omitempty"`
	Command  *wireCommand  `json:",omitempty"`

	Offset   int64
	Follow   bool
	Signal   unix.Signal
	Terminal *launcher.TerminalSize
	Grant    *policies.Source `json:",omitempty"`
	Period   time.Duration    `json:",omitempty"`

	// These say which descriptors came with the request, in this order.
	HasStdin, HasRecords bool
	stdin, records       *os.File
}

type wireCommand struct {
	Argv, Env         []exact
	Script, Dir, Task exact
	TraceParent       exact `json:",omitempty"`
	Agent             exact `json:",omitempty"`
	RecordsPath       exact
	Timeout           time.Duration
	OutputLimit       int64
	Background        bool
	Unattended        bool
	// OneStream says that the caller's stdout and stderr are one file.
	OneStream bool
}

// message has one field set.
type message struct {
	Signal unix.Signal            `json:",omitempty"`
	Resize *launcher.TerminalSize `json:",omitempty"`
	Broken *brokenStream          `json:",omitempty"`

	Accepted bool              `json:",omitempty"`
	Started  string            `json:",omitempty"` // a run id
	Warning  string            `json:",omitempty"`
	Approval *records.Approval `json:",omitempty"`
	Log      *launcher.Output  `json:",omitempty"`
	Answer   *answer           `json:",omitempty"`
}

// brokenStream says that the caller could not write the tool's output.
type brokenStream struct {
	Channel channel
	// Error is empty if the reader has left, which is its right.
	Error string
}

type answer struct {
	Error   string
	Unknown bool

	Result     *launcher.Result  `json:",omitempty"`
	Background *Background       `json:",omitempty"`
	Session    *Info             `json:",omitempty"`
	Command    *launcher.Info    `json:",omitempty"`
	Granted    *launcher.Granted `json:",omitempty"`
}

// exact is a string that keeps, in JSON, the bytes that are not UTF-8.
type exact string

func (e exact) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(e)), nil }

func (e *exact) UnmarshalText(quoted []byte) error {
	text, err := strconv.Unquote(string(quoted))
	*e = exact(text)
	return err
}

func convert[To, From ~string](list []From) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, To(item))
	}
	return converted
}

// link is one end of a call. Any goroutine may send, and one may receive.
type link struct {
	conn    *net.UnixConn
	sending sync.Mutex
}

// linkOver takes over a connected socket.
func linkOver(socket *os.File) (*link, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return &link{conn: conn.(*net.UnixConn)}, nil
}

func (l *link) close() { l.conn.Close() }

func (l *link) sendFrame(on channel, data []byte) error {
	header := binary.BigEndian.AppendUint32([]byte{byte(on)}, uint32(len(data)))
	frame := net.Buffers{header, data}
	l.sending.Lock()
	defer l.sending.Unlock()
	_, err := frame.WriteTo(l.conn)
	return err
}

func (l *link) receiveFrame() (channel, []byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(l.conn, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxFrameBytes || channel(header[0]) > standardError {
		return 0, nil, fmt.Errorf("a frame of %d bytes on channel %d makes no sense", size, header[0])
	}
	data := make([]byte, size)
	_, err := io.ReadFull(l.conn, data)
	return channel(header[0]), data, err
}

func (l *link) sendJSON(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return l.sendFrame(messages, data)
}

// tell sends a message. If the other end has left, whoever receives finds out.
func (l *link) tell(m message) { _ = l.sendJSON(m) }

func (l *link) receiveJSON(into any) error {
	_, data, err := l.receiveFrame()
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (l *link) sendRequest(r *request) error {
	r.Protocol = protocol
	r.HasStdin = r.stdin != nil
	r.HasRecords = r.records != nil
	var descriptors []int
	for _, file := range []*os.File{r.stdin, r.records} {
		if file != nil {
			descriptors = append(descriptors, descriptorOf(file))
		}
	}
	if _, _, err := l.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(descriptors...), nil); err != nil {
		return err
	}
	return l.sendJSON(r)
}

// descriptorOf is File.Fd, but leaves alone the flags that other processes share.
func descriptorOf(file *os.File) int {
	descriptor := -1
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	return descriptor
}

func (l *link) receiveRequest() (*request, error) {
	descriptors, err := l.receiveDescriptors()
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, unclaimed := range descriptors {
			unix.Close(unclaimed)
		}
	}()
	r := &request{}
	if err := l.receiveJSON(r); err != nil {
		return nil, err
	}
	claim := func(sent bool, name string) *os.File {
		if !sent || len(descriptors) == 0 {
			return nil
		}
		file := os.NewFile(uintptr(descriptors[0]), name)
		descriptors = descriptors[1:]
		return file
	}
	r.stdin = claim(r.HasStdin, "/dev/stdin")
	r.records = claim(r.HasRecords, "/dev/fd/records")
	return r, nil
}

func (l *link) receiveDescriptors() ([]int, error) {
	const mostBytes = 2 * 4
	control := make([]byte, unix.CmsgSpace(mostBytes))
	_, size, _, _, err := l.conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	parsed, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(parsed) == 0 {
		return nil, err
	}
	return unix.ParseUnixRights(&parsed[0])
}

// isWhole is false if the kernel dropped a descriptor, for want of room.
func (r *request) isWhole() bool {
	return r.HasStdin == (r.stdin != nil) && r.HasRecords == (r.records != nil)
}

func (r *request) closeFiles() {
	r.stdin.Close()
	r.records.Close()
}
