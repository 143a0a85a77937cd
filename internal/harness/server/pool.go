package server

import (
	"context"
	"errors"
	"sync"

	"github.com/sandboxd/sandboxd/launcher"
)

// pool bounds the runs, and knows them by id from the time that they queue.
type pool struct {
	slots    chan struct{} // one item for each run in progress
	maxQueue int
	closed   chan struct{} // once draining
	idle     chan struct{} // once drained

	mu       sync.Mutex
	admitted int
	named    map[string]context.CancelCauseFunc
	// background are the commands of sessions that have outlived their requests. They hold no slot.
	background map[string]*launcher.Process
}

func newPool(maxRuns, maxQueue int) *pool {
	return &pool{slots: make(chan struct{}, maxRuns), maxQueue: maxQueue,
		closed: make(chan struct{}), idle: make(chan struct{}), named: map[string]context.CancelCauseFunc{},
		background: map[string]*launcher.Process{}}
}

func (p *pool) draining() bool { return isClosed(p.closed) }

func (p *pool) full() bool { return p.admitted-p.maxQueue >= cap(p.slots) }

func shuttingDown() error { return draining.because("the server is shutting down") }

// admit takes a place, running or queued, until leave.
func (p *pool) admit() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.draining():
		return shuttingDown()
	case p.full():
		return busy.because("the server is full, with %d running and %d queued; try again later", cap(p.slots), p.maxQueue)
	}
	p.admitted++
	return nil
}

func (p *pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.admitted--
	if p.admitted == 0 && p.draining() {
		close(p.idle)
	}
}

// name makes a run cancellable until forget.
func (p *pool) name(id string, cancel context.CancelCauseFunc) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.named[id] != nil || p.runsInBackground(id) {
		return conflict.because("a run with the id %q is in progress", id)
	}
	p.named[id] = cancel
	return nil
}

func (p *pool) forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.named, id)
}

// nameBackground makes a command cancellable until forgetBackground.
func (p *pool) nameBackground(process *launcher.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.background[process.RunID()] = process
}

func (p *pool) forgetBackground(process *launcher.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A new command may have the id by now.
	if p.background[process.RunID()] == process {
		delete(p.background, process.RunID())
	}
}

// runsInBackground needs the lock.
func (p *pool) runsInBackground(id string) bool {
	process := p.background[id]
	return process != nil && !isClosed(process.Done())
}

// acquire waits for a turn, in order of arrival, and holds it until release.
func (p *pool) acquire(ctx context.Context) error {
	select {
	case p.slots <- struct{}{}:
		// A run that started now could have missed cancelAll.
		if !p.draining() {
			return nil
		}
		p.release()
	case <-p.closed:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return shuttingDown()
}

func (p *pool) release() { <-p.slots }

func (p *pool) cancel(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runsInBackground(id) {
		go p.background[id].Kill()
		return true
	}
	cancel := p.named[id]
	if cancel != nil {
		cancel(errors.New("the run was cancelled"))
	}
	return cancel != nil
}

func (p *pool) cancelAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cancel := range p.named {
		cancel(shuttingDown())
	}
}

// drain refuses new and queued runs. The result is closed once the rest have ended.
func (p *pool) drain() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.closed)
	if p.admitted == 0 {
		close(p.idle)
	}
	return p.idle
}

const healthy = "ok"

type poolState struct {
	Status      string `json:"status"`
	Running     int    `json:"running"`
	Queued      int    `json:"queued"`
	MaxRuns     int    `json:"max_runs"`
	MaxQueue    int    `json:"max_queue"`
	Sessions    int    `json:"sessions"`
	MaxSessions int    `json:"max_sessions"`
}

func (p *pool) state() poolState {
	p.mu.Lock()
	defer p.mu.Unlock()
	running := len(p.slots)
	state := poolState{Status: healthy, Running: running, Queued: max(len(p.named)-running, 0), MaxRuns: cap(p.slots), MaxQueue: p.maxQueue}
	switch {
	case p.draining():
		state.Status = string(draining)
	case p.full():
		state.Status = string(busy)
	}
	return state
}
