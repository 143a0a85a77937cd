package policies

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// Entry is one item of network_policies. A connection needs an endpoint and a
// binary from the same entry.
type Entry struct {
	Key       string // unique within a Policy
	Name      string // for records; the key unless the file gave one
	Endpoints []Endpoint
	Binaries  []Path // a glob only if it contains "*"; none matches nothing
	Source    string // "file:line"
}

// Protocol says how an endpoint's traffic is inspected. The empty value means
// that it is not; loading sets REST on an endpoint that has rules and names none.
type Protocol string

// The protocols. All but TCP have their requests inspected.
const (
	TCP       Protocol = "tcp"
	REST      Protocol = "rest"
	WebSocket Protocol = "websocket"
	GraphQL   Protocol = "graphql"
	MCP       Protocol = "mcp"
	JSONRPC   Protocol = "json-rpc"
)

// Endpoint is a host, its ports, and the rules for requests to it. Fields hold
// the policy file's words, and encode under its keys.
type Endpoint struct {
	Host        string      `json:"host,omitempty" yaml:"host,omitempty"`         // lower case; empty matches any
	AnyHost     bool        `json:"any_host,omitempty" yaml:"any_host,omitempty"` // an open network, in place of Host
	Ports       Ports       `json:"ports,omitempty" yaml:"ports,omitempty,flow"`
	Path        string      `json:"path,omitempty" yaml:"path,omitempty"`
	Protocol    Protocol    `json:"protocol,omitempty" yaml:"protocol,omitempty"`
	TLS         string      `json:"tls,omitempty" yaml:"tls,omitempty"`
	Enforcement string      `json:"enforcement,omitempty" yaml:"enforcement,omitempty"`
	Access      string      `json:"access,omitempty" yaml:"access,omitempty"`
	Rules       []AllowRule `json:"rules,omitempty" yaml:"rules,omitempty"`
	DenyRules   []Rule      `json:"deny_rules,omitempty" yaml:"deny_rules,omitempty"`
	AllowedIPs  []string    `json:"allowed_ips,omitempty" yaml:"allowed_ips,omitempty"` // see Ranges

	Rate Rate `json:"rate,omitempty" yaml:"rate,omitempty"`

	AllowEncodedSlash bool `json:"allow_encoded_slash,omitempty" yaml:"allow_encoded_slash,omitempty"`
	FollowRedirects   bool `json:"follow_redirects,omitempty" yaml:"follow_redirects,omitempty"`

	WebSocketCredentialRewrite   bool               `json:"websocket_credential_rewrite,omitempty" yaml:"websocket_credential_rewrite,omitempty"`
	RequestBodyCredentialRewrite bool               `json:"request_body_credential_rewrite,omitempty" yaml:"request_body_credential_rewrite,omitempty"`
	AllowUninspectedCredentials  bool               `json:"allow_uninspected_credentials,omitempty" yaml:"allow_uninspected_credentials,omitempty"`
	CredentialBinding            *CredentialBinding `json:"credential_binding,omitempty" yaml:"credential_binding,omitempty"`

	CredentialSigning string `json:"credential_signing,omitempty" yaml:"credential_signing,omitempty"`
	SigningService    string `json:"signing_service,omitempty" yaml:"signing_service,omitempty"`
	SigningRegion     string `json:"signing_region,omitempty" yaml:"signing_region,omitempty"` // see RegionOf

	PersistedQueries        string               `json:"persisted_queries,omitempty" yaml:"persisted_queries,omitempty"`
	GraphQLPersistedQueries map[string]Operation `json:"graphql_persisted_queries,omitempty" yaml:"graphql_persisted_queries,omitempty"`
	GraphQLMaxBodyBytes     uint32               `json:"graphql_max_body_bytes,omitempty" yaml:"graphql_max_body_bytes,omitempty"`
	JSONRPC                 *JSONRPCOptions      `json:"json_rpc,omitempty" yaml:"json_rpc,omitempty"`
	MCP                     *MCPOptions          `json:"mcp,omitempty" yaml:"mcp,omitempty"`

	Source string `json:"-" yaml:"-"` // "file:line"
	at     position
}

// AllowRule is one item of an endpoint's rules.
type AllowRule struct {
	Allow Rule `json:"allow" yaml:"allow"`
}

// Rule matches requests. Which fields apply depends on the protocol.
type Rule struct {
	Method    string             `json:"method,omitempty" yaml:"method,omitempty"`
	Path      string             `json:"path,omitempty" yaml:"path,omitempty"`
	Query     map[string]Matcher `json:"query,omitempty" yaml:"query,omitempty"`
	Tool      *Matcher           `json:"tool,omitempty" yaml:"tool,omitempty"` // also written params.name
	Operation `yaml:",inline"`

	// ExceptToolCalls narrows the rule that stands for allow_all_known_mcp_methods.
	ExceptToolCalls bool   `json:"-" yaml:"-"`
	Source          string `json:"-" yaml:"-"` // "file:line"
	at              position
}

// Operation describes a GraphQL operation, in a rule or a persisted query.
type Operation struct {
	Type   string   `json:"operation_type,omitempty" yaml:"operation_type,omitempty"`
	Name   string   `json:"operation_name,omitempty" yaml:"operation_name,omitempty"`
	Fields []string `json:"fields,omitempty" yaml:"fields,omitempty"`
}

// Matcher matches a value that any of its globs matches.
type Matcher struct {
	Any []string `json:"any" yaml:"any"`
}

// CredentialBinding names the provider whose credentials an endpoint receives.
type CredentialBinding struct {
	Provider string `json:"provider" yaml:"provider"`
}

// JSONRPCOptions is an endpoint's json_rpc map.
type JSONRPCOptions struct {
	MaxBodyBytes uint32 `json:"max_body_bytes" yaml:"max_body_bytes"`
}

// MCPOptions is an endpoint's mcp map, which overrides json_rpc.
type MCPOptions struct {
	MaxBodyBytes         uint32 `json:"max_body_bytes" yaml:"max_body_bytes"`
	StrictToolNames      *bool  `json:"strict_tool_names,omitempty" yaml:"strict_tool_names,omitempty"` // nil means true
	AllowAllKnownMethods bool   `json:"allow_all_known_mcp_methods,omitempty" yaml:"allow_all_known_mcp_methods,omitempty"`

	Versions []string `json:"versions,omitempty" yaml:"versions,omitempty,flow"` // sorted; empty allows any
}

// Ranges parses AllowedIPs. As in OpenShell, an item that is malformed or takes
// in blocked addresses does not stop the policy from loading, but must fail
// every connection to the endpoint. A range wholly inside loopback is usable,
// since a pinned name may lead there. Beside a gateway alias a blocked range is
// left out: it describes a container's gateway, which is often link-local.
func (e *Endpoint) Ranges() ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, text := range e.AllowedIPs {
		r, err := parseRange(text)
		switch {
		case err == nil:
			ranges = append(ranges, r)
		case !r.IsValid() || !isGatewayAlias(e.Host):
			return nil, err
		}
	}
	return ranges, nil
}

// isGatewayAlias reports whether host is a container's name for its host. OpenShell
// needs allowed_ips beside one to reach that machine, and not to narrow the grant.
func isGatewayAlias(host string) bool {
	return glob.IsLocalHost(host) && strings.HasSuffix(host, ".internal")
}

func parseRange(text string) (netip.Prefix, error) {
	r, err := netip.ParsePrefix(text)
	if err != nil {
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" {
			return r, fmt.Errorf("allowed_ips item %q is not an address or a CIDR range", text)
		}
		r = netip.PrefixFrom(addr, addr.BitLen())
	}
	r = r.Masked()
	if r.Addr().Is4In6() {
		r = netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-96)
	}
	if r.Addr().IsLoopback() {
		return r, nil
	}
	for _, blocked := range [...]string{
		"0.0.0.0/32", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10", "::ffff:0:0/96",
	} {
		if r.Overlaps(netip.MustParsePrefix(blocked)) {
			return r, fmt.Errorf("allowed_ips item %q overlaps %s, which is always blocked", text, blocked)
		}
	}
	return r, nil
}

// Inspected reports whether the endpoint's protocol has rules for requests.
func (e *Endpoint) Inspected() bool { return e.Protocol != "" && e.Protocol != TCP }

// Raw reports whether the endpoint's traffic must be carried without being read.
func (e *Endpoint) Raw() bool { return e.TLS == "skip" || e.Protocol == TCP }

func (e *Endpoint) describe() string {
	if e.Host == "" {
		return "the endpoint with no host"
	}
	return fmt.Sprintf("%q", e.Host)
}
