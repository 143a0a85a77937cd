package sockets

import (
	"time"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// copyPatience is how long the relay gets to notice that its connections were closed.
const copyPatience = 200 * time.Millisecond

func reportConnection(who trap.Caller, target string) {
	who.Command.Events(events.Activity{Attempt: events.Connect{Target: target}, By: who.Process})
}

// reportTraffic records what the connection has carried since it was last called.
func (c *carried) reportTraffic() {
	// Held until the event is out, so that the command cannot end in between.
	c.reporting.Lock()
	defer c.reporting.Unlock()
	if c.session != nil {
		c.session.ReportUnanswered()
	}
	traffic := events.Traffic{
		Target: hostPort(c.host, c.port), By: c.caller.Process,
		Sent: c.traffic.Sent.Swap(0), Received: c.traffic.Received.Swap(0),
	}
	if traffic.Sent+traffic.Received > 0 {
		c.command.Events(traffic)
	}
}

// ReportTraffic records what the command's remaining connections have carried.
// Call it once the command's context has ended, which closes them.
func (cmd *Command) ReportTraffic() {
	// What the kernel copies is counted only when the copy returns.
	deadline := time.Now().Add(copyPatience)
	for pause := 20 * time.Microsecond; cmd.copying.Load() > 0; pause *= 2 {
		if time.Now().After(deadline) {
			break
		}
		time.Sleep(pause)
	}
	set := &cmd.sandbox.network.carried
	set.mu.Lock()
	defer set.mu.Unlock()
	for c := range set.all {
		if c.command == cmd {
			c.reportTraffic()
		}
	}
}
