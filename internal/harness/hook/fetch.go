package hook

import (
	"errors"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// usualFetcher is the program that a fix names, as a network rule needs one.
const usualFetcher = "/usr/bin/curl"

// fetch allows a GET that any program of the policy's could make. The model could
// run that program, so the harness's tool gives it no further reach.
func (j *judge) fetch(address string) error {
	u, port, err := policies.ParseURL(address)
	if err != nil {
		return err
	}
	// Browsers' parsers, which the harnesses use, find another host in these.
	if u.User != nil || strings.Contains(address, `\`) {
		return errors.New("a URL may hold no user name and no backslash")
	}
	q := policies.Question{AnyBinary: true, Host: u.Hostname(), Port: port}
	answer, err := j.checker.Check(q)
	if err != nil {
		return err
	}
	if answer.Decision == records.Deny {
		named, err := j.checker.Check(policies.Question{Binary: usualFetcher, Host: q.Host, Port: port})
		answer.Fix = named.Fix
		return j.heed(records.Network, "connect", answer, err)
	}
	q.Method = "GET"
	q.Path = u.RequestURI()
	answer, err = j.checker.Check(q)
	return j.heed(records.HTTP, q.Method, answer, err)
}

// withScheme replaces a URL's scheme if it is from.
func withScheme(address, from, to string) string {
	scheme, rest, _ := strings.Cut(address, ":")
	if strings.EqualFold(scheme, from) {
		return to + ":" + rest
	}
	return address
}
