package secrets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/policies"
)

const (
	// retryAfter keeps a tool's requests from running a failing command without pause.
	retryAfter = 5 * time.Second
	// maxEarlier is how many replaced values of a credential are still masked.
	maxEarlier = 32
)

// Keeper holds a sandbox's credentials, and refreshes those that come from a
// command. It is safe for concurrent use. A nil Keeper has no credentials.
type Keeper struct {
	renewals map[string]*renewal // by credential; fixed once the Keeper is made
	now      func() time.Time
	closed   context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex
	known Store // replaced and never changed, so that it can be handed out
}

// renewal is one command, and the credentials that it prints. They are
// refreshed together, as the parts of one key must be.
type renewal struct {
	run         func(context.Context) ([]byte, error)
	credentials []policies.Credential

	// The Keeper's lock guards these.
	due, expires time.Time
	failure      error         // of the last run
	done         chan struct{} // set while it runs
}

// NewKeeper reads the credentials that are in variables and files. It runs no
// command: a run that never uses such a credential should not wait for it.
func NewKeeper(credentials []policies.Credential, host Host) (*Keeper, error) {
	known, err := Load(credentials, host.Workdir, host.Home)
	if err != nil {
		return nil, err
	}
	k := &Keeper{known: known, renewals: map[string]*renewal{}, now: wallClock}
	k.closed, k.stop = context.WithCancel(context.Background())
	byCommand := map[string]*renewal{}
	for _, c := range credentials {
		if c.FromCommand == nil {
			continue
		}
		key := strings.Join(c.FromCommand, "\x00")
		if byCommand[key] == nil {
			byCommand[key] = &renewal{run: func(ctx context.Context) ([]byte, error) { return host.run(ctx, c.FromCommand) }}
		}
		byCommand[key].credentials = append(byCommand[key].credentials, c)
		k.renewals[c.Name] = byCommand[key]
	}
	return k, nil
}

// wallClock leaves out the monotonic reading, which stands still while a laptop sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

// Close ends any command that is running.
func (k *Keeper) Close() {
	if k == nil {
		return
	}
	k.mu.Lock()
	k.stop()
	k.mu.Unlock()
	k.running.Wait()
}

// Known returns every value that must be masked, expired and replaced ones too.
func (k *Keeper) Known() Store {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.known
}

// Has reports whether the sandbox has a credential of that name.
func (k *Keeper) Has(name string) bool {
	return k != nil && (k.renewals[name] != nil || k.Known()[name] != "")
}

// Fresh refreshes those of the named credentials that are due, and returns the
// values that may be sent. It calls warn if a refresh that it began fails.
func (k *Keeper) Fresh(ctx context.Context, names []string, warn func(string)) Store {
	if k == nil || len(k.renewals) == 0 {
		return k.Known()
	}
	var awaited []*renewal
	for _, name := range names {
		if r := k.renewals[name]; r != nil && !slices.Contains(awaited, r) {
			awaited = append(awaited, r)
			k.await(ctx, r, warn)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	valid := maps.Clone(k.known)
	for name, r := range k.renewals {
		if !k.now().Before(r.expires) {
			delete(valid, name)
		}
	}
	return valid
}

// Failure says why a credential has no value that may be sent, or returns nil.
func (k *Keeper) Failure(name string) error {
	if k == nil || k.renewals[name] == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.renewals[name]
	if k.now().Before(r.expires) {
		return nil
	}
	return fmt.Errorf("its command at %s %w", r.credentials[0].Source, cmp.Or(r.failure, errNoAnswer))
}

// await starts a refresh if one is due, and waits for any that is under way.
// The refresh is not the request's own, so a tool cannot cut it short.
func (k *Keeper) await(ctx context.Context, r *renewal, warn func(string)) {
	k.mu.Lock()
	if r.done == nil && !k.now().Before(r.due) && k.closed.Err() == nil {
		r.done = make(chan struct{})
		k.running.Go(func() { k.refresh(r, warn) })
	}
	done := r.done
	k.mu.Unlock()
	if done == nil {
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (k *Keeper) refresh(r *renewal, warn func(string)) {
	output, err := r.run(k.closed)
	now := k.now()
	var values Store
	var lifetime time.Duration
	if err == nil {
		values, lifetime, err = parseOutput(output, r.credentials, now)
	}
	if err != nil && k.closed.Err() == nil {
		c := r.credentials[0]
		warn(fmt.Sprintf("%s: credential %s was not refreshed: its command %v", c.Source, c.Name, err))
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	r.failure = err
	r.due = now.Add(retryAfter)
	if err == nil {
		k.known = k.known.replacing(values)
		r.due = now.Add(lifetime - lifetime/4)
		r.expires = now.Add(lifetime)
	}
	close(r.done)
	r.done = nil
}

// earlierKey is where a Store keeps a replaced value. No placeholder can name
// it, because of the space. Age 0 is the value in use.
func earlierKey(name string, age int) string {
	if age == 0 {
		return name
	}
	return fmt.Sprint(name, " ", age)
}

// replacing returns a copy with new values, which keeps the old ones for masking.
func (s Store) replacing(values Store) Store {
	next := maps.Clone(s)
	for name, value := range values {
		if s[name] == value {
			continue
		}
		for age := 0; age < maxEarlier && s[earlierKey(name, age)] != ""; age++ {
			next[earlierKey(name, age+1)] = s[earlierKey(name, age)]
		}
		next[name] = value
	}
	return next
}

// earlier returns the replaced values of a credential.
func (s Store) earlier(name string) (values []string) {
	for age := 1; s[earlierKey(name, age)] != ""; age++ {
		values = append(values, s[earlierKey(name, age)])
	}
	return values
}

// Hide is Store.Hide, for all the values known so far.
func (k *Keeper) Hide(text string) string { return k.Known().Hide(text) }

// Redact is Store.Redact, likewise.
func (k *Keeper) Redact(text string) string { return k.Known().Redact(text) }

// RedactAll is Store.RedactAll, likewise.
func (k *Keeper) RedactAll(texts []string) []string { return k.Known().RedactAll(texts) }

// RedactArgv is Store.RedactArgv, likewise.
func (k *Keeper) RedactArgv(argv []string) []string { return k.Known().RedactArgv(argv) }

// RedactJSON is Store.RedactJSON, likewise.
func (k *Keeper) RedactJSON(data json.RawMessage) json.RawMessage { return k.Known().RedactJSON(data) }
