package netrules

import (
	"bytes"
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	// A server assumes this revision without the header. No later one has batches.
	oldestVersion = "2025-03-26"
	// From this revision on there is no initialize, and each message names its own.
	firstSessionless = "2026-07-28"
)

// checkMCPVersion holds a request to an endpoint's mcp.versions, if it has any.
func checkMCPVersion(allowed []string, header textproto.MIMEHeader, body []byte) error {
	if len(allowed) == 0 {
		return nil
	}
	var messages []jsonrpc.Message
	if body != nil {
		var err error
		messages, err = jsonrpc.Parse(body)
		if err != nil {
			return err
		}
	}
	batch := bytes.HasPrefix(bytes.TrimSpace(body), []byte("["))
	// It only proposes a revision. The requests after it show which was agreed.
	handshake := !batch && len(messages) == 1 && messages[0].Method == "initialize" && messages[0].ID != nil
	if handshake && slices.Min(allowed) < firstSessionless {
		return nil
	}
	version, err := requestedVersion(header)
	switch {
	case err != nil:
		return err
	case handshake:
		return errors.New("no revision in mcp.versions has initialize")
	case !slices.Contains(allowed, version) && header[versionHeader] == nil:
		return fmt.Errorf("without an MCP-Protocol-Version header its revision is %s, and mcp.versions allows %s", version, enumerate(allowed))
	case !slices.Contains(allowed, version):
		return fmt.Errorf("its MCP revision is %.40q, and mcp.versions allows %s", version, enumerate(allowed))
	case batch && version != oldestVersion:
		return fmt.Errorf("MCP %s has no batches", version)
	case !every(messages, func(m jsonrpc.Message) bool { return agreesOnVersion(m, version) }):
		return errors.New("its MCP-Protocol-Version header differs from its body")
	}
	return nil
}

func requestedVersion(header textproto.MIMEHeader) (string, error) {
	values := header[versionHeader]
	// A proxy on the way would drop the header, and the server would assume the oldest.
	hopByHop := strings.Contains(strings.ToLower(strings.Join(header["Connection"], ",")), strings.ToLower(versionHeader))
	switch {
	case len(values) == 0:
		return oldestVersion, nil
	case len(values) > 1 || hopByHop:
		return "", errors.New("its MCP-Protocol-Version header is repeated, or named in Connection")
	}
	return values[0], nil
}

// agreesOnVersion reports whether a message names no revision but version.
func agreesOnVersion(m jsonrpc.Message, version string) bool {
	const key = "io.modelcontextprotocol/protocolVersion"
	if m.Params == nil {
		return true
	}
	params, err := strictjson.ParseObject(m.Params, "_meta")
	if err != nil || !params.Has("_meta") {
		return err == nil
	}
	meta, err := strictjson.ParseObject(params["_meta"], key)
	if err != nil || !meta.Has(key) {
		return err == nil
	}
	named, _ := meta.Text(key) // what is not a string is no revision
	return named == version
}
