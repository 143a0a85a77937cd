package netrules

import (
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

// Signing says how a request is to be signed.
type Signing struct {
	Mode, Service, Region string
	Keys                  []string // the credentials to sign with
}

// signingKeys returns the credentials that p signs with, or nil if it signs nothing.
func signingKeys(p *policies.Policy) []string {
	if !p.Signs() {
		return nil
	}
	keys := []string{policies.AccessKeyID, policies.SecretAccessKey}
	if slices.ContainsFunc(p.Credentials, func(c policies.Credential) bool { return c.Name == policies.SessionToken }) {
		keys = append(keys, policies.SessionToken)
	}
	return keys
}

// KeepsForSigning reports whether the policy signs requests, and so fills in no signing key.
func (d Decision) KeepsForSigning() bool { return d.rules != nil && d.rules.signingKeys != nil }

// signingEndpoint returns the endpoint that has the request signed, or nil.
func (j *judgement) signingEndpoint() *policies.Endpoint {
	if j.Endpoint.Signs() {
		return j.Endpoint
	}
	// Without request rules, nothing has chosen among the endpoints.
	i := slices.IndexFunc(j.d.matched, (*endpoint).Signs)
	if i < 0 || len(j.inspected) > 0 {
		return nil
	}
	return &j.d.matched[i].Endpoint
}

// planSigning refuses a request that must be signed and cannot be.
func (j *judgement) planSigning() {
	keys := j.d.rules.signingKeys
	if keys == nil {
		return
	}
	bound := j.Credentials
	// If their placeholders were filled, the tool could have the server store the
	// keys, and read them back. See TestSigningKeysAreNeverFilledIn.
	j.Credentials = slices.DeleteFunc(slices.Clone(bound), policies.IsSigningKey)
	e := j.signingEndpoint()
	if e == nil {
		return
	}
	refuse := func(why string) {
		j.denyOutright(e.Source, fmt.Sprintf("The request to %s cannot be signed: %s.", j.where(), why))
	}
	for _, key := range keys {
		if !slices.Contains(bound, key) {
			refuse("no credential " + key + " is bound to it")
			return
		}
	}
	region := e.RegionOf(j.d.connection.Host.String())
	if region == "" {
		refuse("its host names no AWS region, so the endpoint needs signing_region")
		return
	}
	j.Signing = &Signing{Mode: e.CredentialSigning, Service: e.SigningService, Region: region, Keys: keys}
}
