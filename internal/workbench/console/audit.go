package console

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"time"
)

// shownAuditBytes is how much of the log's end is read back. The file keeps it all.
const shownAuditBytes = 4 << 20

// change is the record of something that was done through the console.
type change struct {
	V      int       `json:"v"`
	Type   string    `json:"type"`
	Time   time.Time `json:"time"`
	By     string    `json:"by"`
	UID    int       `json:"uid"`
	Action string    `json:"action"`
	Target string    `json:"target"`
	// Detail has no file's text, since a policy can set a secret as a variable.
	Detail string `json:"detail,omitempty"`
}

// auditLog is in the state directory, where no tool can reach it.
type auditLog struct{ path string }

// changer is a handler that changes something, and says what in record.
type changer func(r *http.Request, record *change) (any, error)

// recorded lets a change happen only if it can say who made it, and has somewhere to say so.
func (a auditLog) recorded(act changer) handler {
	return func(r *http.Request) (any, error) {
		if isReadOnly(r) {
			return nil, refusal{status: http.StatusForbidden, Message: "this link is read-only"}
		}
		who, err := peerOf(r)
		if err != nil {
			return nil, err
		}
		log, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, fmt.Errorf("nothing was changed, as it could not be recorded: %w", err)
		}
		defer log.Close()

		record := change{V: 1, Type: "console_change", By: who.name, UID: who.uid}
		result, err := act(r, &record)
		// One that failed halfway has set its action, and is recorded too.
		if record.Action == "" {
			return result, err
		}
		record.Time = time.Now().UTC()
		if unwritten := errors.Join(json.NewEncoder(log).Encode(record), log.Sync()); unwritten != nil {
			return nil, fmt.Errorf("the change was made, but could not be recorded: %w", unwritten)
		}
		return result, err
	}
}

func (c *change) did(action, target, detail string) {
	c.Action = action
	c.Target = target
	c.Detail = detail
}

// latest returns the newest first.
func (a auditLog) latest() ([]change, error) {
	changes := []change{}
	log, err := os.Open(a.path)
	if errors.Is(err, fs.ErrNotExist) {
		return changes, nil
	}
	if err != nil {
		return nil, err
	}
	defer log.Close()
	_, _ = log.Seek(-shownAuditBytes, io.SeekEnd) // a shorter one is read from its start
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, shownAuditBytes)
	for lines.Scan() {
		var c change
		if json.Unmarshal(lines.Bytes(), &c) == nil {
			changes = append(changes, c)
		}
	}
	slices.Reverse(changes)
	return changes, lines.Err()
}

func (c *Console) listChanges(*http.Request) (any, error) {
	const most = 200
	changes, err := c.audit.latest()
	return map[string][]change{"changes": changes[:min(len(changes), most)]}, err
}
