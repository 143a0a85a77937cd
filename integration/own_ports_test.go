package integration

import (
	"os"
	"testing"
)

// The addresses are for documentation, in a network namespace of the test's own.
func TestOwnPortIsOutOfReachAtAnyOfTheMachinesAddresses(t *testing.T) {
	b := newBox(t, os.Geteuid())
	if b.capture(b.command(b.need("unshare"), "-n", "true")).status != 0 {
		t.Skip("missing: network namespaces")
	}
	policy := b.policy("network_policies: {a: {binaries: [{path: %q}], endpoints: [{ports: [9000, 9001], allowed_ips: [192.0.2.0/24]}]}}", b.need("curl"))
	out := b.capture(b.command("unshare", "-n", "sh", "-c", `
		"$2" link set lo up; "$2" address add 192.0.2.1/24 dev lo; "$2" address add 192.0.2.2/24 dev lo
		"$0" serve --socket api.sock --policy strict --metrics 0.0.0.0:9000 2>/dev/null & ours=$!
		"$3" -m http.server 9001 >/dev/null 2>&1 & other=$!
		for port in 9000 9001; do until curl -so /dev/null 192.0.2.1:$port; do sleep 0.05; done; done
		for host in 192.0.2.1 192.0.2.2; do
			for port in 9001 9000; do "$0" run --policy "$1" -- curl -so /dev/null -w "$port:%{http_code} " $host:$port/; done
		done
		kill $ours $other; wait`, sandboxdPath, policy, b.need("ip"), b.need("python3")))
	b.says(out, 0, "9001:200 9000:000 9001:200 9000:000", "blocked connect 192.0.2.1:9000", "blocked connect 192.0.2.2:9000", "its own listeners")
}
