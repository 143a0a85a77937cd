package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// server is a `sandboxd serve` with one policy, "bench".
type server struct {
	*bench
	pid    int
	work   string
	client *http.Client
}

// withServer starts a server for as long as use takes.
func (b *bench) withServer(use func(*server) error) error {
	s := &server{bench: b, work: b.dir("served/work")}
	socket := filepath.Join(b.root, "serve.sock")
	b.file("served-policies/bench.yaml", "version: 1\npresets: [strict]\n")
	cmd := b.job(b.root, b.sandboxd, "serve", "--socket", socket, "--policies", b.dir("served-policies"), "--root", s.work).command()
	var log bytes.Buffer
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.pid = cmd.Process.Pid
	s.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	defer s.client.CloseIdleConnections()
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // an early exit shows as a failed request
		close(exited)
	}()
	err := awaitSocket(socket, exited)
	if err == nil {
		err = use(s)
	}
	_ = cmd.Process.Signal(syscall.SIGTERM) // it may be gone already
	defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	<-exited
	if err != nil {
		return fmt.Errorf("%w; sandboxd serve said: %.500s", err, log.String())
	}
	return nil
}

func awaitSocket(socket string, exited <-chan struct{}) error {
	for deadline := time.After(10 * time.Second); ; {
		if conn, err := net.Dial("unix", socket); err == nil {
			return conn.Close()
		}
		select {
		case <-exited:
			return errors.New("the server exited before it listened")
		case <-deadline:
			return os.ErrDeadlineExceeded
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func measureServe(b *bench) error {
	return b.withServer(func(s *server) error {
		return s.againstBubblewrap(trial{"`true` through `serve`", timed(s.run(`"policy": "bench", "argv": ["true"]`))})
	})
}

// againstBubblewrap times calls with a pause between them, and without.
func (s *server) againstBubblewrap(trials ...trial) error {
	// What the server prepares or clears up between calls must not fall on
	// bubblewrap's turn.
	rested := func(c contender) contender {
		return func() (float64, error) {
			time.Sleep(25 * time.Millisecond)
			return c()
		}
	}
	// Without a pause, that work is part of the next call's time.
	burst := func(c contender) contender {
		return rested(func() (float64, error) { return medianOf(20, c) })
	}
	var apart, together []trial
	for _, t := range trials {
		apart = append(apart, trial{t.measure + ", calls 25 ms apart", rested(t.ours)})
		together = append(together, trial{t.measure + ", 20 calls back to back", burst(t.ours)})
	}
	bwrap := s.bubblewrap(s.work)
	if err := s.againstPeer("bubblewrap", bwrap, rested(bwrap.seconds), 80, apart...); err != nil {
		return err
	}
	return s.againstPeer("bubblewrap", bwrap, burst(bwrap.seconds), 7, together...)
}

// run returns how to make a run whose request has the given members.
func (s *server) run(members string) func() error {
	return func() error {
		result, err := s.send(http.MethodPost, "/v1/runs", "{"+members+"}")
		if err != nil {
			return err
		}
		_, err = checkResult(result, 0)
		return err
	}
}

func (s *server) send(method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.ctx, method, "http://localhost"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.2000s", response.Status, answer)
	}
	return answer, err
}
