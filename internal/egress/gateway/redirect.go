package gateway

// Registries redirect downloads to storage hosts that anyone can rent. Granting
// such a host would open every bucket on it. So under follow_redirects the
// gateway fetches the one URL itself, and the tool never connects there.

import (
	"cmp"
	"errors"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/netrules"
)

const maxRedirects = 5

// errAnswered means that the tool has been sent a denial already.
var errAnswered = errors.New("the redirect was refused")

// followRedirects returns the response that the tool should get in place of this
// one. A redirect that it does not follow is the tool's to follow, under the policy.
func (x *exchange) followRedirects(response *http.Response) (*http.Response, error) {
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead || x.request.Upgrade {
		return response, nil
	}
	for hops := 0; ; hops++ {
		target := x.redirectTarget(response)
		if target == nil {
			return response, nil
		}
		if hops > 0 {
			response.Header.Set("Location", target.String()) // the tool does not know what it is relative to
		}
		decision, follows := x.decideRedirect(target)
		if !follows || hops == maxRedirects {
			return response, nil
		}
		response.Body.Close()
		var err error
		response, err = x.download(target, decision)
		if err != nil {
			return nil, err
		}
	}
}

// redirectTarget returns nil for any other response.
func (x *exchange) redirectTarget(response *http.Response) *url.URL {
	redirects := []int{http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect}
	location := response.Header.Get("Location")
	if !slices.Contains(redirects, response.StatusCode) || location == "" {
		return nil
	}
	// A server that repeats a credential in the URL must not pass it to another host.
	target, err := response.Request.URL.Parse(x.filler.Sent.Text(location))
	if err != nil {
		return nil
	}
	target.User = nil
	return target
}

func (x *exchange) decideRedirect(target *url.URL) (decision netrules.Decision, follows bool) {
	host, hostErr := netrules.ParseHost(target.Hostname())
	port, portErr := strconv.ParseUint(cmp.Or(target.Port(), "443"), 10, 16)
	if target.Scheme != "https" || hostErr != nil || portErr != nil {
		return decision, false
	}
	decision, follows = x.current().Redirect(x.verdict.Path, host, uint16(port))
	return decision, follows && decision.Allowed
}

// download judges a request for target as it would the tool's own, and sends it.
func (x *exchange) download(target *url.URL, decision netrules.Decision) (*http.Response, error) {
	out, err := http.NewRequestWithContext(x.done, x.r.Method, target.String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	out.Close = true
	// No other header goes along: it could hold a login for the first server.
	for _, name := range [...]string{"Accept", "Accept-Encoding", "Range", "If-Range", "User-Agent"} {
		out.Header[name] = x.r.Header[name]
	}
	link := x.link
	link.Decision = decision
	link.Upstream = nil
	link.Proxy = nil
	link.Loopback = false
	session := x.gateway.Open(link)
	session.secure = true

	hop := &exchange{Session: session, w: x.w, r: out, done: x.done, cancel: x.cancel, abandoned: x.abandoned}
	hop.request = netrules.Request{Method: out.Method, Target: target.RequestURI(), Header: textproto.MIMEHeader(out.Header)}
	hop.verdict = decision.DecideRequest(hop.request)
	if !hop.verdict.Passes() {
		hop.deny(errorPolicy)
		return nil, errAnswered
	}
	if hop.verdict.Governed != nil && !hop.consult() {
		return nil, errAnswered
	}
	hop.unreported.Store(true)
	defer hop.reportOutcome(noAnswer)
	response, err := session.newTransport().RoundTrip(out)
	if err == nil {
		hop.reportOutcome(response.StatusCode)
	}
	return response, err
}
