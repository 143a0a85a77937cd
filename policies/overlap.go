package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// checkOverlaps refuses endpoints that can match one connection and disagree on
// how to treat it, since the outcome would depend on their order. As in
// OpenShell, binaries are disregarded.
func checkOverlaps(entries []Entry) Problems {
	var all []*Endpoint
	for _, entry := range entries {
		for i := range entry.Endpoints {
			all = append(all, &entry.Endpoints[i])
		}
	}
	if len(all) > maxEndpoints {
		return Problems{all[maxEndpoints].at.problem(fmt.Sprintf("the policy has more than %d endpoints", maxEndpoints), "use wildcard hosts and ports lists")}
	}
	var problems Problems
	hosts := make([]hostSet, len(all))
	ranges := make([]string, len(all))
	for i, e := range all {
		hosts[i] = newHostSet(e.Host)
		ranges[i] = e.rangeSet()
		for j, earlier := range all[:i] {
			// An open network yields to every other endpoint.
			if e.AnyHost || earlier.AnyHost || !sharePort(e.Ports, earlier.Ports) || !hosts[i].overlaps(hosts[j]) {
				continue
			}
			key := disagreement(e, earlier)
			// To OpenShell two names for this machine are two hosts, and ranges narrow neither.
			twoLocalNames := e.Host != earlier.Host && glob.IsLocalHost(e.Host) && glob.IsLocalHost(earlier.Host)
			if ranges[i] != ranges[j] && !twoLocalNames {
				key = "allowed_ips"
			}
			if key != "" {
				problems = append(problems, e.at.problem(
					fmt.Sprintf("%s overlaps the endpoint at %s but differs in %s", e.describe(), earlier.Source, key),
					"endpoints that can match the same host and port must agree, even for different binaries"))
				break
			}
		}
	}
	return problems[:min(len(problems), maxProblems)]
}

// hostSet is the hosts that an endpoint matches.
type hostSet struct {
	host    string
	labels  []string // of a wildcard
	pattern glob.Pattern
}

func newHostSet(host string) hostSet {
	h := hostSet{host: host}
	if strings.Contains(host, "*") {
		h.labels = strings.Split(host, ".")
		h.pattern, _ = glob.CompileHost(host) // checkHost has reported any error
	}
	return h
}

func (h hostSet) exact() bool { return h.host != "" && h.labels == nil }

func (h hostSet) overlaps(other hostSet) bool {
	if other.exact() {
		h, other = other, h
	}
	switch {
	case other.exact() || glob.IsLocalHost(h.host): // only its own name reaches a local host
		return h.host == other.host || glob.IsLocalhostAlias(h.host) && glob.IsLocalhostAlias(other.host)
	case h.host == "" || other.host == "":
		return true
	case h.exact():
		return other.pattern.Match(h.host)
	}
	return wildcardsOverlap(h.labels, other.labels)
}

// wildcardsOverlap compares the labels of two wildcard hosts, from the right.
func wildcardsOverlap(a, b []string) bool {
	for fromEnd := 1; fromEnd <= min(len(a), len(b)); fromEnd++ {
		labelA := a[len(a)-fromEnd]
		labelB := b[len(b)-fromEnd]
		if labelA == "**" || labelB == "**" {
			return true
		}
		if !glob.MayOverlap(labelA, labelB) {
			return false
		}
	}
	return len(a) == len(b)
}

// rangeSet spells allowed_ips so that equal sets are equal strings.
func (e *Endpoint) rangeSet() string {
	set := slices.Clone(e.AllowedIPs)
	for i, text := range set {
		if r, err := parseRange(text); err == nil {
			set[i] = r.String()
		}
	}
	slices.Sort(set)
	return strings.Join(slices.Compact(set), "\n")
}

// disagreement names a setting, other than allowed_ips, that two endpoints for
// one host and port would have to share.
func disagreement(a, b *Endpoint) string {
	switch {
	case (a.TLS == "skip") != (b.TLS == "skip"):
		return "tls: skip"
	case (a.Protocol == TCP) != (b.Protocol == TCP):
		return "protocol: tcp"
	case !a.configuresRequests() || !b.configuresRequests() || !tie(a.Path, b.Path):
		return ""
	case a.Protocol != b.Protocol:
		return "protocol"
	case (a.Enforcement == "enforce") != (b.Enforcement == "enforce"):
		return "enforcement"
	case a.AllowEncodedSlash != b.AllowEncodedSlash:
		return "allow_encoded_slash"
	case a.WebSocketCredentialRewrite != b.WebSocketCredentialRewrite:
		return "websocket_credential_rewrite"
	case a.RequestBodyCredentialRewrite != b.RequestBodyCredentialRewrite:
		return "request_body_credential_rewrite"
	case a.CredentialSigning != b.CredentialSigning || a.SigningService != b.SigningService || a.SigningRegion != b.SigningRegion:
		return "request signing"
	case a.provider() != b.provider():
		return "credential_binding"
	case a.BodyLimit() != b.BodyLimit():
		return "max_body_bytes"
	case a.StrictToolNames() != b.StrictToolNames():
		return "strict_tool_names"
	case !slices.Equal(a.MCPVersions(), b.MCPVersions()):
		return "mcp.versions"
	}
	return ""
}

func (e *Endpoint) configuresRequests() bool {
	return e.Inspected() || e.TLS != "" || len(e.AllowedIPs) > 0 || e.CredentialBinding != nil || e.Signs()
}

// tie reports whether a request could match two endpoint paths of which neither
// is the more specific.
func tie(a, b string) bool {
	rank := func(path string) int { return len(path) - strings.Count(path, "*") }
	return rank(a) == rank(b) && glob.MayOverlap(cmp.Or(a, "**"), cmp.Or(b, "**"))
}

func (e *Endpoint) provider() string {
	if e.CredentialBinding == nil {
		return ""
	}
	return e.CredentialBinding.Provider
}

// BodyLimit returns the size of the largest body that is read to be judged.
func (e *Endpoint) BodyLimit() int64 {
	rpc := e.Protocol == MCP || e.Protocol == JSONRPC
	switch {
	case e.Protocol == GraphQL && e.GraphQLMaxBodyBytes > 0:
		return int64(e.GraphQLMaxBodyBytes)
	case rpc && e.MCP != nil:
		return int64(e.MCP.MaxBodyBytes)
	case rpc && e.JSONRPC != nil:
		return int64(e.JSONRPC.MaxBodyBytes)
	}
	return defaultMaxBodyBytes
}

func matches(pattern string, separator byte, name string) bool {
	p, err := glob.Compile(pattern, separator)
	return err == nil && p.Match(name)
}
