package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// daemon is a `sandboxd serve` that a test started.
type daemon struct {
	tb     testing.TB
	cmd    *exec.Cmd
	client *http.Client
	// wait returns, once it has exited, all that it said after its first line.
	wait func() (string, error)
}

func startDaemon(tb testing.TB, cmd *exec.Cmd, socket string) *daemon {
	tb.Helper()
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	stderr := bufio.NewReader(pipe)
	first, _ := stderr.ReadString('\n')
	said := make(chan []byte, 1)
	go func() {
		rest, _ := io.ReadAll(stderr)
		said <- rest
	}()
	d := &daemon{tb: tb, cmd: cmd, wait: sync.OnceValues(func() (string, error) { return string(<-said), cmd.Wait() })}
	d.client = &http.Client{Timeout: hangLimit, Transport: &http.Transport{MaxIdleConnsPerHost: 64,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}}}
	tb.Cleanup(func() {
		// Two different signals, as two of one kind may arrive as one.
		_, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Process.Signal(syscall.SIGINT)
		if rest, _ := d.wait(); rest != "" {
			tb.Errorf("the server said: %.5000s", rest)
		}
	})
	if !strings.Contains(first, "listening on") {
		tb.Fatal("the server did not start:", first)
	}
	return d
}

func (d *daemon) send(route, body string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, "http://localhost"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return d.client.Do(request)
}

// served is a box's server. Each of its answers is checked against openapi.json.
type served struct {
	*daemon
	box              *box
	socket, policies string
}

// serve starts a server whose socket and policies lie in the workdir, where
// runs could most easily get at them.
func (b *box) serve(flags ...string) *served {
	b.Helper()
	s := &served{box: b, socket: b.work + "/api.sock", policies: b.work + "/conf/policies"}
	s.define("agent", "")
	s.daemon = startDaemon(b.T, s.command(flags...), s.socket)
	return s
}

func (s *served) command(flags ...string) *exec.Cmd {
	return s.box.sandboxd(append([]string{"serve", "--socket", s.socket, "--policies", s.policies}, flags...)...)
}

func (s *served) define(name, text string) string {
	return s.box.write(s.policies+"/"+name+".yaml", "version: 1\n"+text+"\n")
}

// answerSchemas holds what schemaOf has resolved, which is slow.
var answerSchemas sync.Map

// conforms validates a body, or one line of a stream.
func (s *served) conforms(route string, response *http.Response, body []byte) {
	b := s.box
	b.Helper()
	method, path, _ := strings.Cut(strings.ToLower(route), " ")
	path, _, _ = strings.Cut(path, "?")
	path = regexp.MustCompile(`^(/v1/\w+)/[^/]+`).ReplaceAllString(path, "$1/{id}")
	path = regexp.MustCompile(`}/runs/[^/]+`).ReplaceAllString(path, "}/runs/{run}")
	key := fmt.Sprint(method, path, response.StatusCode, response.Header.Get("Content-Type"))
	schema, known := answerSchemas.Load(key)
	if !known {
		schema = s.schemaOf(method, path, response, body)
		answerSchemas.Store(key, schema)
	}
	if response.Header.Get("Content-Type") == "text/x-diff" {
		return
	}
	var value record
	b.must(json.Unmarshal(body, &value))
	if err := schema.(*jsonschema.Resolved).Validate(value); err != nil {
		b.Fatalf("%s: %v\n%.2000s", route, err, body)
	}
}

func (s *served) schemaOf(method, path string, response *http.Response, body []byte) *jsonschema.Resolved {
	b := s.box
	b.Helper()
	var doc struct {
		Paths map[string]map[string]struct {
			Responses map[string]struct {
				Content map[string]struct{ Schema *jsonschema.Schema }
			}
		}
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	b.must(json.Unmarshal([]byte(strings.ReplaceAll(b.read("../internal/harness/server/openapi.json"), "#/components/schemas/", "#/$defs/")), &doc))
	schema := &jsonschema.Schema{Ref: "#/$defs/Error"}
	if operation, known := doc.Paths[path][method]; known {
		if schema = operation.Responses[strconv.Itoa(response.StatusCode)].Content[response.Header.Get("Content-Type")].Schema; schema == nil {
			b.Fatalf("%s %s: openapi.json lacks status %d: %s", method, path, response.StatusCode, body)
		}
	}
	schema.Defs = doc.Components.Schemas
	resolved, err := schema.Resolve(nil)
	b.must(err)
	return resolved
}

// later sends a request, and returns how to await its answer of a given status.
func (s *served) later(route, body string) func(status int, texts ...string) string {
	var response *http.Response
	var data []byte
	var err error
	var sending sync.WaitGroup
	sending.Go(func() {
		answer, failure := s.send(route, body)
		if response, err = answer, failure; err == nil {
			defer answer.Body.Close()
			data, err = io.ReadAll(answer.Body)
		}
	})
	return func(status int, texts ...string) string {
		s.box.Helper()
		sending.Wait()
		if s.box.must(err); status != 0 && response.StatusCode != status {
			s.box.Fatalf("%s %.200s: want %d, got %d %s", route, body, status, response.StatusCode, data)
		}
		s.conforms(route, response, data)
		s.box.mentions(string(data), texts...)
		return string(data)
	}
}

func (s *served) expect(route, body string, status int, texts ...string) string {
	s.box.Helper()
	return s.later(route, body)(status, texts...)
}

func (s *served) result(body string) *result {
	s.box.Helper()
	r := &result{box: s.box}
	s.box.must(json.Unmarshal([]byte(body), r))
	return r
}

// shellRequest is the body for a script, with any further members.
func shellRequest(policy, script string, members ...string) string {
	return fmt.Sprintf(`{%s}`, strings.Join(append(members, fmt.Sprintf(`"policy": %q, "argv": ["sh", "-c", %q]`, policy, script)), ", "))
}

func (s *served) sh(policy, script string, members ...string) *result {
	s.box.Helper()
	return s.result(s.expect("POST /v1/runs", shellRequest(policy, script, members...), http.StatusOK))
}

func (s *served) awaitHealth(text string) {
	s.box.Helper()
	s.box.baitAwait(text, func() bool { return strings.Contains(s.expect("GET /v1/health", "", 0), text) })
}

type streamLine struct {
	Type, Data, Target, ID string
	RunID                  string `json:"run_id"`
	Result                 json.RawMessage
	DataBase64             []byte `json:"data_base64"`
}

// stream starts a script, and returns how to await the next line of a type.
func (s *served) stream(policy, script string, members ...string) (next func(kind string) streamLine, drop func() error) {
	b := s.box
	b.Helper()
	response, err := s.send("POST /v1/runs", shellRequest(policy, script, append(members, `"stream": true`)...))
	b.must(err)
	b.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func(kind string) (line streamLine) {
		b.Helper()
		for line.Type != kind {
			data, err := lines.ReadBytes('\n')
			b.must(err)
			s.conforms("POST /v1/runs", response, data)
			b.must(json.Unmarshal(data, &line))
		}
		return line
	}, response.Body.Close
}

// untilReleased is a script that runs until release is called.
const untilReleased = "echo $$; until [ -e released ]; do sleep 0.02; done"

func (s *served) release() { s.box.must(os.WriteFile(s.box.work+"/released", nil, 0o644)) }
