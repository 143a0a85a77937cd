package policies

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Credential is a secret that the supervisor adds to requests. The tool gets a
// placeholder for it, in the variable Name.
type Credential struct {
	Name     string
	FromEnv  string
	FromFile Path
	// FromCommand is run outside the sandbox, and again before its value expires.
	FromCommand []string
	JSONField   string        // of the command's output, which holds the value
	Lifetime    time.Duration // of that value; zero leaves it to the output
	// Provider is what an endpoint's credential_binding may call it, besides Name.
	Provider  string
	Endpoints []Endpoint // with only Host, one port or range, and Path
	Source    string     // "file:line"

	at position
}

// BoundBy reports whether an endpoint's credential_binding names the credential.
func (c *Credential) BoundBy(e *Endpoint) bool {
	return e.provider() != "" && (e.provider() == c.Name || e.provider() == c.Provider)
}

// mayGoTo reports whether some request to the endpoint could carry the credential.
func (c *Credential) mayGoTo(e *Endpoint) bool {
	return c.BoundBy(e) || slices.ContainsFunc(c.Endpoints, func(own Endpoint) bool {
		return sharePort(e.Ports, own.Ports) && newHostSet(e.Host).overlaps(newHostSet(own.Host))
	})
}

func readCredentials(v value) (all []Credential) {
	for _, item := range v.pairs() {
		if !isVariableName(item.name) {
			v.d.fail(item.keyAt, fmt.Sprintf("credential %.80q is not a variable's name", item.name), "use letters, digits and _")
		}
		c := Credential{Name: item.name, Source: item.keyAt.source(), at: item.keyAt}
		// A message must not quote this, as it could be the secret itself.
		item.name = "credential " + item.name
		if !item.isMap() {
			item.fail(item.name+" must be a map, and never holds the value", `write {from_env: NAME, endpoints: ["host:443"]}`)
			continue
		}
		s := item.section()
		env := s.get("from_env")
		file := s.get("from_file")
		c.FromEnv = env.scalar(maxTextBytes)
		c.FromFile = fixedPath(anchoredPath)(file)
		c.readCommand(s)
		c.Provider = s.get("provider").text()
		for _, endpoint := range s.get("endpoints").list() {
			c.Endpoints = append(c.Endpoints, readBinding(endpoint))
		}
		s.close()
		switch {
		case s.lacks("from_env", "from_file", "from_command"), env.given() && file.given(), c.FromCommand != nil && (env.given() || file.given()):
			item.fail(item.name+" needs either from_env or from_file, or else from_command", "")
		case env.given() && !isVariableName(c.FromEnv):
			env.fail("from_env must be a variable's name", "write it without $")
		}
		all = append(all, c)
	}
	return all
}

func isVariableName(name string) bool {
	const digits = "0123456789"
	return name != "" && !strings.Contains(digits, name[:1]) &&
		strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz_"+digits) == ""
}

// readBinding reads "host:port", with a path glob after it or without.
func readBinding(v value) Endpoint {
	text := v.text()
	address, path, scoped := strings.Cut(text, "/")
	host, digits, _ := net.SplitHostPort(address)
	ports, ok := parsePortRange(strings.TrimLeft(digits, "0"))
	if !ok || host == "" {
		v.failType("host:port, or host:port/path", `write "api.example.com:443", with no scheme`)
		return Endpoint{}
	}
	e := Endpoint{Host: checkHost(v, host), Ports: portsIn(v.withinPortBudget(ports)), Source: v.at.source(), at: v.at}
	if scoped {
		e.Path = "/" + path
		checkGlob(v, e.Path)
		foreignPath(e.Path).reportAt(v.d, v.at)
	}
	return e
}

func (e *Endpoint) spellBinding() string {
	ports := PortRange{e.Ports[0], e.Ports[len(e.Ports)-1]}
	return net.JoinHostPort(e.Host, ports.String()) + e.Path
}

// checkCredentials compares the merged credentials with the merged endpoints.
func (l *layer) checkCredentials() (problems Problems) {
	used := make([]bool, len(l.Credentials))
	for _, entry := range l.Network {
		for i := range entry.Endpoints {
			e := &entry.Endpoints[i]
			provided := false
			bound := false
			for j := range l.Credentials {
				c := &l.Credentials[j]
				provided = provided || c.BoundBy(e)
				if !c.mayGoTo(e) {
					continue
				}
				used[j] = true
				bound = true
				if e.Raw() && !e.AllowUninspectedCredentials {
					problems = append(problems, e.at.problem(
						fmt.Sprintf("credential %s cannot be added to %s, whose traffic is not read", c.Name, e.describe()),
						"remove tls: skip or protocol: tcp, or set allow_uninspected_credentials to send the placeholder as it is"))
				}
			}
			if e.provider() != "" && !provided {
				l.Warnings = append(l.Warnings, e.at.problem(fmt.Sprintf("no credential has the name or provider %q", e.provider()), "add it under credentials").asAdvice())
			} else if (e.RequestBodyCredentialRewrite || e.WebSocketCredentialRewrite) && (!bound || e.Raw()) {
				l.Warnings = append(l.Warnings, e.at.problem(fmt.Sprintf("no credential is added to %s, so there is none to rewrite", e.describe()),
					"bind one to it under credentials, and let its traffic be read").asAdvice())
			}
		}
	}
	for i, c := range l.Credentials {
		if slices.ContainsFunc(l.Credentials[:i], func(earlier Credential) bool { return earlier.Name == c.Name }) {
			problems = append(problems, c.at.problem(fmt.Sprintf("credential %s is already defined in an earlier policy", c.Name), "define it in one file only"))
		} else if !used[i] {
			l.Warnings = append(l.Warnings, c.at.problem(fmt.Sprintf("credential %s is bound to no endpoint that network_policies lists", c.Name),
				"binding a credential grants no connection").asAdvice())
		}
	}
	return problems[:min(len(problems), maxProblems)]
}
