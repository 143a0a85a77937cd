package gate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
)

const (
	classifierRule     = "approvals.classifier"
	classifierPatience = 30 * time.Second
	maxAnswerBytes     = 64 << 10
)

// classify can only make a verdict stricter. Whatever goes wrong means "ask".
func (g *Gate) classify(ctx context.Context, a Attempt, v toolrules.Verdict) toolrules.Verdict {
	s := g.setting()
	question, _ := json.Marshal(struct {
		Action  toolrules.Action `json:"action"`
		Detail  string           `json:"detail,omitempty"`
		Task    string           `json:"task"`
		Agent   string           `json:"agent"`
		Workdir string           `json:"workdir"`
	}{a.Action, a.Detail(), s.Task, s.Agent, s.Workdir})
	answer, err := g.runClassifier(ctx, g.Hide(string(question)))
	word, reason := parseAnswer(answer)
	switch {
	case err != nil:
		return ask(v, classifierRule, fmt.Sprintf("The classifier failed: %v.", err))
	case word == "allow":
		return v
	case word == "block":
		return deny(classifierRule, "%.1000s", cmp.Or(reason, "The classifier blocked it."))
	case word == "ask":
		return ask(v, classifierRule, fmt.Sprintf("%.1000s", cmp.Or(reason, "The classifier asks for a person's approval.")))
	}
	return ask(v, classifierRule, "The classifier failed: it did not answer allow, ask or block.")
}

func (g *Gate) runClassifier(ctx context.Context, question string) ([]byte, error) {
	if g.waiting.Add(1) > maxWaiting {
		g.waiting.Add(-1)
		return nil, errTooMany
	}
	defer g.waiting.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, classifierPatience)
	defer cancel()
	command := g.policy.Approvals.Classifier
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// Not the workdir, where an interpreter would find modules that a tool wrote.
	cmd.Dir = "/"
	cmd.Stdin = strings.NewReader(question + "\n")
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { out.Close() })()
	answer, err := io.ReadAll(io.LimitReader(out, maxAnswerBytes))
	out.Close()
	return answer, cmp.Or(cmd.Wait(), err)
}

// parseAnswer takes a word and then any reason, or {"decision", "reason"}.
func parseAnswer(answer []byte) (word, reason string) {
	var object struct{ Decision, Reason string }
	if json.Unmarshal(answer, &object) != nil {
		words := strings.Fields(string(bytes.TrimPrefix(answer, []byte("\ufeff"))))
		if len(words) > 0 {
			object.Decision = strings.TrimRight(words[0], ":.,")
			object.Reason = strings.Join(words[1:], " ")
		}
	}
	return strings.ToLower(object.Decision), object.Reason
}
