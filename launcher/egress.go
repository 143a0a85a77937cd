package launcher

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/secrets"
)

const (
	// systemBundles is where Debian, Fedora, openSUSE and Alpine keep their roots.
	systemBundles = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem"
	// Each of bundleVariables replaces a client's roots; extraVariables add to them.
	bundleVariables = "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO AWS_CA_BUNDLE"
	extraVariables  = "NODE_EXTRA_CA_CERTS DENO_CERT"
)

func (p *plan) dialer() relay.Dialer {
	return relay.Dialer{Pins: p.pins, Proxy: relay.ProxyFromEnvironment}
}

// openGateway loads the credentials and, if some connection may need it, makes
// the run's certificate authority. It tells the tool of both through env.
func (p *plan) openGateway(runName, home string, env environment) (*gateway.Gateway, error) {
	store, err := secrets.Load(p.policy.Credentials, p.host.Workdir, p.host.Home)
	if err != nil {
		return nil, err
	}
	for _, c := range p.spec.Policy.Credentials {
		delete(env, c.FromEnv) // whatever environment.pass or --env says
	}
	for name, value := range env {
		env[name] = store.Hide(value)
	}
	p.secrets = store
	for name := range store {
		env[name] = secrets.Placeholder(name)
	}
	g := &gateway.Gateway{Secrets: store}
	if p.gate != nil {
		p.network = p.gate.Guard(p.network)
	}
	if !p.network.Inspects() && p.spec.Reload == nil {
		return g, nil
	}
	if g.Authority, err = gateway.NewAuthority(runName); err != nil {
		return nil, err
	}
	// Read now, as the tool may be able to write these files later.
	system, private := readRoots()
	g.Roots = sync.OnceValue(func() *x509.CertPool {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(slices.Concat(private, system))
		return pool
	})
	extra := append(g.Authority.PEM(), private...)
	if err := errors.Join(p.trust(env, bundleVariables, home+"/.sandboxd-bundle.pem", slices.Concat(extra, system)),
		p.trust(env, extraVariables, home+"/.sandboxd-ca.pem", extra)); err != nil {
		return nil, fmt.Errorf("write the run's certificates: %w", err)
	}
	return g, nil
}

func (p *plan) trust(env environment, variables, path string, certificates []byte) error {
	for name := range strings.FieldsSeq(variables) {
		env[name] = path
	}
	return p.writeForTool(path, certificates)
}

// readRoots returns the system's authorities, and those that the caller's variables name.
func readRoots() (system, private []byte) {
	for path := range strings.FieldsSeq(systemBundles) {
		if system == nil {
			system, _ = os.ReadFile(path) // each distribution has one of them
		}
	}
	for name := range strings.FieldsSeq(bundleVariables + " " + extraVariables) {
		// Clients pass over a file that they cannot read, too.
		if text, _ := os.ReadFile(os.Getenv(name)); !bytes.Equal(text, system) && !bytes.Contains(private, text) {
			private = append(private, certificatesIn(text)...)
		}
	}
	return system, private
}

// certificatesIn leaves out any key that shares their file, as the tool gets a copy.
func certificatesIn(text []byte) (certificates []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates
}
