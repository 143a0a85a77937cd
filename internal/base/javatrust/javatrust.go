// Package javatrust writes Java's trust stores. It writes JKS, which every JDK
// loads without being told the format or the password.
package javatrust

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // the format's checksum
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"slices"
)

const (
	// A JKS file is this magic number and version, a count, the entries and a checksum.
	jksHeader = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
	countSize = 4
	// certificateOID, 1.2.840.113549.1.9.22.1, comes before each certificate of a PKCS #12 file.
	certificateOID = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"
)

// New returns a store that trusts the certificates of a PEM file.
func New(certificates []byte) []byte {
	return write(0, nil, fromPEM(certificates))
}

// Extend returns a store that trusts what a JDK's own does, and the certificates
// of a PEM file too. It returns nil for a store that it cannot read.
func Extend(store, certificates []byte) []byte {
	added := fromPEM(certificates)
	body, isJKS := bytes.CutPrefix(store, []byte(jksHeader))
	if isJKS && len(body) >= countSize+sha1.Size {
		return write(binary.BigEndian.Uint32(body), body[countSize:len(body)-sha1.Size], added)
	}
	own := fromPKCS12(store)
	if len(own) == 0 {
		return nil
	}
	return write(0, nil, slices.Concat(own, added))
}

func fromPEM(text []byte) (certificates [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

// fromPKCS12 finds the certificates that are not encrypted, as none is in the
// store of JDK 18 and later.
func fromPKCS12(store []byte) (certificates [][]byte) {
	for {
		_, after, found := bytes.Cut(store, []byte(certificateOID))
		if !found {
			return certificates
		}
		var certificate []byte
		rest, err := asn1.UnmarshalWithParams(after, &certificate, "explicit,tag:0")
		if err != nil {
			return nil
		}
		certificates = append(certificates, certificate)
		store = rest
	}
}

// write returns a store of count entries that are already encoded, and one more for each certificate.
func write(count uint32, entries []byte, certificates [][]byte) []byte {
	const trustedCertificate = 2
	store := binary.BigEndian.AppendUint32([]byte(jksHeader), count+uint32(len(certificates)))
	store = append(store, entries...)
	for i, certificate := range certificates {
		store = binary.BigEndian.AppendUint32(store, trustedCertificate)
		store = appendText(store, fmt.Sprintf("sandboxd-%d", int(count)+i)) // the alias
		store = binary.BigEndian.AppendUint64(store, 0)                     // when it was made
		store = appendText(store, "X.509")
		store = binary.BigEndian.AppendUint32(store, uint32(len(certificate)))
		store = append(store, certificate...)
	}
	// Java checks this if it is given the password, which by custom is "changeit", in UTF-16.
	const salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
	sum := sha1.Sum(append([]byte(salt), store...)) //nolint:gosec // it protects nothing
	return append(store, sum[:]...)
}

func appendText(store []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(store, uint16(len(text))), text...)
}
