// Package server offers the launcher as HTTP and JSON on a Unix socket.
//
// The operator's Config and policy files are trusted. A client is trusted to
// pick among those policies and to decide approvals, and cannot widen one. All
// clients are equal: the socket does not tell one agent from another.
package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/events/export"
	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// clientPatience bounds the reading of a request and each write of an answer,
	// so that a stalled client cannot hold a place for ever.
	clientPatience = 30 * time.Second
	maxHeaderBytes = 16 << 10
)

// Config is what the operator decides.
type Config struct {
	Socket   string
	Policies string // a directory
	// Default, if not nil, lists the sources of the policy that clients call "default".
	Default []string
	// Private says that the one client chose the policy, and so may set any variable too.
	Private  bool
	Ceilings []string // absolute
	// Metrics, if valid, is where /metrics is served besides the socket.
	Metrics netip.AddrPort
	// Collector, if not nil, is sent every record.
	Collector   *export.Sender
	Roots       []string // where workdirs may lie; default: the current directory
	MaxRuns     int
	MaxQueue    int
	MaxSessions int
	Drain       time.Duration    // how long runs get to finish once we are told to stop
	Records     *recordfile.File // may be nil; receives the records of every run

	// As in launcher.Spec.
	Hosts        map[string][]netip.Addr
	CgroupParent string
	NoFallback   bool
}

// Server is bound to its socket.
type Server struct {
	config   Config
	listener *control.Listener
	policies *catalog
	pool     *pool
	sessions *sessions
	metrics  metrics
	// stopMetrics is nil unless Config.Metrics is valid.
	stopMetrics func()
	// recordFiles are the names of Config.Records, which no run may change.
	recordFiles []string
	// Warning is set if the server cannot take as many runs as Config asks for.
	Warning string
}

// Listen checks the configuration and takes the socket.
func Listen(config Config) (*Server, error) {
	switch {
	case config.Socket == "" || config.Policies == "" && config.Default == nil:
		return nil, errors.New("give --socket PATH, and --policies DIR or --policy FILE")
	case config.MaxRuns < 1 || config.MaxQueue < 0:
		return nil, errors.New("--max-runs must be at least 1, and --max-queue at least 0")
	case config.MaxSessions < 0:
		return nil, errors.New("--max-sessions cannot be negative")
	case config.Drain < 0:
		return nil, errors.New("--drain cannot be negative")
	}
	roots, err := resolveRoots(config.Roots)
	if err != nil {
		return nil, err
	}
	if _, err := new(policies.Policy).WithCeilings(config.Ceilings...); err != nil {
		return nil, err
	}
	if _, err := realDir(config.Policies); err != nil && config.Policies != "" {
		return nil, fmt.Errorf("--policies: %w", err)
	}
	// Links are kept in both: the operator may repoint them, and runs may not.
	dir, errDir := filepath.Abs(config.Policies)
	socket, errSocket := filepath.Abs(config.Socket)
	if err := errors.Join(errDir, errSocket); err != nil {
		return nil, err
	}
	if config.Policies == "" {
		dir = ""
	}
	config.Roots = roots
	config.Socket = socket
	warning := config.fitToDescriptors()
	s := &Server{Warning: warning, config: config, policies: &catalog{dir: dir, byDefault: config.Default, root: roots[0], ceilings: config.Ceilings}, pool: newPool(config.MaxRuns, config.MaxQueue)}
	s.sessions = newSessions(config.MaxSessions)
	if config.Records != nil {
		s.recordFiles = config.Records.Guarded()
	}
	s.listener, err = control.Listen(socket)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", socket, err)
	}
	if err := s.listenForScrapes(); err != nil {
		s.listener.Close()
		return nil, err
	}
	return s, nil
}

// Serve answers until the first signal, and then drains. A second signal ends
// the remaining runs at once. Sessions end after the last run that is awaited.
func (s *Server) Serve(signals <-chan os.Signal) error {
	web := &http.Server{Handler: s.handler(), ReadTimeout: clientPatience, IdleTimeout: -1, MaxHeaderBytes: maxHeaderBytes}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(s.listener) }()
	var err error
	select {
	case <-signals:
	case err = <-failed:
	}
	// The socket stays open meanwhile, as a run may need an approval to finish.
	idle := s.pool.drain()
	select {
	case <-idle:
	case <-signals:
	case <-time.After(s.config.Drain):
	}
	s.pool.cancelAll()
	<-idle
	s.sessions.stopAll()
	if s.stopMetrics != nil {
		s.stopMetrics()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		web.Close()
	}
	s.listener.Close() // in case it was never served
	return err
}

// handler answers a request, or returns the error that becomes the answer.
type handler func(http.ResponseWriter, *http.Request) error

// route is one operation of openapi.json.
type route struct {
	method, path string
	handle       handler
}

func (s *Server) routes() []route {
	return []route{
		{http.MethodPost, "/v1/runs", s.run},
		{http.MethodDelete, "/v1/runs/{id}", s.cancel},
		{http.MethodGet, "/v1/runs/{id}/changes", s.onPlainRun(showChanges)},
		{http.MethodGet, "/v1/runs/{id}/diff", s.onPlainRun(showDiff)},
		{http.MethodPost, "/v1/runs/{id}/undo", s.onPlainRun(undo)},
		{http.MethodPost, "/v1/sessions", s.openSession},
		{http.MethodGet, "/v1/sessions", s.listSessions},
		{http.MethodGet, "/v1/sessions/{id}", s.showSession},
		{http.MethodDelete, "/v1/sessions/{id}", s.stopSession},
		{http.MethodGet, "/v1/sessions/{id}/files", s.inSession(s.readFile)},
		{http.MethodPut, "/v1/sessions/{id}/files", s.inSession(s.writeFile)},
		{http.MethodPost, "/v1/sessions/{id}/plans", s.inSession(propose)},
		{http.MethodGet, "/v1/sessions/{id}/runs", s.inSession(listCommands)},
		{http.MethodGet, "/v1/sessions/{id}/runs/{run}", s.onCommand(showCommand)},
		{http.MethodDelete, "/v1/sessions/{id}/runs/{run}", s.onCommand(killCommand)},
		{http.MethodGet, "/v1/sessions/{id}/runs/{run}/output", s.onCommand(readOutput)},
		{http.MethodPost, "/v1/sessions/{id}/runs/{run}/input", s.onCommand(sendInput)},
		{http.MethodPost, "/v1/sessions/{id}/runs/{run}/resize", s.onCommand(resizeTerminal)},
		{http.MethodPost, "/v1/sessions/{id}/runs/{run}/signal", s.onCommand(sendSignal)},
		{http.MethodGet, "/v1/sessions/{id}/runs/{run}/changes", s.onSessionRun(showChanges)},
		{http.MethodGet, "/v1/sessions/{id}/runs/{run}/diff", s.onSessionRun(showDiff)},
		{http.MethodPost, "/v1/sessions/{id}/runs/{run}/undo", s.onSessionRun(undo)},
		{http.MethodPost, "/v1/calls", s.call},
		{http.MethodPost, "/v1/checks", s.check},
		{http.MethodGet, "/v1/approvals", listApprovals},
		{http.MethodPost, "/v1/approvals/{id}", decideApproval},
		{http.MethodGet, "/v1/health", s.health},
		{http.MethodGet, "/metrics", s.showMetrics},
		{http.MethodGet, "/v1/openapi.json", describe},
	}
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, route := range s.routes() {
		methods[route.path] = append(methods[route.path], route.method)
		mux.HandleFunc(route.method+" "+route.path, func(w http.ResponseWriter, r *http.Request) {
			if err := route.handle(w, r); err != nil {
				refuse(w, r, err)
			}
		})
	}
	// The mux's own refusals are not JSON.
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(w, r, wrongMethod.because("%s takes %s", path, strings.Join(allowed, " or ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, notFound.because("there is no such route; /v1/openapi.json lists them"))
	})
	return mux
}
