package integration

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestSystemdUnit(t *testing.T) {
	if os.Getenv("SANDBOXD_TEST_UNIT") == "" {
		t.Skip("missing: the VM, with examples/serve/sandboxd.service installed")
	}
	const socket = "/run/sandboxd/api.sock"
	b := newBox(t, 0)
	manage := func(method string) {
		b.succeed(b.command("/usr/bin/dbus-send", "--bus=unix:path=/run/dbus/system_bus_socket", "--print-reply", "--dest=org.freedesktop.systemd1",
			"/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager."+method, "string:sandboxd.service", "string:replace"))
	}
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	run := func(script string) string {
		response, err := client.Post("http://sandboxd/v1/runs", "application/json", strings.NewReader(shellRequest("agent", script)))
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return string(text)
	}
	b.must(os.MkdirAll("/etc/sandboxd/policies", 0o755))
	b.must(os.WriteFile("/etc/sandboxd/policies/agent.yaml", []byte("version: 1\nlimits: {memory: 64MiB, pids: 32}\n"), 0o644))

	manage("StartUnit")
	b.baitAwait("the server to answer", func() bool { return strings.Contains(run("true"), "exit_code") })
	b.mentions(run("id -un >made; cat made"), `"exit_code":0`, `"stdout":"sandboxd\n"`, `"memory":"kernel"`, `"pids":"kernel"`, `"violations":[]`)
	b.mentions(run("ls /var/lib/sandboxd /sys/kernel/mm /run"), `"decision":"deny"`, `"target":"/run"`)
	b.mentions(run("tail /dev/zero"), `"reason":"memory"`)

	// The server has outlived that, and lets a run finish once it is told to stop.
	last := make(chan string)
	go func() { last <- run("echo >began; until [ -e released ]; do sleep 0.1; done; echo finished") }()
	b.baitAwait("the last run to begin", func() bool { _, err := os.Stat("/var/lib/sandboxd/began"); return err == nil })
	manage("StopUnit")
	b.baitAwait("the server to drain", func() bool { return strings.Contains(run("true"), "draining") })
	b.must(os.WriteFile("/var/lib/sandboxd/released", nil, 0o644))
	b.mentions(<-last, `"stdout":"finished\n"`)
	b.baitAwait("the socket to go", func() bool { _, err := os.Stat(socket); return err != nil })
}
