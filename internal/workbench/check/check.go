// Package check answers what a policy would decide, without running anything.
package check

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
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func decision(allowed bool) records.Decision {
	if allowed {
		return records.Allow
	}
	return records.Deny
}

// Checker answers questions by the decision functions of a run. It resolves no
// names, dials nothing and changes nothing.
type Checker struct {
	config sandbox.Config
	plan   *plan.Plan
	// Each side is compiled when asked for: a connection can be judged on a
	// host that could not run the policy.
	network func() (*netrules.Rules, error)
	files   func() (*fileSide, error)
	gate    func() (*gate.Gate, error)
}

// fileSide is a sandbox as far as it is needed to judge files and programs.
type fileSide struct {
	*sandbox.Prepared
	rules *fsrules.Rules
}

// New prepares to answer for a Spec's policy, workdir and task.
func New(spec launcher.Spec) (*Checker, error) {
	p, err := plan.New(spec.Policy, spec.Workdir)
	if err != nil {
		return nil, err
	}
	c := &Checker{plan: p}
	c.config = sandbox.Config{Policy: spec.Policy, Workdir: spec.Workdir, FixedWorkdir: spec.FixedWorkdir, Task: spec.Task, Records: spec.Records}
	c.gate = sync.OnceValues(func() (*gate.Gate, error) { return sandbox.NewGate(p, spec.Task) })
	c.network = sync.OnceValues(c.compileNetwork)
	c.files = sync.OnceValues(func() (*fileSide, error) { return compileFiles(c.config) })
	return c, nil
}

func (c *Checker) compileNetwork() (*netrules.Rules, error) {
	rules, err := netrules.Compile(c.plan.Policy, c.plan.Host.Workdir, c.plan.Host.Home)
	if err != nil {
		return nil, err
	}
	g, err := c.gate()
	if err != nil {
		return nil, err
	}
	return g.Guard(rules), nil
}

func compileFiles(config sandbox.Config) (*fileSide, error) {
	prepared, err := sandbox.Preview(config)
	if err != nil {
		return nil, err
	}
	rules, err := prepared.Plan.CompileFiles(nil, config.RecordFiles())
	return &fileSide{prepared, rules}, err
}

// Check answers one question.
func (c *Checker) Check(q policies.Question) (records.Answer, error) {
	if err := q.Validate(); err != nil {
		return records.Answer{}, err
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
	return fsrules.Resolve(plan.Absolute(c.plan.Host.Workdir, policies.Path{Text: path}.ExpandStart(c.plan.Host.Workdir, c.plan.Host.Home)))
}

// checkFile takes writing a file that does not exist for creating it.
func (c *Checker) checkFile(op fsrules.Op, path string) (records.Answer, error) {
	files, err := c.files()
	if err != nil {
		return records.Answer{}, err
	}
	return files.check(op, c.resolve(path)), nil
}

func (f *fileSide) check(op fsrules.Op, path string) records.Answer {
	if own, _ := filepath.Rel("/proc/"+strconv.Itoa(os.Getpid()), path); op == fsrules.Read && filepath.IsLocal(own) {
		return records.Answer{Decision: records.Allow, Policies: []string{"sandboxd"}, Reason: "Every tool may read its own /proc entry.", Target: filepath.Join("/proc/self", own)}
	}
	if _, err := os.Lstat(path); err != nil && op == fsrules.Write {
		op = fsrules.Create
	}
	d := f.rules.Decide(op, path)
	v := records.Violation{Kind: records.File, Operation: string(op), Target: path, Policies: d.Policies(), Reason: d.Reason(), Fix: d.Fix()}
	if op == fsrules.Exec {
		v.Kind = records.Exec
	}
	f.Plan.Advise(&v)
	return records.Answer{Decision: decision(d.Allowed), Policies: v.Policies, Reason: v.Reason, Target: path, Fix: v.Fix}
}

func (c *Checker) checkConnection(q policies.Question) (records.Answer, error) {
	host, errHost := netrules.ParseHost(q.Host)
	rules, err := c.network()
	if err := errors.Join(errHost, err); err != nil {
		return records.Answer{}, err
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
	answer := records.Answer{Decision: decision(d.Allowed), Policies: d.Policies, Reason: d.Reason, Target: net.JoinHostPort(host.String(), strconv.Itoa(int(q.Port))), Fix: d.Fix}
	answer = c.plan.AdviseConnection(conn, answer)
	allowed := fmt.Sprintf("The policy lets %s connect to %s.", who, answer.Target)
	if q.Method != "" && d.Allowed {
		v := decideRequest(d, q)
		answer = records.Answer{Decision: v.Decision, Policies: v.Policies, Reason: v.Reason, Target: answer.Target + v.Path, Fix: v.Fix}
		allowed = fmt.Sprintf("The policy lets %s send %s to %s.", who, strings.ToUpper(q.Method), answer.Target)
		_, query, _ := strings.Cut(q.Path, "?")
		if answer, err = c.judge(answer, gate.RequestActions(conn, v, query)...); err != nil {
			return records.Answer{}, err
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
