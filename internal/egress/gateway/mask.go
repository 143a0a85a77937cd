package gateway

import (
	"io"
	"net/http"

	"github.com/sandboxd/sandboxd/internal/secrets"
)

// mask keeps a server from handing the tool the secrets that went out with its request.
func (x *exchange) mask(response *http.Response) {
	sent := x.filler.Sent
	if len(sent) == 0 {
		return
	}
	maskHeader(sent, response.Header)
	switch {
	case response.StatusCode == http.StatusSwitchingProtocols:
	case response.ContentLength >= 0 || isText(response.Header) || x.r.Method == http.MethodTrace:
		response.Body = struct {
			io.Reader
			io.Closer
		}{sent.Reader(response.Body), response.Body}
	default:
		response.Body = maskedParts{response.Body, sent}
	}
}

// maskedParts masks each part of an open-ended binary stream by itself. Holding
// back an end that could start a secret might stall such a stream for good.
type maskedParts struct {
	io.ReadCloser
	sent secrets.Mask
}

func (m maskedParts) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	copy(p, m.sent.Text(string(p[:n])))
	return n, err
}

func maskHeader(sent secrets.Mask, header http.Header) {
	if len(sent) == 0 {
		return
	}
	for _, values := range header {
		for i, value := range values {
			values[i] = sent.Text(value)
		}
	}
}
