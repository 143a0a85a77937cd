package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// Stdio is the connection to the client.
type Stdio struct {
	In, Out *os.File
	// Log takes whatever is not a protocol message.
	Log func(string)
}

// client reads the client's messages, and sees that each request gets at most
// one answer.
type client struct {
	Stdio
	maxCalls int

	writing sync.Mutex
	out     *bufio.Writer

	mu      sync.Mutex
	open    map[string]*request
	calls   int
	closed  bool
	working sync.WaitGroup
}

// request is a message that has passed the checks. Only one with a method and
// an id is open, and has a context.
type request struct {
	jsonrpc.Message
	text json.RawMessage
	tool string // of a tools/call

	ctx    context.Context
	cancel context.CancelFunc
	batch  *batch
}

// batch gathers the answers to one line. Its client's mu guards it.
type batch struct {
	list    bool
	waiting int
	answers []outgoing
}

// newClient calls hangUp once nobody reads our output. The end of input does
// not say that: a script may close it and still wait for its answers.
func newClient(stdio Stdio, hangUp func()) *client {
	go func() {
		fds := []unix.PollFd{{Fd: int32(stdio.Out.Fd())}}
		for fds[0].Revents == 0 {
			if _, err := unix.Poll(fds, -1); err != nil && !errors.Is(err, unix.EINTR) {
				return
			}
		}
		hangUp()
	}()
	return &client{Stdio: stdio, maxCalls: maxCalls, out: bufio.NewWriterSize(stdio.Out, 64<<10), open: map[string]*request{}}
}

// listen hands on each message, in order, until the input or ctx ends. It then
// waits for the work that was started.
func (c *client) listen(ctx context.Context, handle func(*request)) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for from := bufio.NewReaderSize(c.In, 64<<10); ctx.Err() == nil; {
			switch line, err := readLine(from); {
			case errors.Is(err, errTooLarge):
				c.send(failure(findID(line), codeInvalidRequest, err.Error()))
			case err != nil:
				return
			case len(bytes.TrimSpace(line)) > 0:
				c.receive(ctx, line, handle)
			}
		}
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.working.Wait()
}

func (c *client) receive(ctx context.Context, line []byte, handle func(*request)) {
	// Compact, since some servers would end a line at a carriage return between
	// two tokens, and find a message there that we never judged.
	var compact bytes.Buffer
	if json.Compact(&compact, line) != nil {
		c.send(failure(nil, codeParse, "the message is not valid JSON"))
		return
	}
	items := []json.RawMessage{compact.Bytes()}
	b := &batch{list: items[0][0] == '[', waiting: 1}
	if b.list {
		items = nil
		if json.Unmarshal(compact.Bytes(), &items) != nil || len(items) == 0 || len(items) > maxBatch {
			c.send(failure(nil, codeInvalidRequest, fmt.Sprintf("a batch holds from 1 to %d messages", maxBatch)))
			return
		}
	}
	for _, item := range items {
		r := &request{text: item, batch: b}
		code, err := r.parse()
		if err == nil && r.Method != "" && r.ID != nil {
			code = codeInvalidRequest
			err = c.admit(ctx, r)
		}
		switch {
		case err != nil:
			c.mu.Lock()
			b.answers = append(b.answers, whole(failure(findID(item), code, "the message was refused: "+err.Error())))
			c.mu.Unlock()
		case r.Method == jsonrpc.ToolsCall && r.ID == nil:
			// A lenient server would run it, and nobody could be told of a denial.
			c.Log(fmt.Sprintf("dropped a call of %.200q that has no id", r.tool))
		case r.Method == methodCancelled:
			params, _ := strictjson.ParseObject(r.Params)
			c.answer(c.find(params["requestId"]), nil)
			handle(r)
		default:
			handle(r)
		}
	}
	c.settle(b, nil)
}

func (r *request) parse() (code int, err error) {
	if r.text[0] != '{' {
		return codeInvalidRequest, errors.New("an object is expected")
	}
	messages, err := jsonrpc.Parse(r.text)
	if err != nil {
		return codeInvalidRequest, err
	}
	r.Message = messages[0]
	if strings.EqualFold(strings.TrimSpace(r.Method), jsonrpc.ToolsCall) {
		r.tool, err = r.Subject()
		if r.Method != jsonrpc.ToolsCall {
			return codeNoMethod, err
		}
	}
	return codeInvalidParams, err
}

func (c *client) admit(ctx context.Context, r *request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := keyOf(r.ID)
	switch {
	case key == "":
		return errors.New("an id is a string or a number")
	case c.open[key] != nil:
		return errors.New("its id is in use")
	case len(c.open) >= maxOpen:
		return fmt.Errorf("%d requests are open already", maxOpen)
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	c.open[key] = r
	r.batch.waiting++
	return nil
}

// call does a tool call's work in the background, so that a slow tool or
// approver holds up nothing else. The work returns nil if the answer comes later.
func (c *client) call(r *request, work func() *outcome) {
	c.mu.Lock()
	room := c.calls < c.maxCalls && !c.closed
	if room {
		c.calls++
		c.working.Go(func() {
			o := work()
			c.mu.Lock()
			c.calls--
			c.mu.Unlock()
			if o != nil {
				c.answerWith(r, o.answer(r.ID))
			}
		})
	}
	c.mu.Unlock()
	if !room {
		c.answerWith(r, refuse("%s was not called: %d calls are under way. Try again when one has ended.", r.tool, c.maxCalls).answer(r.ID))
	}
}

// find returns the open request with this id, or nil.
func (c *client) find(id json.RawMessage) *request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[keyOf(id)]
}

// answer ends a request, if it is still open. A cancelled one gets no message.
func (c *client) answer(r *request, message json.RawMessage) { c.answerWith(r, whole(message)) }

func (c *client) answerWith(r *request, message outgoing) {
	if r == nil {
		return
	}
	c.mu.Lock()
	key := keyOf(r.ID)
	open := c.open[key] == r
	if open {
		delete(c.open, key)
	}
	c.mu.Unlock()
	if open {
		r.cancel()
		c.settle(r.batch, message)
	}
}

func (c *client) settle(b *batch, message outgoing) {
	c.mu.Lock()
	if message != nil {
		b.answers = append(b.answers, message)
	}
	b.waiting--
	complete := b.waiting == 0 && b.answers != nil
	c.mu.Unlock()
	switch {
	case complete && b.list:
		c.write(listOf(b.answers))
	case complete:
		c.write(b.answers[0])
	}
}

// abandon fails every request that is still open.
func (c *client) abandon(reason string) {
	c.mu.Lock()
	var open []*request
	for _, r := range c.open {
		open = append(open, r)
	}
	c.mu.Unlock()
	for _, r := range open {
		c.answer(r, failure(r.ID, codeInternal, reason))
	}
}

func (c *client) send(message json.RawMessage) { c.write(whole(message)) }

func (c *client) write(message outgoing) {
	c.writing.Lock()
	defer c.writing.Unlock()
	message(c.out)
	_ = c.out.WriteByte('\n')
	_ = c.out.Flush() // newClient notices a client that has gone
}
