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

func (r *Rules) addOwn(p string, level Level) {
	found := resolve(p)
	if found.err == nil && r.covering(found.path).level < level && !r.steerable(found) {
		r.grants[found.path] = grant{level: level, dir: found.dir, source: ownSource}
	}
}

func (r *Rules) addDevices() {
	for device := range strings.FieldsSeq(harmlessDevices) {
		// Policies list /dev/urandom as read-only. Opening it to write is harmless.
		r.addOwn(device, Writable)
	}
}

func (r *Rules) addBaseline() {
	r.addDevices()
	for _, p := range slices.Concat(strings.Fields(alwaysRead), r.host.Readable) {
		r.addOwn(p, Readable)
	}
	for p := range strings.FieldsSeq(lookupAndTLS) {
		if r.levelAt(p) == None {
			r.addOwn(p, Readable)
		}
	}
	if r.host.State != "" {
		r.withholdState()
	}
	for _, dir := range r.host.Private {
		r.grants[dir] = grant{level: Writable, dir: true, source: ownSource}
	}
}

// withholdState keeps other sandboxes' files out of reach, whatever is granted.
func (r *Rules) withholdState() {
	state := r.host.State
	if r.covering(state).level == Writable {
		r.pin(ownSource, resolution{path: state})
	}
	for p := range r.grants {
		if paths.Within(p, state) {
			delete(r.grants, p)
		}
	}
	r.grants[state] = grant{level: None, dir: true, source: ownSource}
}
