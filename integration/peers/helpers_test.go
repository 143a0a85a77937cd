// Package peers tests sandboxd against other projects' own code and programs. It takes the
// binaries from bin/, so run it with "scripts/test peers".
package peers

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// place is a test's own directories, outside /tmp, which policies grant.
type place struct {
	*testing.T
	dir, work, secret string
}

func newPlace(t *testing.T) *place {
	dir := must(os.MkdirTemp("/var/tmp", "sandboxd-peers-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	p := &place{T: t, dir: dir, work: dir + "/work"}
	p.check(os.Chmod(dir, 0o755))
	p.check(os.Mkdir(p.work, 0o755))
	p.secret = p.write("outside/secret", "the secret\n")
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func built(name string) string { return must(filepath.Abs("../../bin/" + name)) }

func (p *place) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// need also looks where scripts/install-deps unpacks Prometheus.
func (p *place) need(program string) string {
	const unpacked = "/sandboxd-tests/prometheus/usr/bin/"
	cache, _ := os.UserCacheDir()
	for _, dir := range []string{"/opt" + unpacked, cache + unpacked, ""} {
		if path, err := exec.LookPath(dir + program); err == nil {
			return path
		}
	}
	p.Skip("missing: " + program)
	return ""
}

func (p *place) write(name, text string) string {
	path := filepath.Join(p.dir, name)
	p.check(os.MkdirAll(filepath.Dir(path), 0o755))
	p.check(os.WriteFile(path+".new", []byte(text), 0o644))
	p.check(os.Rename(path+".new", path))
	return path
}

func (p *place) mentions(text string, parts ...string) {
	p.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.Errorf("want %q in: %.3000s", part, text)
		}
	}
}

func (p *place) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = p.work
	cmd.Env = []string{"PATH=/usr/bin:/bin:/usr/sbin", "HOME=" + p.dir, "SANDBOXD_STATE_PARENT=" + p.dir}
	return cmd
}

func (p *place) succeed(argv ...string) string {
	p.Helper()
	var stderr strings.Builder
	cmd := p.command(argv...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%q: %v\n%s%s", argv, err, out, &stderr)
	}
	return string(out)
}

// daemon is a program that runs until it is stopped, or the test ends.
type daemon struct {
	mu   sync.Mutex
	said bytes.Buffer
	stop func()
}

func (d *daemon) Write(data []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.said.Write(data)
}

func (d *daemon) output() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.said.String()
}

func (p *place) start(cmd *exec.Cmd) *daemon {
	d := &daemon{}
	cmd.Stdout, cmd.Stderr = d, d
	p.check(cmd.Start())
	d.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	p.Cleanup(func() {
		d.stop()
		if text := d.output(); p.Failed() {
			p.Logf("%s said: ...%s", cmd.Path, text[max(0, len(text)-2000):])
		}
	})
	return d
}

// await gives up only on a hang.
func (p *place) await(what string, holds func() bool) {
	p.Helper()
	for giveUp := time.Now().Add(90 * time.Second); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			p.Fatal("gave up waiting for " + what)
		}
	}
}

func freePort() int {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// fetch returns the status and the body, or the error. headers are names and values in turn.
func fetch(client *http.Client, method, url, body string, headers ...string) string {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(text)
}

// serve starts a server for the strict policy, and returns a client of its socket.
func (p *place) serve(env []string, flags ...string) (*http.Client, *daemon) {
	socket := p.dir + "/api.sock"
	cmd := p.command(append([]string{built("sandboxd"), "serve", "--socket", socket, "--policy", "strict"}, flags...)...)
	cmd.Env = append(cmd.Env, env...)
	d := p.start(cmd)
	p.await("the server", func() bool { return strings.Contains(d.output(), "listening on") })
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}, d
}
