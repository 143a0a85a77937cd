package check

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func (c *Checker) checkConnection(q policies.Question) (records.Answer, error) {
	host, errHost := netrules.ParseHost(q.Host)
	rules, err := c.network()
	if err := errors.Join(errHost, err); err != nil {
		return records.Answer{}, err
	}
	conn := netrules.Connection{AnyBinary: q.AnyBinary, Host: host, Port: q.Port}
	who := "a listed program"
	if !q.AnyBinary {
		conn.Binary = c.resolve(q.Binary)
		who = strconv.Quote(conn.Binary)
	}
	for _, ancestor := range q.Ancestors {
		conn.Ancestors = append(conn.Ancestors, c.resolve(ancestor))
	}
	d := rules.Decide(conn)
	answer := records.Answer{Decision: decision(d.Allowed), Policies: d.Policies, Reason: d.Reason, Target: net.JoinHostPort(host.String(), strconv.Itoa(int(q.Port)))}
	answer = c.plan.AdviseConnection(conn, answer, d.Lacks)
	allowed := fmt.Sprintf("The policy lets %s connect to %s.", who, answer.Target)
	if q.Method != "" && d.Allowed {
		v := decideRequest(d, q)
		answer = records.Answer{Decision: v.Decision, Policies: v.Policies, Reason: v.Reason, Target: answer.Target + v.Path, Fix: v.Lacks.Fix()}
		allowed = fmt.Sprintf("The policy lets %s send %s to %s.", who, strings.ToUpper(q.Method), answer.Target)
		_, query, _ := strings.Cut(q.Path, "?")
		answer, err = c.judge(answer, gate.RequestActions(conn, v, query)...)
		if err != nil {
			return records.Answer{}, err
		}
	}
	answer.Reason = cmp.Or(answer.Reason, allowed)
	answer.Policies = append([]string{}, answer.Policies...)
	return answer, nil
}

// requestOf supplies the headers that a client of any of the protocols would send.
func requestOf(q policies.Question) netrules.Request {
	return netrules.Request{Method: q.Method, Target: q.Path, Body: func(int64) ([]byte, error) { return []byte(q.Body), nil },
		Header: textproto.MIMEHeader{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}}
}

func decideRequest(d netrules.Decision, q policies.Question) netrules.Verdict {
	r := requestOf(q)
	v := d.DecideRequest(r)
	method := strings.ToUpper(q.Method)
	if v.Endpoint.Protocol != policies.WebSocket || method != "GET" && method != "WEBSOCKET_TEXT" {
		return v
	}
	// A message needs its upgrade to pass first, and the body is then the message.
	r.Method = "GET"
	r.Upgrade = true
	if method != "GET" {
		r.Body = nil
	}
	v = d.DecideRequest(r)
	if method == "GET" || !v.Passes() {
		return v
	}
	if text := d.DecideText(r); text.Decision != records.Allow || v.Decision == records.Allow {
		return text
	}
	return v
}
