package policies

import (
	"fmt"
	"strings"
	"testing"
)

func TestPortRangesLoadAndAreWrittenBack(t *testing.T) {
	p := must(Parse("f", []byte(`version: 1
sockets: {listen: [65530-65535, 80, "3000 - 3002", 3001-3004]}
network_policies: {a: {binaries: [{path: /a}], endpoints: [{host: a.test, port: 1-65535}]}}
credentials: {T: {from_env: T, endpoints: ["a.test:8000-8001/v1/**"]}}`)))
	equal(t, "listen", fmt.Sprint(p.Sockets.Listen.Ranges()), "[80 3000-3004 65530-65535]")
	equal(t, "endpoint", len(p.Network[0].Endpoints[0].Ports), 65535)
	equal(t, "credential", p.Credentials[0].Endpoints[0].spellBinding(), "a.test:8000-8001/v1/**")
	for _, text := range [][]byte{must(p.YAML()), must(p.MarshalJSON())} {
		equal(t, "loaded back", string(must(must(Parse("f", text)).YAML())), string(must(p.YAML())))
	}
	preset := must(Load("strict", "host:host=a.test,port=8000-8100"))
	equal(t, "preset", fmt.Sprint(preset.Network[0].Endpoints[0].Ports.Ranges()), "[8000-8100]")
}

func TestBadPortRangesAreRefused(t *testing.T) {
	for _, text := range []string{"9-8", "0-5", "1-65536", "80-", "1-2-3", "010-20", `"80:90"`, "80..90", "80–90"} {
		_, err := Parse("f", []byte("version: 1\nsockets: {listen: ["+text+"]}"))
		if err == nil || !strings.Contains(err.Error(), "8000-8100") {
			t.Errorf("%s: %v", text, err)
		}
	}
	const entry = "version: 1\nnetwork_policies: {a: {binaries: [{path: /a}], endpoints: [%s]}}"
	for endpoints, want := range map[string]string{
		strings.Repeat("{host: a.test, port: 1-65535},", 33):                  "ports in all",
		"{host: a.test, port: 400-500}, {host: a.test, port: 443, tls: skip}": "overlaps",
	} {
		if _, err := Parse("f", fmt.Appendf(nil, entry, endpoints)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
