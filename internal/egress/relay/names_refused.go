package relay

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/netrules"
)

// Refusal describes a query that Answer leaves empty, where a real resolver
// might have had records. Without it, the tool's failure would have no trace.
func (n *Names) Refusal(query []byte) (events.Verdict, bool) {
	_, question, ok := parseQuery(query)
	if !ok || question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeAAAA {
		return events.Verdict{}, false
	}
	name := nameIn(question)
	host, err := n.meant(name)
	if err == nil {
		name = host.String()
	}
	if n.isPartOfConnecting(question.Type, name) || n.isPartOfConnecting(question.Type, nameIn(question)) {
		return events.Verdict{}, false
	}
	name = cmp.Or(name, ".")
	kind := strings.TrimPrefix(question.Type.String(), "Type")
	return events.Verdict{Attempt: events.Lookup{Name: name},
		Reason: fmt.Sprintf("The lookup of %s records for %q got no answer: no query leaves the sandbox, so only addresses can be looked up. Give the program the host and port themselves.", kind, name)}, true
}

// isPartOfConnecting reports whether clients ask this unprompted, and go on
// without an answer. A record would end ordinary work under on_violation: kill.
func (n *Names) isPartOfConnecting(kind dnsmessage.Type, name string) bool {
	switch kind {
	case dnsmessage.TypeHTTPS, dnsmessage.TypeSVCB:
		return true // browsers ask beside every address
	case dnsmessage.TypeSRV:
		// apt asks before each download.
		service, rest, _ := strings.Cut(name, "._tcp.")
		host, err := netrules.ParseHost(rest)
		rules := n.rules.Load()
		return err == nil && (service == "_http" || service == "_https") && (rules.Names(host) || rules.Open())
	case dnsmessage.TypePTR:
		return isOwnReverseName(name)
	}
	return false
}

// isOwnReverseName reports whether a reverse lookup is for a loopback,
// unspecified or synthetic address, which nobody outside knows.
func isOwnReverseName(name string) bool {
	const syntheticV6 = ".0.0.0.0.0.0.0.0.8.7.2.6.3.7.d.f.ip6.arpa"
	lowestV6 := strings.Repeat(".0", 31) + ".ip6.arpa"
	for _, suffix := range []string{".127.in-addr.arpa", ".0.in-addr.arpa", ".18.198.in-addr.arpa", ".19.198.in-addr.arpa", syntheticV6, lowestV6} {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}
