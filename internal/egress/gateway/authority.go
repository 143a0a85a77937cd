package gateway

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// maxLeaves bounds the certificates that are kept, as a wildcard host has no end of names.
const maxLeaves = 1024

// Authority signs the certificates that the tool sees. It is made for one run,
// and its key is never written anywhere.
type Authority struct {
	key, leafKey *ecdsa.PrivateKey
	certificate  *x509.Certificate

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

func template(name string) *x509.Certificate {
	const longestName = 64 // X.509's limit on a common name
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name[:min(len(name), longestName)]}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(1, 0, 0)}
}

// NewAuthority makes a certificate authority.
func NewAuthority(runName string) (*Authority, error) {
	key, errKey := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(errKey, err); err != nil {
		return nil, fmt.Errorf("make the run's certificate authority: %w", err)
	}
	a := &Authority{key: key, leafKey: leafKey, leaves: map[string]*tls.Certificate{}}
	own := template("sandboxd " + runName)
	own.IsCA = true
	own.BasicConstraintsValid = true
	own.MaxPathLenZero = true
	own.KeyUsage = x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, own, own, &key.PublicKey, key)
	if err == nil {
		a.certificate, err = x509.ParseCertificate(der)
	}
	return a, err
}

// PEM returns the authority's certificate.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// AuthorityPEM returns the certificate of the gateway's authority, or nil if there is none.
func (g *Gateway) AuthorityPEM() []byte {
	if g == nil || g.Authority == nil {
		return nil
	}
	return g.Authority.PEM()
}

// leaf returns a certificate for names and addresses.
func (a *Authority) leaf(hosts ...string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := strings.Join(hosts, " ")
	if leaf := a.leaves[id]; leaf != nil {
		return leaf, nil
	}
	own := template(hosts[0])
	own.KeyUsage = x509.KeyUsageDigitalSignature
	own.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			own.IPAddresses = append(own.IPAddresses, ip)
		} else {
			own.DNSNames = append(own.DNSNames, strings.TrimSuffix(host, "."))
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, own, a.certificate, &a.leafKey.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[id] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	return a.leaves[id], nil
}
