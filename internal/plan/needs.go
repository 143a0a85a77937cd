package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/textproto"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	maxNeeds      = 64 // in all the lists together
	maxNeedBytes  = 4096
	usualDuration = time.Hour
	maxDuration   = 24 * time.Hour
	// someProgram is what a need is judged for. No entry lists it, unless it lists every program.
	someProgram = "/<any program>"
)

// Needs is an agent's plan: its task, and what it will need for that.
type Needs struct {
	Task string `json:"task"`
	// Hosts are each "HOST" or "HOST:PORT", or "METHOD HOST/PATH" for a request that writes.
	Hosts []string `json:"hosts,omitempty"`
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// Commands are whole command lines.
	Commands []string `json:"commands,omitempty"`
	// For is how long the plan holds, by default an hour.
	For string `json:"for,omitempty"`
}

// NeedsError says why a plan was not put to anyone.
type NeedsError string

func (e NeedsError) Error() string { return string(e) }

// Check returns how long the plan is to hold.
func (n Needs) Check() (time.Duration, error) {
	all := slices.Concat(n.Hosts, n.Read, n.Write, n.Commands)
	unfit := func(text string) bool { return strings.TrimSpace(text) == "" || len(text) > maxNeedBytes }
	switch {
	case unfit(n.Task):
		return 0, NeedsError(fmt.Sprintf("a plan needs a task, of up to %d bytes", maxNeedBytes))
	case len(all) == 0 || len(all) > maxNeeds:
		return 0, NeedsError(fmt.Sprintf("a plan names from 1 to %d hosts, paths and commands", maxNeeds))
	case slices.ContainsFunc(all, unfit):
		return 0, NeedsError(fmt.Sprintf("each host, path and command has from 1 to %d bytes", maxNeedBytes))
	case n.For == "":
		return usualDuration, nil
	}
	period, err := policies.ParseDuration(n.For)
	if err != nil || period < time.Second || period > maxDuration {
		return 0, NeedsError(fmt.Sprintf("a plan is for a time from 1s to 24h, and not for %.80q", n.For))
	}
	return period, nil
}

// wishList gathers what a plan lacks.
type wishList struct {
	plan    *Plan
	files   *fsrules.Rules
	network *netrules.Rules

	wanted   grant.Grant
	cautions []string
}

// GrantFor returns what the rules lack for a plan, and what its approver should
// know. Each need is judged as its refusal would be, so a plan can ask for no more than a question.
func (p *Plan) GrantFor(n Needs, files *fsrules.Rules, network *netrules.Rules) (_ grant.Grant, cautions []string, err error) {
	w := &wishList{plan: p, files: files, network: network}
	for _, path := range n.Read {
		err = cmp.Or(err, w.addPath(fsrules.Read, path))
	}
	for _, path := range n.Write {
		err = cmp.Or(err, w.addPath(fsrules.Write, path))
	}
	for _, host := range n.Hosts {
		err = cmp.Or(err, w.addHost(host))
	}
	return w.wanted, w.cautions, err
}

func (w *wishList) addPath(op fsrules.Op, name string) error {
	host := w.plan.Host
	path := fsrules.Resolve(policies.Path{Text: name}.Expand(host.Workdir, host.Home))
	_, missing := os.Lstat(path)
	if op == fsrules.Write && missing != nil {
		op = fsrules.Create
	}
	d := w.files.Decide(op, path)
	switch {
	case d.Allowed:
		return nil
	case op == fsrules.Read && missing != nil:
		return NeedsError(fmt.Sprintf("%.200q cannot be granted for reading, as there is no such path", name))
	}
	return w.add(name, events.Verdict{Attempt: events.File{Op: op, Path: path}, Policies: d.Policies(), Reason: d.Reason(), Lacks: d.Lacks()})
}

func (w *wishList) addHost(need string) error {
	method, conn, path, err := parseHostNeed(need)
	if err != nil {
		return NeedsError(fmt.Sprintf(`%.200q is not "HOST", "HOST:PORT" or "METHOD HOST/PATH": %v`, need, err))
	}
	address := net.JoinHostPort(conn.Host.String(), strconv.Itoa(int(conn.Port)))
	by := events.Process{Binary: someProgram}
	if d := w.network.Decide(conn); !d.Allowed {
		if err := w.add(need, events.Verdict{Attempt: events.Connect{Target: address}, By: by, Policies: d.Policies, Reason: d.Reason, Lacks: d.Lacks}); err != nil {
			return err
		}
	}
	if method == "" {
		return nil
	}
	noBody := func(int64) ([]byte, error) { return nil, nil }
	v := w.network.Decide(conn).DecideRequest(netrules.Request{Method: method, Target: path, Header: textproto.MIMEHeader{}, Body: noBody})
	if v.Passes() {
		return nil
	}
	return w.add(need, events.Verdict{Attempt: events.Request{Method: method, Target: address + v.Path}, By: by, Policies: v.Policies, Reason: v.Reason, Lacks: v.Lacks})
}

func parseHostNeed(need string) (method string, conn netrules.Connection, path string, err error) {
	address := strings.TrimSpace(need)
	if first, rest, hasMethod := strings.Cut(address, " "); hasMethod {
		method = strings.ToUpper(first)
		address = strings.TrimSpace(rest)
	}
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, port, err := policies.ParseURL(address)
	if err != nil {
		return "", conn, "", err
	}
	host, err := netrules.ParseHost(u.Hostname())
	return method, netrules.Connection{Binary: someProgram, Host: host, Port: port}, u.RequestURI(), err
}

func (w *wishList) add(need string, v events.Verdict) (err error) {
	offer := w.plan.Question(v)
	if offer.Grant.Empty() {
		return NeedsError(fmt.Sprintf("%.200q cannot be asked for: %s", need, offer.Reason))
	}
	if offer.NeedsPerson != "" {
		w.cautions = append(w.cautions, need+": "+offer.NeedsPerson)
	}
	// An agent cannot know which of the programs that a command starts will connect.
	for key, entry := range offer.Grant.Network {
		entry.Binaries = []grant.Binary{{Path: "/**"}}
		offer.Grant.Network[key] = entry
	}
	w.wanted = w.wanted.Join(offer.Grant)
	w.network, err = w.network.With(offer.Grant.Entries())
	return err
}
