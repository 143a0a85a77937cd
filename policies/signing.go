package policies

import (
	"fmt"
	"slices"
	"strings"
)

// The credentials that requests are signed with. Only the token is optional.
const (
	AccessKeyID     = "AWS_ACCESS_KEY_ID"
	SecretAccessKey = "AWS_SECRET_ACCESS_KEY"
	SessionToken    = "AWS_SESSION_TOKEN"
)

// The values of credential_signing.
const (
	SignAsClient = "sigv4" // covers the body if the client's own signature did
	SignBody     = "sigv4:body"
	SignNoBody   = "sigv4:no_body"
)

// IsSigningKey reports whether a credential is one that requests are signed with.
func IsSigningKey(name string) bool {
	return name == AccessKeyID || name == SecretAccessKey || name == SessionToken
}

// Signs reports whether requests to the endpoint are signed.
func (e *Endpoint) Signs() bool { return e.CredentialSigning != "" }

// Signs reports whether some endpoint has its requests signed.
func (p *Policy) Signs() bool {
	return slices.ContainsFunc(p.Network, func(entry Entry) bool {
		return slices.ContainsFunc(entry.Endpoints, func(e Endpoint) bool { return e.Signs() })
	})
}

// RegionOf returns the region to sign for on one of the endpoint's hosts, or ""
// if neither signing_region nor the host names one.
func (e *Endpoint) RegionOf(host string) string {
	if e.SigningRegion != "" {
		return e.SigningRegion
	}
	for _, domain := range [...]string{".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".on.aws"} {
		if front, found := strings.CutSuffix(host, domain); found {
			return regionAtEnd(front)
		}
	}
	return ""
}

// regionAtEnd looks no further left than it must, as a bucket's name can look like a region.
func regionAtEnd(front string) string {
	for _, afterRegion := range [...]string{".dualstack", ".vpce", ".es", ".aoss"} {
		front = strings.TrimSuffix(front, afterRegion)
	}
	label := front[strings.LastIndexByte(front, '.')+1:]
	region := strings.TrimPrefix(label, "s3-")
	words := strings.Split(region, "-")
	number := words[len(words)-1]
	if len(words) < 3 || number == "" || strings.Trim(number, "0123456789") != "" {
		return ""
	}
	return region
}

func (e *Endpoint) readSigning(s *section) {
	e.CredentialSigning = s.get("credential_signing").word(SignAsClient, SignBody, SignNoBody)
	e.SigningService = readScopeWord(s.get("signing_service"), "s3")
	e.SigningRegion = readScopeWord(s.get("signing_region"), "us-east-1")
}

// readScopeWord reads a word that becomes part of the Authorization header.
func readScopeWord(v value, example string) string {
	text := v.text()
	if text != "" && !isVariableName("_"+strings.NewReplacer("-", "", ".", "").Replace(text)) {
		v.failType("a name such as "+example, "")
		return ""
	}
	return text
}

func (e *Endpoint) checkSigning(s *section) {
	signing := s.peek("credential_signing")
	switch {
	case !signing.given():
		for _, key := range [...]string{"signing_service", "signing_region"} {
			if v := s.peek(key); v.given() {
				v.warn(key+" has no effect without credential_signing", `add "credential_signing: sigv4"`)
			}
		}
	case s.lacks("signing_service"):
		signing.fail("credential_signing needs signing_service", `name the AWS service, as in "signing_service: s3"`)
	case e.RequestBodyCredentialRewrite:
		signing.fail("credential_signing and request_body_credential_rewrite exclude each other", "keep one")
	case e.TLS == "skip":
		signing.fail("with tls: skip, requests cannot be signed", "remove tls: skip")
	case newHostSet(e.Host).exact() && e.RegionOf(e.Host) == "":
		signing.warn(fmt.Sprintf("%q names no AWS region, so every request to it is refused", e.Host), "add signing_region")
	}
}

// missingSigningKeys warns, and does not fail, since OpenShell keeps the keys
// outside the policy. Here they can come from another file.
func (p *Policy) missingSigningKeys() Problems {
	for _, entry := range p.Network {
		for i := range entry.Endpoints {
			e := &entry.Endpoints[i]
			has := func(name string) bool {
				return slices.ContainsFunc(p.Credentials, func(c Credential) bool { return c.Name == name && c.mayGoTo(e) })
			}
			if e.Signs() && (!has(AccessKeyID) || !has(SecretAccessKey)) {
				return Problems{e.at.problem(
					fmt.Sprintf("requests to %s are refused, as there are no keys to sign them with", e.describe()),
					fmt.Sprintf("bind %s and %s to it under credentials", AccessKeyID, SecretAccessKey))}
			}
		}
	}
	return nil
}
