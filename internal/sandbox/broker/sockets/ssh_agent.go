package sockets

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// A tool never holds a connection to the user's SSH agent, which would also let
// it remove keys, lock the agent, or have it load a library outside the sandbox.
// It is connected to us, and we pass on the requests that only use a key.

// Message numbers, from the SSH agent protocol.
const (
	agentFailure   = 5
	agentListKeys  = 11
	agentSign      = 13
	agentExtension = 27
)

const (
	// maxAgentMessage is OpenSSH's own limit.
	maxAgentMessage = 256 << 10
	// maxAgentConnections keeps a tool from using up the agent's descriptors.
	maxAgentConnections = 64
	// agentCost is for both connections, and the listener that makes the tool's.
	agentCost = 3
	// sessionBind is the extension with which ssh tells the agent which host it has
	// reached, after its length. Keys that are limited to some hosts need it.
	sessionBind = "\x00\x00\x00\x18session-bind@openssh.com"
)

func (c *Call) connectAgent(s *socket) trap.Reply {
	open := &c.sandbox.network.agentConnections
	if open.Load() >= maxAgentConnections {
		c.Report(trap.LimitViolation("connections", "The sandbox already has as many connections to the SSH agent as sandboxd carries at once; close some first."))
		return trap.Result(unix.EAGAIN)
	}
	lease, err := c.Lease(agentCost)
	if err != nil {
		return trap.Result(err)
	}
	open.Add(1)
	release := func() {
		lease.Release()
		open.Add(-1)
	}
	filter := agentFilter{path: c.sandbox.SSHAgent, who: c.Caller()}
	r := c.attempt(s, false, func(fd int) trap.Reply {
		err := filter.connect(fd)
		if err != nil {
			release()
		} else {
			reportConnection(filter.who, filter.path)
			go func() {
				defer release()
				filter.serve()
			}()
		}
		return c.sandbox.copies.settle(s, fd, err)
	})
	if !r.IsAnswered() {
		release()
	}
	return r
}

// agentFilter carries one connection.
type agentFilter struct {
	path        string
	who         trap.Caller
	tool, agent *os.File
}

// connect reaches the agent, and then joins the tool's socket to one of ours.
func (f *agentFilter) connect(toolSocket int) error {
	agent, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return err
	}
	if err := unix.Connect(agent, &unix.SockaddrUnix{Name: f.path}); err != nil {
		unix.Close(agent)
		return err
	}
	tool, err := otherEndOf(toolSocket)
	if err != nil {
		unix.Close(agent)
		return err
	}
	f.agent = os.NewFile(uintptr(agent), "agent")
	f.tool = os.NewFile(uintptr(tool), "tool")
	return nil
}

// otherEndOf connects a stream socket to a new one, which it returns.
func otherEndOf(sock int) (int, error) {
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(listener)
	name := &unix.SockaddrUnix{Name: "@sandboxd-" + rand.Text()}
	if err := unix.Bind(listener, name); err != nil {
		return -1, err
	}
	if err := unix.Listen(listener, unix.SOMAXCONN); err != nil {
		return -1, err
	}
	if err := unix.Connect(sock, name); err != nil {
		return -1, err
	}
	end, _, err := unix.Accept4(listener, socketFlags)
	if err != nil {
		return -1, err
	}
	// Any user of the host can connect to an abstract name.
	peer, err := unix.GetsockoptUcred(end, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Pid) != os.Getpid() {
		unix.Close(end)
		return -1, unix.ECONNREFUSED
	}
	return end, nil
}

// serve returns once either side has closed, or the command has ended.
func (f *agentFilter) serve() {
	closeBoth := func() {
		f.tool.Close()
		f.agent.Close()
	}
	defer closeBoth()
	stop := context.AfterFunc(f.who.Command.Context, closeBoth)
	defer stop()
	for {
		if err := f.answerOne(); err != nil {
			return
		}
	}
}

func (f *agentFilter) answerOne() error {
	request, err := readAgentMessage(f.tool)
	if err != nil {
		return err
	}
	if !onlyUsesKeys(request) {
		f.who.Report(events.Verdict{Attempt: events.Connect{Target: f.path}, Policies: []string{"sockets.ssh_agent"},
			Reason: fmt.Sprintf("A tool may ask the SSH agent only to list keys and to sign, and request %d could change the agent.", request[0])})
		return writeAgentMessage(f.tool, []byte{agentFailure})
	}
	if err := writeAgentMessage(f.agent, request); err != nil {
		return err
	}
	reply, err := readAgentMessage(f.agent)
	if err != nil {
		return err
	}
	return writeAgentMessage(f.tool, reply)
}

func onlyUsesKeys(request []byte) bool {
	if request[0] == agentExtension {
		return bytes.HasPrefix(request[1:], []byte(sessionBind))
	}
	return request[0] == agentListKeys || request[0] == agentSign
}

// readAgentMessage returns a message without its length. It is never empty.
func readAgentMessage(from io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length == 0 || length > maxAgentMessage {
		return nil, errors.New("not a message of the SSH agent protocol")
	}
	message := make([]byte, length)
	_, err := io.ReadFull(from, message)
	return message, err
}

func writeAgentMessage(to io.Writer, message []byte) error {
	_, err := to.Write(slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message))
	return err
}
