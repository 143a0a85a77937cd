package hook

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/records"
)

const (
	stateVariable = "SANDBOXD_STATE_PARENT"
	// maxAge is how long the records wait for an after event. None comes if the
	// user declines the call or the harness dies.
	maxAge = 24 * time.Hour
	// maxContextBytes is below the size at which harnesses move context to a file.
	maxContextBytes = 8 << 10
)

// calls is the directory of the calls' records. It is in the state directory,
// where no tool can read, forge or remove them.
type calls string

func openCalls() (calls, error) {
	state, err := scratch.State()
	if err != nil {
		return "", err
	}
	return calls(state + "/hooks"), os.MkdirAll(state+"/hooks", 0o700)
}

// stem starts the name of a call's file. Gemini CLI gives calls no id.
func (e event) stem() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", e.Session, cmp.Or(e.CallID, e.command())))
	return fmt.Sprintf("call-%x-", sum[:16])
}

// begin makes an empty file for a call's records.
func (c calls) begin(e event) (string, error) {
	entries, _ := os.ReadDir(string(c)) // the write reports a directory that is unusable
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			_ = os.Remove(filepath.Join(string(c), entry.Name()))
		}
	}
	file := filepath.Join(string(c), e.stem()+rand.Text()+".jsonl")
	return file, os.WriteFile(file, nil, 0o600)
}

// find returns "" if the call has no file.
func (c calls) find(e event) string {
	entries, _ := os.ReadDir(string(c))
	stem := e.stem()
	found := ""
	for _, entry := range entries {
		// An empty namesake is of a call that was declined, or has yet to run.
		if strings.HasPrefix(entry.Name(), stem) {
			if info, err := entry.Info(); err == nil && (found == "" || info.Size() > 0) {
				found = entry.Name()
			}
		}
	}
	if found == "" && e.CallID == "" {
		// We were sent the rewritten command, where our name precedes the model's text.
		found = regexp.MustCompile(`call-[0-9a-f]{32}-[A-Z2-7]+\.jsonl`).FindString(e.command())
	}
	if found == "" {
		return ""
	}
	return filepath.Join(string(c), found)
}

// end moves a call's records to the user's file, if there is one, and returns what
// the model should know of them.
func (c calls) end(e event, keepIn string) (string, error) {
	file, err := os.Open(c.find(e))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return "", err
	}
	if keepIn == "" {
		return describe(file)
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return "", err
	}
	if err := keep(keepIn, data); err != nil {
		return "", err
	}
	return describe(bytes.NewReader(data))
}

// describe reads what one run wrote, which the journal bounds.
func describe(in io.Reader) (string, error) {
	var violations []records.Violation
	var started bool
	var end *records.RunEnd
	for record, err := range records.Read(in) {
		switch {
		case errors.As(err, new(*records.LineError)): // torn by a kill, which the lack of an end shows
		case err != nil:
			return "", err
		case record.Start != nil:
			started = true
		case record.Violation != nil:
			violations = append(violations, *record.Violation)
		case record.End != nil:
			end = record.End
		}
	}
	for i := 0; end != nil && i < len(violations); i++ {
		violations[i].Count = end.Repeats[violations[i].Seq]
	}
	text := end.Summary(violations)
	if len(text) > maxContextBytes {
		text = shorten(text)
	}
	if text != "" {
		text += "sandboxd: only the user can change the policy.\n"
	}
	if started && end == nil {
		text += "sandboxd: the command is still running, or was killed; what is blocked from now on is not reported.\n"
	}
	return text, nil
}

// shorten cuts between two violations, or else before the fix of the first: a
// fix that has lost its last lines could grant more than the whole one.
func shorten(summary string) string {
	kept := summary[:maxContextBytes]
	if end := strings.LastIndex(kept, "\nsandboxd: "); end >= 0 {
		return kept[:end] + "\n...\n"
	}
	firstLine, _, _ := strings.Cut(kept, "\n")
	return strings.ToValidUTF8(firstLine, "") + "...\n"
}
