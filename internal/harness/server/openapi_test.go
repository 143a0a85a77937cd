package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// The integration tests check every real answer against the description too.
func TestDescriptionMatchesTheCode(t *testing.T) {
	var doc struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct {
			Schemas map[string]struct {
				Properties map[string]struct{ Enum []code }
			}
		}
	}
	if err := json.Unmarshal([]byte(description), &doc); err != nil {
		t.Fatal(err)
	}
	var described, served []string
	for path, operations := range doc.Paths {
		for method := range operations {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	for _, r := range new(Server).routes() {
		served = append(served, r.method+" "+r.path)
	}
	sameSet(t, "routes", described, served)
	schemas := doc.Components.Schemas
	sameSet(t, "codes", schemas["Error"].Properties["code"].Enum, slices.Collect(maps.Keys(statuses())))
	for name, fields := range map[string][]string{
		"RunRequest": fieldsOf[runRequest](), "CallRequest": fieldsOf[callRequest](), "CheckRequest": fieldsOf[checkRequest](),
		"DecisionRequest": fieldsOf[approvals.Decision](), "Result": resultFields(t), "Answer": fieldsOf[launcher.Answer](),
		"Approval": fieldsOf[approvals.Entry](), "Health": fieldsOf[poolState](), "Error": fieldsOf[refusal](),
		"SessionRequest": fieldsOf[sessionRequest](), "Session": fieldsOf[sessionState](), "Command": fieldsOf[commandState](),
		"Output": fieldsOf[outputPart](), "InputRequest": fieldsOf[inputRequest](), "TerminalSize": fieldsOf[terminalSize](),
		"PlanRequest": fieldsOf[launcher.Needs](), "Granted": fieldsOf[launcher.Granted](),
		"SignalRequest": fieldsOf[signalRequest](), "FileWritten": fieldsOf[fileWritten](),
		"Change": fieldsOf[records.Change](), "Changes": fieldsOf[launcher.Changes](), "UndoRequest": fieldsOf[undoRequest](),
		"Undone": fieldsOf[launcher.Undone](), "Conflict": fieldsOf[launcher.Conflict](),
		"RunStart": fieldsOf[records.RunStart](), "Violation": fieldsOf[records.Violation](),
		"ApprovalRecord": fieldsOf[records.Approval](), "RunEnd": fieldsOf[records.RunEnd](), "Activity": fieldsOf[records.Activity](),
	} {
		sameSet(t, name, slices.Collect(maps.Keys(schemas[name].Properties)), fields)
	}
}

// resultFields includes those that are written only for output that is not text.
func resultFields(t *testing.T) []string {
	var output capture.Output
	var spec launcher.Spec
	output.Attach(&spec)
	_, _ = io.MultiWriter(spec.Stdout, spec.Stderr).Write([]byte{0xff})
	var line bytes.Buffer
	var written map[string]any
	if err := errors.Join(output.WriteResult(&line, &launcher.Result{}), json.Unmarshal(line.Bytes(), &written)); err != nil {
		t.Fatal(err)
	}
	names := slices.AppendSeq(fieldsOf[launcher.Result](), maps.Keys(written))
	slices.Sort(names)
	return slices.Compact(names)
}

func fieldsOf[T any]() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}

func sameSet[T ~string](t *testing.T, what string, described, real []T) {
	t.Helper()
	slices.Sort(described)
	if slices.Sort(real); !slices.Equal(described, real) {
		t.Errorf("%s: openapi.json has\n%v, and the code\n%v", what, described, real)
	}
}
