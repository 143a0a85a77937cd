package sandbox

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
	"unique"

	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/secrets"
)

// systemBundles is where Debian, Fedora, openSUSE and Alpine keep their roots.
const systemBundles = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem"

// openGateway loads the credentials and, if some connection may need it, makes
// the sandbox's certificate authority. It tells the tool of both by variables.
func (s *Sandbox) openGateway() (err error) {
	s.secrets, err = secrets.NewKeeper(s.Plan.Bound.Credentials, s.Plan.SecretsHost(s.files))
	if err != nil {
		return err
	}
	s.hideCredentials(s.env)
	s.gateway = &gateway.Gateway{Secrets: s.secrets, Rates: s.meter()}
	s.gateway.Ceilings, err = s.ceilingNetworks()
	if err != nil {
		return err
	}
	first := *s.current.Load()
	first.files = s.files
	first.network = s.Plan.Network
	if s.Gate != nil {
		first.network = s.Gate.Guard(first.network)
	}
	s.current.Store(&first)
	if !first.network.Inspects() && !s.mayChange() {
		return nil
	}
	return s.makeAuthority()
}

// hideCredentials leaves placeholders in env, whatever environment.pass or --env says.
func (s *Sandbox) hideCredentials(env plan.Environment) {
	for _, c := range s.Plan.Policy.Credentials {
		delete(env, c.FromEnv)
	}
	for name, value := range env {
		env[name] = s.secrets.Hide(value)
	}
	for _, c := range s.Plan.Bound.Credentials {
		env[c.Name] = secrets.Placeholder(c.Name)
	}
}

func (s *Sandbox) makeAuthority() error {
	authority, err := gateway.NewAuthority(s.name)
	if err != nil {
		return err
	}
	s.gateway.Authority = authority
	// Read now, as the tool may be able to write these files later.
	system, private := readRoots()
	// Hundreds of sessions then keep one copy between them.
	roots := unique.Make(string(private) + string(system))
	s.gateway.Roots = sync.OnceValue(func() *x509.CertPool {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM([]byte(roots.Value()))
		return pool
	})
	extra := append(authority.PEM(), private...)
	all := slices.Concat(extra, system)
	const bundle = ".sandboxd-bundle.pem"
	err = errors.Join(
		s.trust(plan.BundleVariables, bundle, all),
		s.trust(plan.ExtraVariables, ".sandboxd-ca.pem", extra),
		s.trustInApt(s.dirs.Home+"/"+bundle),
		s.trustInJava(all))
	if err != nil {
		return fmt.Errorf("write the run's certificates: %w", err)
	}
	return nil
}

// trust writes certificates to the private home, and points variables at them.
func (s *Sandbox) trust(variables, name string, certificates []byte) error {
	path := s.dirs.Home + "/" + name
	for variable := range strings.FieldsSeq(variables) {
		s.env[variable] = path
	}
	return s.writeForTool(path, certificates)
}

// readRoots returns the system's authorities, and those that the caller's variables name.
func readRoots() (system, private []byte) {
	for path := range strings.FieldsSeq(systemBundles) {
		if system == nil {
			system, _ = os.ReadFile(path) // each distribution has one of them
		}
	}
	for name := range strings.FieldsSeq(plan.BundleVariables + " " + plan.ExtraVariables) {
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
