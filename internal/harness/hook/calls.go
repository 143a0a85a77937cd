package hook

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

const (
	stateVariable = "SANDBOXD_STATE_PARENT"
	// maxAge is how long a call's files wait for an after event. None comes if the
	// user declines the call or the harness dies.
	maxAge = 24 * time.Hour
	// dirSuffix, after the name of a call's report, names the file that says where it ended.
	dirSuffix = ".dir"
)

// calls is the directory in which a command leaves its report for the after event.
// It is in the state directory, where no tool can read, forge or remove one.
type calls string

func openCalls() (calls, error) {
	state, err := scratch.State()
	if err != nil {
		return "", err
	}
	return calls(state + "/hooks"), os.MkdirAll(state+"/hooks", 0o700)
}

// stem starts the name of a call's report. Gemini CLI gives calls no id.
func (e event) stem() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", e.Session, cmp.Or(e.CallID, e.command())))
	return fmt.Sprintf("call-%x-", sum[:8])
}

// begin makes an empty file for a call's report.
func (c calls) begin(e event) (string, error) {
	entries, _ := os.ReadDir(string(c)) // the write reports a directory that is unusable
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			_ = os.Remove(filepath.Join(string(c), entry.Name()))
		}
	}
	file := filepath.Join(string(c), e.stem()+rand.Text()[:8])
	return file, os.WriteFile(file, nil, 0o600)
}

// find returns "" if the call has no report.
func (c calls) find(e event) string {
	entries, _ := os.ReadDir(string(c))
	stem := e.stem()
	found := ""
	for _, entry := range entries {
		// An empty namesake is of a call that was declined, or has yet to run.
		if strings.HasPrefix(entry.Name(), stem) && !strings.HasSuffix(entry.Name(), dirSuffix) {
			if info, err := entry.Info(); err == nil && (found == "" || info.Size() > 0) {
				found = entry.Name()
			}
		}
	}
	if found == "" && e.CallID == "" {
		// We were sent the rewritten command, where our name precedes the model's text.
		found = regexp.MustCompile(`call-[0-9a-f]{16}-[A-Z2-7]{8}`).FindString(e.command())
	}
	if found == "" {
		return ""
	}
	return filepath.Join(string(c), found)
}

// end removes a call's files, and returns its report.
func (c calls) end(e event) (string, error) {
	file := c.find(e)
	report, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	_ = os.Remove(file + dirSuffix) // most calls have none
	return string(report), os.Remove(file)
}
