package fsrules

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Every sandbox gets these, whatever its policy: devices that lead nowhere, and
// what the loader, name lookup and TLS read.
const (
	harmlessDevices = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty"
	// These are granted in the kernel even where read_public covers them: one
	// is read at every exec, and the other is often a link out of /etc.
	alwaysRead   = "/etc/ld.so.cache /etc/resolv.conf"
	lookupAndTLS = "/etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf /etc/services /etc/protocols " +
		"/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf " +
		"/etc/pki/ca-trust/extracted /etc/crypto-policies /usr/share/ca-certificates /usr/local/share/ca-certificates"
)

func (r *Rules) addOwn(p string, level level) {
	found := resolve(p)
	if found.err == nil && r.covering(found.path).level < level && !r.steerable(found) {
		r.grants[found.path] = grant{level: level, dir: found.dir, source: ownSource}
	}
}

func (r *Rules) addDevices() {
	for device := range strings.FieldsSeq(harmlessDevices) {
		// Policies list /dev/urandom as read-only. Opening it to write is harmless.
		r.addOwn(device, writable)
	}
}

func (r *Rules) addBaseline() {
	r.addDevices()
	for _, p := range slices.Concat(strings.Fields(alwaysRead), r.host.Readable) {
		r.addOwn(p, readable)
	}
	for p := range strings.FieldsSeq(lookupAndTLS) {
		if _, g := r.nearest(p); g.level == none {
			r.addOwn(p, readable)
		}
	}
	if r.host.State != "" {
		if r.covering(r.host.State).level == writable {
			r.pin(ownSource, resolution{path: r.host.State})
		}
		for p := range r.grants {
			if paths.Within(p, r.host.State) {
				delete(r.grants, p)
			}
		}
		r.grants[r.host.State] = grant{level: none, dir: true, source: ownSource}
	}
	for _, dir := range r.host.Private {
		r.grants[dir] = grant{level: writable, dir: true, source: ownSource}
	}
}

// steerable reports whether a tool could have made a link on the way.
func (r *Rules) steerable(found resolution) bool {
	return slices.ContainsFunc(found.links, func(link string) bool {
		_, g := r.nearest(parent(link))
		return g.level == writable
	})
}
