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
	// Holding back the end of an open-ended binary stream could stall it for good.
	if response.StatusCode != http.StatusSwitchingProtocols && (response.ContentLength >= 0 || isText(response.Header) || x.r.Method == http.MethodTrace) {
		response.Body = struct {
			io.Reader
			io.Closer
		}{sent.Reader(response.Body), response.Body}
	}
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
