package policies

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// regexMiddleware is OpenShell's one built-in middleware. It redacts API keys.
const regexMiddleware = "openshell/regex"

// OpenShell's limits.
const (
	maxMiddlewares   = 10
	maxSelectorHosts = 32
)

// Middleware is one item of network_middlewares: a step that allowed requests
// to some hosts go through before credentials are added.
type Middleware struct {
	Key            string   `json:"-" yaml:"-"` // unique within a Policy
	Name           string   `json:"name,omitempty" yaml:"name,omitempty"`
	Implementation string   `json:"middleware" yaml:"middleware"`
	Order          int32    `json:"order" yaml:"order"`
	Config         Literal  `json:"config,omitempty" yaml:"config,omitempty"`
	OnError        string   `json:"on_error" yaml:"on_error"`
	Hosts          Selector `json:"endpoints" yaml:"endpoints"`

	Source string `json:"-" yaml:"-"` // "file:line"
	at     position
}

// Selector picks hosts by lower-case globs. Exclude wins.
type Selector struct {
	Include []string `json:"include" yaml:"include,flow"`
	Exclude []string `json:"exclude,omitempty" yaml:"exclude,omitempty,flow"`
}

// External reports whether the middleware is a service that OpenShell's operator
// runs. sandboxd calls none, so such a middleware always fails.
func (m *Middleware) External() bool { return m.Implementation != regexMiddleware }

// FailsOpen reports whether a request goes on without the middleware if that fails.
func (m *Middleware) FailsOpen() bool { return m.OnError == "fail_open" }

// Compile returns a test of whether a canonical host is selected.
func (s Selector) Compile() func(host string) bool {
	included := compileSelectorHosts(s.Include)
	excluded := compileSelectorHosts(s.Exclude)
	return func(host string) bool { return included(host) && !excluded(host) }
}

func compileSelectorHosts(texts []string) func(host string) bool {
	patterns := make([]glob.Pattern, len(texts))
	for i, text := range texts {
		patterns[i], _ = compileSelectorHost(text) // readSelectorHost has reported any error
	}
	// An endpoint for one name of this machine admits the others, so they must not be a way round.
	local := slices.ContainsFunc(texts, glob.IsLocalhostAlias)
	return func(host string) bool {
		return local && glob.IsLocalhostAlias(host) || slices.ContainsFunc(patterns, func(p glob.Pattern) bool { return p.Match(host) })
	}
}

// compileSelectorHost takes more than an endpoint's host does, such as a bare
// "**". That stands for one label or more, wherever it is.
func compileSelectorHost(text string) (glob.Pattern, error) {
	labels := strings.Split(text, ".")
	for i, label := range labels[:len(labels)-1] {
		if label == "**" {
			labels[i] = "*.**"
		}
	}
	return glob.Compile(strings.Join(labels, "."), '.')
}

func readMiddlewares(v value) (all []Middleware) {
	for _, item := range v.pairs() {
		all = append(all, readMiddleware(item))
	}
	return all
}

func readMiddleware(v value) Middleware {
	key := v.name
	v.name = fmt.Sprintf("middleware %.80q", key)
	s := v.section()
	implementation := s.get("middleware")
	config := s.get("config")
	m := Middleware{
		Key:            key,
		Name:           s.get("name").text(),
		Implementation: implementation.text(),
		Order:          readOrder(s.get("order")),
		OnError:        cmp.Or(s.get("on_error").word("fail_closed", "fail_open"), "fail_closed"),
		Hosts:          readSelector(s.get("endpoints")),
		Source:         v.keyAt.source(),
		at:             v.keyAt,
	}
	s.close()
	if s.lacks("endpoints") {
		v.fail(v.name+" needs endpoints", `add "endpoints: {include: [api.example.com]}"`)
	}
	switch {
	case s.lacks("middleware"):
		v.fail(v.name+" does not say which middleware it is", fmt.Sprintf(`add "middleware: %s"`, regexMiddleware))
	case !m.External():
		options := config.section()
		options.get("mode").word("redact")
		options.close()
	case strings.HasPrefix(m.Implementation, "openshell/"):
		implementation.fail(fmt.Sprintf("there is no built-in middleware %.80q", m.Implementation), "the only one is "+regexMiddleware)
	case m.Implementation != "":
		m.warnExternal(implementation)
		if len(config.pairs()) > 0 {
			m.Config = config.literal()
		}
	}
	return m
}

func (m *Middleware) warnExternal(v value) {
	outcome := "are refused"
	if m.FailsOpen() {
		outcome = "go on without it"
	}
	v.warn(fmt.Sprintf("sandboxd does not call the external middleware %.80q, so requests to %s %s", m.Implementation, strings.Join(m.Hosts.Include, ", "), outcome),
		"only "+regexMiddleware+" is built in")
}

func readOrder(v value) int32 {
	if v.blank() {
		return 0
	}
	order, err := strconv.ParseInt(v.node.Value, 10, 32)
	if err != nil || v.node.Tag != "!!int" || strconv.FormatInt(order, 10) != v.node.Value {
		v.failType(fmt.Sprintf("a whole number from %d to %d", math.MinInt32, math.MaxInt32), "")
		return 0
	}
	return int32(order)
}

func readSelector(v value) Selector {
	s := v.section()
	selector := Selector{Include: collect(s.get("include"), readSelectorHost), Exclude: collect(s.get("exclude"), readSelectorHost)}
	s.close()
	if v.given() && s.lacks("include") {
		v.fail("endpoints must include at least one host", `"**" is every host`)
	}
	if len(selector.Include)+len(selector.Exclude) > maxSelectorHosts {
		v.fail(fmt.Sprintf("endpoints has more than %d hosts", maxSelectorHosts), "use wildcards")
	}
	return selector
}

// readSelectorHost refuses what could match no host, since requests would then go unfiltered.
func readSelectorHost(v value) string {
	text := strings.TrimSuffix(strings.ToLower(v.text()), ".")
	if !strings.ContainsAny(text, "*?[") || strings.HasPrefix(text, "!") {
		return checkHost(v, text)
	}
	_, err := compileSelectorHost(text)
	if err != nil || strings.ContainsAny(text, "{}/:\\ ") || slices.Contains(strings.Split(text, "."), "") {
		v.failType("a host or a glob for hosts", `write "*.example.com", with no braces, scheme, port or path`)
		return ""
	}
	return text
}

// addMiddlewares renames one whose key is taken, so that no file can replace another's.
func (l *layer) addMiddlewares(more []Middleware) {
	for _, m := range more {
		m.Key = freeKey(m.Key, func(key string) bool {
			return slices.ContainsFunc(l.Middlewares, func(earlier Middleware) bool { return earlier.Key == key })
		})
		l.Middlewares = append(l.Middlewares, m)
	}
	slices.SortStableFunc(l.Middlewares, func(a, b Middleware) int { return cmp.Compare(a.Order, b.Order) })
}

// checkMiddlewares compares the merged middlewares with each other and with the endpoints.
func (l *layer) checkMiddlewares() (problems Problems) {
	if len(l.Middlewares) > maxMiddlewares {
		return Problems{l.Middlewares[maxMiddlewares].at.problem(fmt.Sprintf("the policy has more than %d middlewares", maxMiddlewares), "")}
	}
	for i := range l.Middlewares {
		m := &l.Middlewares[i]
		if i > 0 && m.Order == l.Middlewares[i-1].Order {
			problems = append(problems, m.at.problem(
				fmt.Sprintf("middleware %.80q has the same order, %d, as the one at %s", m.Key, m.Order, l.Middlewares[i-1].Source), "give each an order of its own"))
		}
		unread := m.unreadEndpoint(l.Network)
		if unread == nil {
			continue
		}
		problem := m.at.problem(fmt.Sprintf("middleware %.80q cannot be applied to %s at %s, whose traffic is not read", m.Key, unread.describe(), unread.Source),
			"exclude that host, or remove tls: skip or protocol: tcp")
		// As in OpenShell, protocol: tcp loads. Its connections are refused unless the middleware fails open.
		if unread.TLS == "skip" && !m.FailsOpen() {
			problems = append(problems, problem)
		} else {
			l.Warnings = append(l.Warnings, problem)
		}
	}
	return problems
}

// unreadEndpoint returns a raw endpoint that the middleware plainly selects, or
// nil. Where two wildcards overlap in part, it is each connection that decides.
func (m *Middleware) unreadEndpoint(entries []Entry) *Endpoint {
	selects := m.Hosts.Compile()
	for _, entry := range entries {
		for i := range entry.Endpoints {
			e := &entry.Endpoints[i]
			if !e.Raw() {
				continue
			}
			hosts := newHostSet(e.Host)
			admitted := func(host string) bool { return selects(host) && hosts.overlaps(hostSet{host: host}) }
			if selects(e.Host) || slices.ContainsFunc(m.Hosts.Include, admitted) {
				return e
			}
		}
	}
	return nil
}

// redactMiddlewares leaves out each config, which can list the very words that must not get out.
func redactMiddlewares(all []Middleware) []Middleware {
	all = slices.Clone(all)
	for i := range all {
		all[i].Config = ""
	}
	return all
}

func middlewaresByKey(all []Middleware) (byKey map[string]Middleware) {
	for _, m := range all {
		if byKey == nil {
			byKey = map[string]Middleware{}
		}
		byKey[m.Key] = m
	}
	return byKey
}
