package server

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	maxIDBytes   = 128
	maxTaskBytes = 64 << 10
	maxPathBytes = 4096
	// maxArgvBytes covers argv and env, and keeps run_start a readable record.
	maxArgvBytes = 1 << 20
)

// target is the part of a request that says whose policy applies, and where.
type target struct {
	Policy  string `json:"policy"`
	Workdir string `json:"workdir"`
	Task    string `json:"task"`
}

// options are what runs and calls have in common.
type options struct {
	target
	Agent       string `json:"agent"`
	RunID       string `json:"run_id"`
	Stdin       string `json:"stdin"`
	StdinBase64 string `json:"stdin_base64"`
	Timeout     string `json:"timeout"`
	Stream      bool   `json:"stream"`
}

// sessionRequest starts a session.
type sessionRequest struct {
	target
	Agent string `json:"agent"`
}

// order is a request that starts a sandbox.
type order interface {
	common() options
	// fill adds what to run to a Spec that has its policy.
	fill(*launcher.Spec) error
}

func (o options) common() options { return o }

// input returns the tool's stdin, or nil if it gets none.
func (o options) input() (io.Reader, error) {
	data, err := textOrBase64("stdin", o.Stdin, o.StdinBase64)
	if err != nil || len(data) == 0 {
		return nil, err
	}
	return bytes.NewReader(data), nil
}

// textOrBase64 returns the bytes of a field that can be given either way.
func textOrBase64(field, text, encoded string) ([]byte, error) {
	switch {
	case text != "" && encoded != "":
		return nil, badRequest.because("give %s or %[1]s_base64, not both", field)
	case text != "":
		return []byte(text), nil
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, badRequest.because("%s_base64 must be standard base64 with padding: %v", field, err)
	}
	return data, nil
}

type runRequest struct {
	options
	Argv    []string          `json:"argv"`
	Command string            `json:"command"`
	Env     map[string]string `json:"env"`
	Cwd     string            `json:"cwd"`

	Session    string         `json:"session"`
	Background bool           `json:"background"`
	KeepInput  bool           `json:"keep_input"`
	Terminal   terminalOption `json:"tty"`
}

// callRequest has no env: a variable could make a named tool do anything.
type callRequest struct {
	options
	Tool string          `json:"tool"`
	Args json.RawMessage `json:"args"`
}

func (r runRequest) fill(spec *launcher.Spec) error {
	if err := r.checkCombination(); err != nil {
		return err
	}
	if err := checkPath("cwd", r.Cwd); err != nil {
		return err
	}
	spec.Dir = r.Cwd
	spec.Argv = r.Argv
	if r.Command != "" {
		spec.Argv = []string{"/bin/sh", "-c", r.Command}
	}
	for name, value := range r.Env {
		if name == "" || strings.Contains(name, "=") {
			return forbidden.because("env cannot set %.80q, which is no variable's name", name)
		}
		// Always with a value: a bare name would pass the server's own.
		spec.Env = append(spec.Env, name+"="+value)
	}
	size := 0
	for _, word := range slices.Concat(spec.Argv, spec.Env) {
		size += len(word) + 1
		if strings.Contains(word, "\x00") {
			return badRequest.because("command, argv and env cannot hold a NUL")
		}
	}
	switch {
	case len(spec.Argv) == 0:
		return badRequest.because("argv needs a command; or give command, as one string for the shell")
	case size > maxArgvBytes:
		return tooLarge.because("argv and env can have at most %d MiB", maxArgvBytes>>20)
	}
	return nil
}

func (r runRequest) checkCombination() error {
	switch {
	case r.Command != "" && r.Argv != nil:
		return badRequest.because("give argv or command, not both")
	case r.Session == "" && (r.Background || r.KeepInput || r.Terminal.size != nil):
		return badRequest.because("background, keep_input and tty need a session; POST /v1/sessions starts one")
	case r.Background && r.Stream:
		return badRequest.because("a background command cannot be streamed; read its output from the session")
	}
	return nil
}

func checkPath(field, path string) error {
	switch {
	case len(path) > maxPathBytes:
		return tooLarge.because("%s can have at most %d bytes", field, maxPathBytes)
	case strings.Contains(path, "\x00"):
		return badRequest.because("%s cannot hold a NUL", field)
	}
	return nil
}

// checkEnv keeps to the variables that the policy leaves to its caller. With
// LD_PRELOAD, say, a client could run any code as a program that the policy trusts.
func checkEnv(spec *launcher.Spec) error {
	env := spec.Policy.Environment
	for _, pair := range spec.Env {
		name, _, _ := strings.Cut(pair, "=")
		if _, fixed := env.Set[name]; fixed || !glob.MatchesName(env.Pass, name) {
			return forbidden.because("env can set only what the policy lists in environment.pass and does not set itself, not %.80q", name)
		}
	}
	return nil
}

func (r callRequest) fill(spec *launcher.Spec) error {
	if r.Tool == "" {
		return badRequest.because("tool needs a name")
	}
	spec.Call = &launcher.Call{Tool: r.Tool}
	if string(r.Args) != "null" {
		spec.Call.Args = r.Args
	}
	return nil
}

// validID admits the ids that can stand in a URL as they are.
func validID(id string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._:-"
	return len(id) <= maxIDBytes && strings.Trim(id, allowed) == "" && strings.Trim(id, ".") != ""
}

func (t target) checkSizes() error {
	if len(t.Task) > maxTaskBytes || len(t.Workdir) > maxPathBytes {
		return tooLarge.because("task can have at most %d bytes, and workdir %d", maxTaskBytes, maxPathBytes)
	}
	return nil
}

// locate gives a Spec its policy and workdir. Runs, sessions and checks share it.
func (s *Server) locate(t target) (spec launcher.Spec, err error) {
	if err := t.checkSizes(); err != nil {
		return spec, err
	}
	spec = launcher.Spec{Task: t.Task, Agent: t.Policy, FixedWorkdir: true, Hosts: s.config.Hosts, CgroupParent: s.config.CgroupParent, NoFallback: s.config.NoFallback}
	spec.Policy, err = s.policies.get(t.Policy)
	if err != nil {
		return spec, err
	}
	spec.Rates = s.policies.meter(spec.Policy)
	// A run that replaced the socket would be the server for the next client.
	spec.Policy.Files = append(append(spec.Policy.Files, s.config.Socket), s.recordFiles...)
	spec.Workdir, err = s.workdir(t.Workdir)
	return spec, err
}

// specOf describes what a request asks for. joined is its session, or nil.
func (s *Server) specOf(request order, joined *session) (spec launcher.Spec, err error) {
	o := request.common()
	if joined == nil {
		spec, err = s.locate(o.target)
	} else {
		spec, err = s.locateIn(joined, o.target)
	}
	if err != nil {
		return spec, err
	}
	spec.Agent = cmp.Or(o.Agent, spec.Agent)
	spec.Stdin, err = o.input()
	if err != nil {
		return spec, err
	}
	if o.Timeout != "" {
		timeout, err := policies.ParseDuration(o.Timeout)
		// To the launcher, zero means no limit.
		if err != nil || timeout <= 0 {
			return spec, badRequest.because("timeout must be a duration such as 30s, not %.80q", o.Timeout)
		}
		if limit := &spec.Policy.Limits.Timeout; *limit == 0 || timeout < *limit {
			*limit = timeout
		}
	}
	if err = request.fill(&spec); err == nil && !s.config.Private {
		err = checkEnv(&spec)
	}
	return spec, err
}
