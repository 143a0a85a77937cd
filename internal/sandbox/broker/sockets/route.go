package sockets

import (
	"context"
	"errors"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// route is an allowed connection.
type route struct {
	sandbox  *Sandbox
	command  *Command
	host     netrules.Host
	port     uint16
	decision netrules.Decision
	caller   trap.Caller

	// waiter is set if a person must approve it first, and once is what they allowed for it alone.
	waiter *asking.Waiter
	once   []policies.Entry
}

func (r route) deny(d netrules.Decision) { denyConnection(r.caller, hostPort(r.host, r.port), d) }

func denyConnection(who trap.Caller, target string, d netrules.Decision) {
	who.Report(events.Verdict{Attempt: events.Connect{Target: target}, Policies: d.Policies, Reason: d.Reason, Lacks: d.Lacks})
}

// dial reaches the upstream, and fails with the errno that the tool should see.
func (r route) dial(ctx context.Context) (*net.TCPConn, error) {
	conn, err := r.command.dialer.Dial(ctx, r.host, r.port, r.decision)
	var denied relay.Denied
	var errno unix.Errno
	switch {
	case err == nil:
		return conn, nil
	case errors.As(err, &denied):
		r.deny(denied.Decision)
		return nil, unix.EACCES
	case errors.As(err, new(relay.ProxyError)) && ctx.Err() == nil:
		r.command.Warn(err.Error())
		return nil, unix.ECONNREFUSED
	case errors.Is(err, context.DeadlineExceeded):
		return nil, unix.ETIMEDOUT
	case errors.As(err, &errno):
		return nil, errno
	}
	return nil, unix.EHOSTUNREACH // the name does not resolve
}

// carried is a connection in the relay's hands.
type carried struct {
	route
	tool, upstream *net.TCPConn
	session        *gateway.Session // nil unless its requests are read
	traffic        relay.Traffic
	reporting      sync.Mutex
}

// carriedSet is all of them, for when the policy changes.
type carriedSet struct {
	mu  sync.Mutex
	all map[*carried]bool
}

func (r route) carry(tool, upstream *net.TCPConn, id uint64) {
	n := &r.sandbox.network
	c := &carried{route: r, tool: tool, upstream: upstream}
	if via, _ := r.command.dialer.Route(r.decision); r.decision.Inspects() || via.Forwards {
		link := r.link(tool, upstream, via)
		link.Traffic = &c.traffic
		c.session = r.sandbox.Gateway.Open(link)
	} else {
		r.command.copying.Add(1)
	}
	n.carried.mu.Lock()
	n.carried.all[c] = true
	if r.sandbox.Reloads {
		c.reconsider(r.sandbox.rules.Load()) // the policy may have changed while we dialled
	}
	n.carried.mu.Unlock()
	go func() {
		c.run()
		c.reportTraffic()
		n.carried.mu.Lock()
		delete(n.carried.all, c)
		n.carried.mu.Unlock()
		n.peers.Delete(id)
		n.connections.Add(-1)
	}()
}

func (r route) link(tool, upstream *net.TCPConn, via relay.Route) gateway.Link {
	link := gateway.Link{Tool: tool, Upstream: upstream, Decision: r.decision,
		By: r.caller.Process, Gate: r.command.Gate, Asker: r.command.Asker, Events: r.command.Events,
		Dial: func(ctx context.Context, current netrules.Decision) (*net.TCPConn, error) {
			again := r
			again.decision = current
			again.host = current.Connection().Host
			again.port = current.Connection().Port
			return again.dial(ctx)
		},
		Loopback: via.Proxy == nil && r.command.dialer.StaysLocal(r.decision),
	}
	if via.Forwards {
		link.Proxy = via.Proxy
	}
	return link
}

func (c *carried) run() {
	if c.session != nil {
		defer c.command.sending.Add(-1)
		c.session.Serve(c.command.Context)
		return
	}
	defer c.command.copying.Add(-1)
	defer context.AfterFunc(c.command.Context, func() {
		c.upstream.Close()
		c.tool.Close()
	})()
	// Until all is passed on, closing resets, so that a stream which the end
	// of the run cuts short does not look complete.
	_ = c.upstream.SetLinger(0)
	relay.Carry(c.tool, c.upstream, &c.traffic, c.decision, c.deny, func() {
		_ = c.upstream.SetLinger(-1)
		c.command.sending.Add(-1)
	})
}

// Reload puts new network rules in force, for the open connections too.
func (sb *Sandbox) Reload(rules *netrules.Rules) {
	sb.network.carried.mu.Lock()
	defer sb.network.carried.mu.Unlock()
	sb.rules.Store(rules)
	sb.network.names.Use(rules)
	for c := range sb.network.carried.all {
		c.reconsider(rules)
	}
}

// reconsider closes the connection if rules would not allow it as it is.
func (c *carried) reconsider(rules *netrules.Rules) {
	d := c.command.dialer.Recheck(c.upstream, c.decide(rules))
	switch {
	case !d.Allowed:
		c.deny(d)
	case c.session != nil:
		c.session.Reconsider(d)
		return
	case !d.Inspects() && c.staysUnread(d):
		return
	}
	// What has gone by unread cannot be judged now. The tool can connect again.
	if c.session != nil {
		c.session.Reconsider(d)
	}
	relay.Reset(c.tool)
	relay.Reset(c.upstream)
}

// staysUnread reports whether d needs nothing of the connection's TLS hello,
// which has gone by. Only a name that had to be the host's is still known.
func (c *carried) staysUnread(d netrules.Decision) bool {
	return !c.decision.SkipTLS() || d.SkipTLS() && !d.DeniesMoreNamesThan(c.decision)
}
