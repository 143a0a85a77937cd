package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/records"
)

const notifyPatience = 30 * time.Second

// notice is what approvals.notify reads. It may go to a chat, so it is masked as a record is.
type notice struct {
	records.Approval
	Summary string `json:"summary"`
	Agent   string `json:"agent"`
	Workdir string `json:"workdir"`
	Task    string `json:"task,omitempty"`
}

// notify runs approvals.notify for a new question, and does not wait for it.
func (p *Process) notify(asked events.Approval, masked records.Approval) {
	s := p.sandbox
	if !asked.IsNew || s.Plan.Policy.Approvals.Notify == nil {
		return
	}
	about := p.request()
	n := notice{Approval: masked, Summary: s.secrets.Redact(asked.Summary), Agent: about.Agent, Workdir: about.Workdir, Task: s.secrets.Redact(about.Task)}
	// A broker's thread may be the caller, and has the tool's identity.
	go func() {
		if err := runNotifier(s.Plan.Policy.Approvals.Notify, n); err != nil {
			p.warn(fmt.Sprintf("approvals.notify failed, so nobody may know of request %s: %v", n.ID, err))
		}
	}()
}

// runNotifier gives the tool's words to the command only as data, never in its arguments.
func runNotifier(command []string, n notice) error {
	line, err := json.Marshal(n)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), notifyPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// Not the workdir, where an interpreter would find modules that a tool wrote.
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "SANDBOXD_APPROVAL_ID="+n.ID, fmt.Sprintf("SANDBOXD_APPROVAL_SUMMARY=%.500s", records.Printable(n.Summary)))
	cmd.Stdin = bytes.NewReader(append(line, '\n'))
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
