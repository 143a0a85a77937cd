package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Answer is what a run of the same Spec would decide.
type Answer struct {
	Decision records.Decision `json:"decision"`
	Policies []string         `json:"policies"`
	Reason   string           `json:"reason"`
	Target   string           `json:"target"`
	Fix      string           `json:"fix,omitempty"`
}

func decision(allowed bool) records.Decision {
	if allowed {
		return records.Allow
	}
	return records.Deny
}

// Checker answers questions by the decision functions of a run. It resolves no
// names and dials nothing.
type Checker struct {
	network func() (*netrules.Rules, error)
	files   func() (*fsrules.Rules, error)
	gate    func() (*gate.Gate, error)
	plan    *plan
}

// NewChecker prepares to answer for a Spec's policy and workdir.
func NewChecker(spec Spec) (*Checker, error) {
	if spec.Policy == nil {
		return nil, errNoPolicy
	}
	c := &Checker{plan: &plan{spec: &spec}}
	host := &c.plan.host
	host.Home, _ = os.UserHomeDir()
	var err error
	host.Workdir, err = filepath.Abs(spec.Workdir)
	// Each side is compiled when asked for: a connection can be judged on a
	// host that could not run the policy.
	c.network = sync.OnceValues(func() (*netrules.Rules, error) {
		rules, err := netrules.Compile(spec.Policy, host.Workdir, host.Home)
		if err != nil {
			return nil, err
		}
		g, err := c.gate()
		if err != nil {
			return nil, err
		}
		return g.Guard(rules), nil
	})
	c.files = sync.OnceValues(func() (*fsrules.Rules, error) {
		p, err := newPlan(new(spec))
		if err != nil {
			return nil, err
		}
		return p.compileFiles()
	})
	c.gate = sync.OnceValues(func() (*gate.Gate, error) {
		// As a call, so that there is a gate whatever the policy says.
		p := &plan{spec: &Spec{Policy: spec.Policy, Task: spec.Task, Call: &Call{}}, host: *host}
		err := p.compileGate()
		return p.gate, err
	})
	return c, err
}

// Check answers one question.
func (c *Checker) Check(q policies.Question) (Answer, error) {
	if err := q.Validate(); err != nil {
		return Answer{}, err
	}
	switch {
	case q.Read != "":
		return c.checkFile(fsrules.Read, q.Read)
	case q.Write != "":
		return c.checkFile(fsrules.Write, q.Write)
	case q.Exec != "":
		return c.checkProgram(q)
	case q.Tool != "":
		return c.checkCall(q)
	case q.URL != "":
		return c.checkURL(q)
	}
	return c.checkConnection(q)
}

// resolve follows symlinks, as the kernel would.
func (c *Checker) resolve(path string) string {
	return fsrules.Resolve(c.plan.absolute(policies.Path{Text: path}.ExpandStart(c.plan.host.Workdir, c.plan.host.Home)))
}

// checkFile takes writing a file that does not exist for creating it.
func (c *Checker) checkFile(op fsrules.Op, path string) (Answer, error) {
	rules, err := c.files()
	if err != nil {
		return Answer{}, err
	}
	return c.plan.checkFile(rules, op, c.resolve(path)), nil
}

func (p *plan) checkFile(rules *fsrules.Rules, op fsrules.Op, path string) Answer {
	if own, _ := filepath.Rel("/proc/"+strconv.Itoa(os.Getpid()), path); op == fsrules.Read && filepath.IsLocal(own) {
		return Answer{records.Allow, []string{"sandboxd"}, "Every tool may read its own /proc entry.", filepath.Join("/proc/self", own), ""}
	}
	if _, err := os.Lstat(path); err != nil && op == fsrules.Write {
		op = fsrules.Create
	}
	d := rules.Decide(op, path)
	v := records.Violation{Kind: records.File, Operation: string(op), Target: path, Policies: d.Policies(), Reason: d.Reason(), Fix: d.Fix()}
	if op == fsrules.Exec {
		v.Kind = records.Exec
	}
	p.advise(&v)
	return Answer{decision(d.Allowed), v.Policies, v.Reason, path, v.Fix}
}

func (c *Checker) checkConnection(q policies.Question) (Answer, error) {
	host, errHost := netrules.ParseHost(q.Host)
	rules, err := c.network()
	if err := errors.Join(errHost, err); err != nil {
		return Answer{}, err
	}
	conn, who := netrules.Connection{AnyBinary: q.AnyBinary, Host: host, Port: q.Port}, "a listed program"
	if !q.AnyBinary {
		conn.Binary = c.resolve(q.Binary)
		who = strconv.Quote(conn.Binary)
	}
	for _, ancestor := range q.Ancestors {
		conn.Ancestors = append(conn.Ancestors, c.resolve(ancestor))
	}
	d := rules.Decide(conn)
	answer := Answer{decision(d.Allowed), d.Policies, d.Reason, net.JoinHostPort(host.String(), strconv.Itoa(int(q.Port))), d.Fix}
	answer = c.plan.adviseConnection(conn, answer)
	allowed := fmt.Sprintf("The policy lets %s connect to %s.", who, answer.Target)
	if q.Method != "" && d.Allowed {
		v := decideRequest(d, q)
		answer = Answer{v.Decision, v.Policies, v.Reason, answer.Target + v.Path, v.Fix}
		allowed = fmt.Sprintf("The policy lets %s send %s to %s.", who, strings.ToUpper(q.Method), answer.Target)
		_, query, _ := strings.Cut(q.Path, "?")
		if answer, err = c.judge(answer, gate.RequestActions(conn, v, query)...); err != nil {
			return Answer{}, err
		}
	}
	answer.Reason, answer.Policies = cmp.Or(answer.Reason, allowed), append([]string{}, answer.Policies...)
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
	if r.Method, r.Upgrade = "GET", true; method != "GET" {
		r.Body = nil
	}
	if v = d.DecideRequest(r); method == "GET" || !v.Passes() {
		return v
	}
	if text := d.DecideText(r); text.Decision != records.Allow || v.Decision == records.Allow {
		return text
	}
	return v
}
