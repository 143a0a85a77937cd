package events

import (
	"net/netip"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/records"
)

// Attempt is what a verdict or an activity is about. It is one of the types in this file.
type Attempt interface{ isAttempt() }

// File is an operation on a file, which may be to run it.
type File struct {
	Op   fsrules.Op
	Path string
}

// Connect is a connection or a datagram, to a host and port or to a Unix socket.
type Connect struct{ Target string }

// Listen is a server's taking an address.
type Listen struct{ Address netip.AddrPort }

// Lookup is a DNS query.
type Lookup struct{ Name string }

// Request is an HTTP request or a WebSocket message.
type Request struct {
	Method string
	Target string // host, port and path
}

// Syscall is a system call that is refused whatever it acts on.
type Syscall struct {
	Name   string
	Detail string // the call, with the argument that was refused
}

// Outsider is a signal to a process outside the sandbox, or a change to one.
type Outsider struct{ Operation, Target string }

// Limit is a use of more than the sandbox may have.
type Limit struct{ Name, Target string }

// Gated is an action that the tool policy judged.
type Gated struct {
	Kind              records.Kind
	Operation, Target string
}

func (File) isAttempt()     {}
func (Connect) isAttempt()  {}
func (Listen) isAttempt()   {}
func (Lookup) isAttempt()   {}
func (Request) isAttempt()  {}
func (Syscall) isAttempt()  {}
func (Outsider) isAttempt() {}
func (Limit) isAttempt()    {}
func (Gated) isAttempt()    {}
