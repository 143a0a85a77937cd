package advice

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// ConnectionOf returns the connection in a violation of kind network or http.
func ConnectionOf(v records.Violation) (c netrules.Connection, ok bool) {
	address, _, _ := strings.Cut(v.Target, "/")
	name, number, errSplit := net.SplitHostPort(address)
	host, errHost := netrules.ParseHost(name)
	port, errPort := strconv.ParseUint(number, 10, 16)
	c = netrules.Connection{Binary: v.Binary, Host: host, Port: uint16(port)}
	return c, cmp.Or(errSplit, errHost, errPort) == nil && port != 0
}

func (a *Adviser) adviseConnection(v records.Violation, lacks grant.Grant) Advice {
	c, ok := ConnectionOf(v)
	if !ok {
		return withhold(v, "its target is not a host and port")
	}
	if records.Printable(c.Binary) != c.Binary {
		return withhold(v, "its program's path cannot be written plainly in a policy")
	}
	if what := dangerousDestination(c); what != "" {
		return withhold(v, "it is "+what)
	}
	if a.UsesCredential(c, lacks.Endpoints()) {
		return withhold(v, "it would let a new program use a credential")
	}
	advice := Advice{Grant: lacks, Reason: v.Reason}
	// An endpoint that came near may be from a reload, which a.policy does not have.
	if name, reference := a.presetFor(c); name != "" && len(v.Policies) == 0 {
		reason := addSentence(v.Reason, fmt.Sprintf("The %s preset is made for downloading from there.", name))
		advice = offer(reason, grant.Grant{Presets: []string{reference}})
	}
	advice.NeedsPerson = cmp.Or(doubtAboutHost(c.Host), DoubtAboutProgram(c.Binary))
	return advice
}

// UsesCredential reports whether granting the endpoints would let a program use
// a credential that it cannot now.
func (a *Adviser) UsesCredential(c netrules.Connection, endpoints []policies.Endpoint) bool {
	current, err := a.network()
	if err != nil {
		return true
	}
	if current.Decide(c).Allowed {
		return false
	}
	if slices.ContainsFunc(endpoints, func(e policies.Endpoint) bool { return e.CredentialBinding != nil }) {
		return true
	}
	return slices.ContainsFunc(a.policy.Credentials, func(credential policies.Credential) bool { return covers(credential.Endpoints, c) })
}

// covers reports whether one of the endpoints is for a connection's host and port.
func covers(endpoints []policies.Endpoint, c netrules.Connection) bool {
	entry := policies.Entry{Binaries: []policies.Path{{Text: "/**"}}, Endpoints: endpoints}
	rules, err := netrules.Compile(&policies.Policy{Network: []policies.Entry{entry}}, "", "")
	return err != nil || rules.Lists(c.Host, c.Port)
}

// dangerousDestination says what a destination is, if it hands out credentials
// or runs commands for whoever connects.
func dangerousDestination(c netrules.Connection) string {
	const (
		docker, dockerTLS              = 2375, 2376
		firstDisplay, lastDisplay      = 6000, 6063
		browserDebugger, nodeInspector = 9222, 9229
	)
	metadata := []string{"metadata", "metadata.goog", "metadata.google.internal", "instance-data", "instance-data.ec2.internal"}
	switch {
	case slices.Contains(metadata, strings.TrimSuffix(c.Host.String(), ".")):
		return "a cloud's metadata service, which hands out credentials"
	case !isLocal(c.Host):
		return ""
	case c.Port == docker || c.Port == dockerTLS:
		return "Docker's port, which runs commands outside the sandbox"
	case c.Port == browserDebugger || c.Port == nodeInspector:
		return "a debugger's port, which runs code outside the sandbox"
	case firstDisplay <= c.Port && c.Port <= lastDisplay && c.Port != 6006 && c.Port != 6060: // TensorBoard, Storybook and pprof
		return "an X display's port, which can type into other programs"
	}
	return ""
}

// isLocal goes by a host's form. Nothing is resolved.
func isLocal(host netrules.Host) bool {
	if addr, literal := host.Addr(); literal {
		return addr.Unmap().IsPrivate() || !addr.Unmap().IsGlobalUnicast()
	}
	name := strings.TrimSuffix(host.String(), ".")
	last := name[strings.LastIndexByte(name, '.')+1:]
	return last == name || slices.Contains([]string{"localhost", "localdomain", "internal", "local", "lan", "arpa"}, last)
}

func doubtAboutHost(host netrules.Host) string {
	if isLocal(host) {
		return "It is on this machine or its private network."
	}
	// Which addresses are private depends on the site.
	if _, literal := host.Addr(); literal {
		return "It is a bare address, which says nothing of whose it is."
	}
	return ""
}

// DoubtAboutProgram says why only a person should give a program the network, or returns "".
func DoubtAboutProgram(binary string) string {
	if slices.Contains(strings.Fields(argv.Shells), filepath.Base(binary)) {
		return "Its program is a shell, whose grant would pass to everything that it starts."
	}
	return ""
}
