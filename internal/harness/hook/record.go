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

	"github.com/sandboxd/sandboxd/internal/events/journal"
	"github.com/sandboxd/sandboxd/records"
)

// record writes a judged call that had violations as a run of its own, so that
// `report` and `policy learn` read it. It returns what the model should know.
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
	log := journal.New(strings.ToLower(rand.Text()[:16]), &out, func(error) {}) // a buffer takes every write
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
