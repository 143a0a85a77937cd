package policies

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// DeniedHost is an item of denied_hosts, which no endpoint can allow.
type DeniedHost struct {
	Text   string // a lower-case name or wildcard without a final dot, an address or a CIDR range
	Source string // "file:line"
}

// Range returns the addresses that the item denies, unless it is for names.
func (d DeniedHost) Range() (netip.Prefix, bool) {
	r, err := netip.ParsePrefix(d.Text)
	if addr, notAddress := netip.ParseAddr(d.Text); notAddress == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	return r, err == nil
}

// Names returns a pattern for the names that the item denies: those that it
// matches, and all beneath them. For a range, that matches nothing.
func (d DeniedHost) Names() (glob.Pattern, error) {
	if _, isRange := d.Range(); isRange {
		return glob.Pattern{}, nil
	}
	return glob.Compile("**."+strings.Replace(d.Text, "**", "*", 1), '.')
}

func readDeniedHosts(v value) []DeniedHost {
	return unionDenied(nil, collect(v, readDeniedHost))
}

func readDeniedHost(v value) DeniedHost {
	written := v.text()
	if written == "" {
		return DeniedHost{}
	}
	text, err := canonicalDenied(written)
	if err != nil {
		v.fail(fmt.Sprintf("denied host %.80q is not valid: %v", written, err),
			"give an ASCII name, a wildcard, an address or a CIDR range, with no scheme, port or path")
		return DeniedHost{}
	}
	return DeniedHost{Text: text, Source: v.at.source()}
}

func canonicalDenied(text string) (string, error) {
	if r, err := netip.ParsePrefix(text); err == nil {
		r = r.Masked()
		if r.Addr().Is4In6() {
			r = netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-96)
		}
		return r.String(), nil
	}
	// A leading dot is how NO_PROXY and Squid write a domain.
	text = strings.ToLower(strings.TrimPrefix(strings.TrimSuffix(text, "."), "."))
	if !strings.Contains(text, "*") {
		return glob.CanonicalHost(text)
	}
	// Only * is special here: another wildcard, such as 10.0.*.*, would quietly deny nothing.
	if strings.Contains(strings.TrimPrefix(text, "**."), "**") || strings.Trim(text, "0123456789.*") == "" {
		return "", fmt.Errorf("a wildcard is for names, and %q can only start one", "**.")
	}
	_, err := glob.CanonicalHost(strings.ReplaceAll(text, "*", "x"))
	return text, err
}

func unionDenied(set, more []DeniedHost) []DeniedHost {
	for _, d := range more {
		if !slices.ContainsFunc(set, func(have DeniedHost) bool { return have.Text == d.Text }) {
			set = append(set, d)
		}
	}
	return set
}

// checkAnyHost refuses every key but the ports beside any_host. Each would
// either undo a check that the deny list rests on, or send a secret anywhere.
func checkAnyHost(s *section) {
	for _, v := range s.pairs {
		if slices.Contains(s.asked, v.name) && !slices.Contains([]string{"any_host", "port", "ports"}, v.name) {
			s.d.fail(v.keyAt, v.name+" cannot be used beside any_host", "give it to an endpoint that names its host")
		}
	}
}
