package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

func measureServe(b *bench) error {
	work, socket := b.dir("served/work"), filepath.Join(b.root, "serve.sock")
	b.file("served-policies/bench.yaml", "version: 1\npresets: [strict]\n")
	cmd := b.job(b.root, b.sandboxd, "serve", "--socket", socket, "--policies", b.dir("served-policies"), "--root", b.dir("served")).command()
	var log bytes.Buffer
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // an early exit shows as a failed request
		close(exited)
	}()
	err := awaitSocket(socket, exited)
	if err == nil {
		err = b.compareServed(socket, work)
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

func (b *bench) compareServed(socket, work string) error {
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	defer client.CloseIdleConnections()
	request, err := json.Marshal(struct {
		Policy  string   `json:"policy"`
		Argv    []string `json:"argv"`
		Workdir string   `json:"workdir"`
	}{"bench", []string{"true"}, work})
	if err != nil {
		return err
	}
	served := timed(func() error { return postRun(client, request) })
	bwrap := b.bubblewrap(work)

	// What the server prepares or clears up between calls must not fall on
	// bubblewrap's turn.
	rested := func(c contender) contender {
		return func() (float64, error) {
			time.Sleep(25 * time.Millisecond)
			return c()
		}
	}
	err = b.againstPeer("bubblewrap", bwrap, rested(bwrap.seconds), 80, trial{"`true` through `serve`, calls 25 ms apart", rested(served)})
	if err != nil {
		return err
	}
	// Without a pause, that work is part of the next call's time.
	burst := func(c contender) contender {
		return rested(func() (float64, error) { return medianOf(20, c) })
	}
	return b.againstPeer("bubblewrap", bwrap, burst(bwrap.seconds), 7, trial{"The same, 20 calls back to back", burst(served)})
}

func postRun(client *http.Client, request []byte) error {
	response, err := client.Post("http://localhost/v1/runs", "application/json", bytes.NewReader(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	result, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %.2000s", response.Status, result)
	}
	_, err = checkResult(result, 0)
	return err
}
