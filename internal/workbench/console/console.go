// Package console serves the page on which an operator reviews runs, answers approvals
// and edits policies, and the JSON routes behind it.
//
// It can widen policies, so it is a target: see guard.go for who gets in. What it shows
// comes from hostile tools, and is only ever sent as JSON, to a page that treats it as text.
package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/workbench/console/runindex"
)

const (
	patience       = time.Minute
	maxHeaderBytes = 64 << 10
	// maxAtOnce bounds the requests that are being answered. More wait their turn.
	maxAtOnce = 16
)

// Config is what the operator decides.
type Config struct {
	Listen   string   // a loopback address and port; port 0 takes a free one
	Policies string   // a directory, or ""
	Records  []string // files to show beside the user's own history
	Workdir  string   // whose guardrails are shown first; default: the current directory
}

// Console is bound to its port.
type Console struct {
	config   Config
	state    string
	home     string
	listener net.Listener
	mark     io.Closer

	secret, readOnlySecret string

	index   *runindex.Index
	loaded  atomic.Bool // the index has been through everything once
	audit   auditLog
	lastRun cachedRun
	turns   chan struct{}
}

// Listen checks the configuration and takes the port.
func Listen(config Config) (*Console, error) {
	address, err := loopbackAddress(config.Listen)
	if err != nil {
		return nil, err
	}
	if err := config.settlePaths(); err != nil {
		return nil, err
	}
	state, err := scratch.State()
	if err != nil {
		return nil, err
	}
	c := &Console{
		config: config, state: state, secret: newSecret(), readOnlySecret: newSecret(),
		index: runindex.New(state, config.Records), audit: auditLog{path: filepath.Join(state, "console.jsonl")}, turns: make(chan struct{}, maxAtOnce),
	}
	c.home, _ = os.UserHomeDir() // without one, "~/" grants nothing
	c.listener, c.mark, err = control.ListenPort(address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	return c, nil
}

func newSecret() string { return strings.ToLower(rand.Text()) }

func loopbackAddress(text string) (netip.AddrPort, error) {
	spelled := strings.Replace(strings.ToLower(text), "localhost:", "127.0.0.1:", 1)
	address, err := netip.ParseAddrPort(spelled)
	if err != nil || !address.Addr().IsLoopback() || address.Addr().Is4In6() {
		return address, fmt.Errorf("--listen takes a loopback address and a port, such as 127.0.0.1:7411, and not %.80q; from another machine, forward the port with ssh -L", text)
	}
	return address, nil
}

func (c *Config) settlePaths() error {
	workdir, err := filepath.Abs(c.Workdir)
	if err != nil {
		return err
	}
	c.Workdir = fsrules.Resolve(workdir)
	if c.Policies != "" {
		c.Policies, err = filepath.Abs(c.Policies)
		if err != nil {
			return err
		}
	}
	for _, dir := range []string{c.Workdir, c.policiesDir()} {
		if _, err := os.Stat(dir + "/."); err != nil {
			return fmt.Errorf("%s: %w", dir, errors.Unwrap(err))
		}
	}
	for _, file := range c.Records {
		info, err := os.Stat(file)
		if err != nil {
			return fmt.Errorf("--records: %w", err)
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("--records: %s is not a regular file", file)
		}
	}
	return nil
}

// policiesDir is where a new policy goes.
func (c *Config) policiesDir() string {
	if c.Policies != "" {
		return c.Policies
	}
	return c.Workdir
}

// URL returns the link that can change things.
func (c *Console) URL() string { return c.link(c.secret) }

// ReadOnlyURL returns the link that cannot.
func (c *Console) ReadOnlyURL() string { return c.link(c.readOnlySecret) }

func (c *Console) link(secret string) string {
	return "http://" + c.listener.Addr().String() + "/" + secret + "/"
}

// Serve answers until ctx ends.
func (c *Console) Serve(ctx context.Context) error {
	defer c.mark.Close()
	go func() {
		c.index.Refresh()
		c.loaded.Store(true)
	}()
	web := &http.Server{Handler: c.guard(c.routes()), ReadTimeout: patience, WriteTimeout: 5 * patience, IdleTimeout: patience, MaxHeaderBytes: maxHeaderBytes}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(c.listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// A save or an undo that is under way gets to finish.
	finishing, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if web.Shutdown(finishing) != nil {
		return web.Close()
	}
	return nil
}

// runs returns the index, with all that has been written so far. While a large one is
// first being read, it waits only a moment, and returns what there is.
func (c *Console) runs() *runindex.Index {
	const moment, step = 500 * time.Millisecond, 5 * time.Millisecond
	for waited := time.Duration(0); !c.loaded.Load(); waited += step {
		if waited >= moment {
			return c.index
		}
		time.Sleep(step)
	}
	c.index.Refresh()
	return c.index
}
