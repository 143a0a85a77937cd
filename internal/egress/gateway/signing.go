package gateway

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// maxHashedBytes bounds a body that is held until it has been hashed, and
	// maxHashedInAll those of a whole sandbox. docs/requests.md states them.
	maxHashedBytes = 10 << 20
	maxHashedInAll = 128 << 20

	payloadHeader = "X-Amz-Content-Sha256"
	// These stand in payloadHeader in place of a hash.
	unsignedPayload = "UNSIGNED-PAYLOAD"
	unsignedChunks  = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
)

// signatureHeaders returns the headers that a signer sets.
func signatureHeaders() []string {
	return []string{"Authorization", "X-Amz-Date", "X-Amz-Security-Token", payloadHeader}
}

// dropClientSignature removes what the client signed with placeholders.
func (x *exchange) dropClientSignature(header http.Header) {
	if x.verdict.Signing == nil {
		return
	}
	for _, name := range signatureHeaders() {
		header.Del(name)
	}
}

// sign gives a finished request its AWS signature, if its endpoint asks for one.
func (x *exchange) sign(out *http.Request) error {
	signing := x.verdict.Signing
	if signing == nil {
		return nil
	}
	if !x.private() {
		return errors.New("it would travel unencrypted; use https")
	}
	// The signer would leave out the parameters that it cannot parse.
	if _, err := url.ParseQuery(out.URL.RawQuery); err != nil {
		return errors.New("its query has a bare semicolon or a malformed escape")
	}
	payload, err := x.payloadHash(out)
	if err != nil {
		return err
	}
	keys, err := x.signingKeys()
	if err != nil {
		return err
	}
	// The rules and the signer took "+" for a space, and so must the server.
	out.URL.RawQuery = strings.ReplaceAll(out.URL.RawQuery, "+", "%20")
	out.Header.Set(payloadHeader, payload)
	signed := signedPart(out, signing.Service)
	signer := sigv4.NewSigner(func(o *sigv4.SignerOptions) { o.DisableURIPathEscaping = isS3(signing.Service) })
	err = signer.SignHTTP(x.done, keys, signed, payload, signing.Service, signing.Region, time.Now())
	if err != nil {
		return err
	}
	out.Host = signed.Host // now without a default port
	for _, name := range signatureHeaders() {
		if value := signed.Header.Get(name); value != "" {
			out.Header.Set(name, value)
		}
	}
	// S3 answers a bad signature with the request as it read it, in text and in hex.
	x.filler.Sent.Add(keys.AccessKeyID, keys.SessionToken, fmt.Sprintf("% x", keys.SessionToken))
	out.Header.Set("Accept-Encoding", "identity") // so that the response can be masked
	return nil
}

// signingKeys reads the keys anew for each request, as they can expire.
func (x *exchange) signingKeys() (aws.Credentials, error) {
	names := x.verdict.Signing.Keys
	filler := x.newFiller(names)
	values := map[string]string{}
	for _, name := range names {
		values[name] = filler.Fill(secrets.Placeholder(name), strings.Clone)
	}
	if filler.Refused != "" {
		return aws.Credentials{}, fmt.Errorf("the credential %s has no value", filler.Refused)
	}
	return aws.Credentials{AccessKeyID: values[policies.AccessKeyID], SecretAccessKey: values[policies.SecretAccessKey], SessionToken: values[policies.SessionToken]}, nil
}

// isS3 reports whether a service signs a path as it is, and takes an unsigned body.
func isS3(service string) bool {
	return service == "s3" || service == "s3express" || service == "s3-outposts" || service == "s3-object-lambda"
}

// signedPart copies what the signature covers. It leaves out the headers that
// can change on the way, and Content-Length, which the transport writes.
func signedPart(out *http.Request, service string) *http.Request {
	sent := cmp.Or(out.URL.RawPath, "/")
	signedPath := sent
	if !isS3(service) {
		signedPath = path.Clean(sent)
		if strings.HasSuffix(sent, "/") && signedPath != "/" {
			signedPath += "/"
		}
	}
	host := cmp.Or(out.Host, out.URL.Host)
	target := &url.URL{Scheme: out.URL.Scheme, Host: host, Opaque: "//" + host + signedPath, RawQuery: out.URL.RawQuery}
	part := &http.Request{Method: out.Method, Host: host, URL: target, Header: http.Header{}}
	for name, values := range out.Header {
		if strings.HasPrefix(name, "X-Amz") || name == "Content-Type" || name == "Content-Md5" {
			part.Header[name] = values
		}
	}
	return part
}

// payloadHash returns what stands for the body in the signature. It holds the
// body only where there is no other way.
func (x *exchange) payloadHash(out *http.Request) (string, error) {
	signing := x.verdict.Signing
	claimed := x.r.Header.Get(payloadHeader)
	switch {
	// Such a body has framing of its own, which under another word would be stored as data.
	case claimed == unsignedChunks && signing.Mode == policies.SignBody:
		return "", errors.New("its body comes in unsigned chunks, which sigv4:body forbids; use credential_signing: sigv4")
	case claimed == unsignedChunks:
		return unsignedChunks, nil
	case strings.HasPrefix(strings.ToUpper(claimed), "STREAMING-"):
		return "", errors.New("the client signs each chunk of the body; turn off its chunked encoding or its payload signing")
	case signing.Mode == policies.SignNoBody:
		return unsignedPayload, nil
	case isSHA256(claimed) && !x.replaced:
		return claimed, nil // the server checks it against the body
	case signing.Mode == policies.SignBody:
		return x.hashBody(out)
	case claimed == unsignedPayload, isS3(signing.Service) && (out.ContentLength < 0 || out.ContentLength > maxHashedBytes):
		return unsignedPayload, nil
	}
	return x.hashBody(out)
}

func isSHA256(text string) bool {
	sum, err := hex.DecodeString(text)
	return err == nil && len(sum) == sha256.Size
}

// hashBody reads the whole body, and leaves it in out to be sent.
func (x *exchange) hashBody(out *http.Request) (string, error) {
	tooLong := fmt.Errorf("a body that sandboxd must hash may have at most %d MiB; send its hash in %s, or use sigv4:no_body", maxHashedBytes>>20, payloadHeader)
	size := out.ContentLength
	if size > maxHashedBytes {
		return "", tooLong
	}
	if size < 0 {
		size = maxHashedBytes
	}
	x.hashedBytes = size
	if x.gateway.hashedBytes.Add(size) > maxHashedInAll && size > 0 {
		return "", fmt.Errorf("the sandbox's other requests already hold close to %d MiB of bodies", maxHashedInAll>>20)
	}
	var body []byte
	if size > 0 {
		var err error
		body, err = io.ReadAll(io.LimitReader(out.Body, maxHashedBytes+1))
		if err != nil {
			return "", errors.New("its body broke off")
		}
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	if len(body) > maxHashedBytes {
		return "", tooLong
	}
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:]), nil
}
