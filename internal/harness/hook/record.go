package hook

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events/journal"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/records"
)

// record writes a judged call that had violations as a run of its own, so that
// `log`, `report` and `policy learn` read it. It returns what the model should know.
func (j *judge) record() (string, error) {
	if len(j.violations) == 0 {
		return "", nil
	}
	policy, err := j.plan.Policy.Redacted().MarshalJSON()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(policy)
	var out bytes.Buffer
	runID := strings.ToLower(rand.Text()[:16])
	kept, err := j.beginHistory(runID)
	if err != nil {
		return "", err
	}
	defer kept.Close()
	log := journal.New(runID, &out, func(error) {}) // a buffer takes every write
	log.SetTrail(kept.Trail)
	log.SetSession(j.sessionName(j.event))
	err = log.Start(records.RunStart{Argv: []string{j.harness.name, j.event.Tool}, Workdir: j.Workdir,
		Agent:  agentOf(j.sessionName(j.event)),
		Policy: policy, PolicySHA256: hex.EncodeToString(sum[:]), Warnings: []string{}, Enforcement: records.Enforcement{}})
	if err != nil {
		return "", err
	}
	for _, v := range j.violations {
		log.Add(v)
	}
	end := &records.RunEnd{Reason: records.Exited}
	if j.refused() {
		end = &records.RunEnd{Reason: records.PolicyViolation, ExitCode: ExitBlock}
	}
	masked, err := log.End(end)
	if err != nil {
		return "", err
	}
	return forModel(end.Summary(masked)), keep(j.Records, out.Bytes())
}

func (j *judge) beginHistory(runID string) (*history.Recorder, error) {
	state, err := scratch.State()
	if err != nil {
		return nil, err
	}
	workdir := fsrules.Resolve(j.Workdir)
	undo := j.plan.Policy.Undo
	header := history.Header{
		RunID: runID, Session: j.sessionName(j.event), Workdir: history.Text(workdir),
		Limits: history.Limits{NoContents: undo.Off, Keep: undo.KeepFor(), MaxBytes: undo.MaxBytes()},
	}
	return history.For(state, workdir).Begin(history.Config{Header: header}), nil
}

// keep appends whole records in one write, as hooks run side by side.
func keep(file string, data []byte) error {
	if file == "" {
		return nil
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = out.Write(data)
		err = errors.Join(err, out.Close())
	}
	if err != nil {
		return fmt.Errorf("keep the records: %w", err)
	}
	return nil
}
