package main

import (
	"reflect"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// These tables are the Go names that the manual promises. Whatever else is
// exported serves our own packages, and may change.

var promisedFuncs = map[string]any{
	"launcher.Init":               launcher.Init,
	"launcher.Run":                launcher.Run,
	"launcher.Open":               launcher.Open,
	"launcher.Sandbox.Start":      (*launcher.Sandbox).Start,
	"launcher.Sandbox.Run":        (*launcher.Sandbox).Run,
	"launcher.Sandbox.Close":      (*launcher.Sandbox).Close,
	"launcher.Process.RunID":      (*launcher.Process).RunID,
	"launcher.Process.Wait":       (*launcher.Process).Wait,
	"launcher.Process.Done":       (*launcher.Process).Done,
	"launcher.Process.Signal":     (*launcher.Process).Signal,
	"launcher.Process.Kill":       (*launcher.Process).Kill,
	"launcher.Sandbox.Processes":  (*launcher.Sandbox).Processes,
	"launcher.Sandbox.Process":    (*launcher.Sandbox).Process,
	"launcher.Sandbox.Dir":        (*launcher.Sandbox).Dir,
	"launcher.Sandbox.ReadFile":   (*launcher.Sandbox).ReadFile,
	"launcher.Sandbox.WriteFile":  (*launcher.Sandbox).WriteFile,
	"launcher.Process.Started":    (*launcher.Process).Started,
	"launcher.Process.Returned":   (*launcher.Process).Returned,
	"launcher.Process.Info":       (*launcher.Process).Info,
	"launcher.Process.Output":     (*launcher.Process).Output,
	"launcher.Process.Input":      (*launcher.Process).Input,
	"launcher.Process.CloseInput": (*launcher.Process).CloseInput,
	"launcher.Process.Resize":     (*launcher.Process).Resize,
	"policies.Load":               policies.Load,
	"policies.Parse":              policies.Parse,
}

// A struct is promised with all its exported fields. policies.Policy is not
// here: users only pass it on.
var promisedTypes = map[string]reflect.Type{
	"launcher.Spec":         reflect.TypeFor[launcher.Spec](),
	"launcher.Config":       reflect.TypeFor[launcher.Config](),
	"launcher.Command":      reflect.TypeFor[launcher.Command](),
	"launcher.Info":         reflect.TypeFor[launcher.Info](),
	"launcher.Output":       reflect.TypeFor[launcher.Output](),
	"launcher.TerminalSize": reflect.TypeFor[launcher.TerminalSize](),
	"launcher.Call":         reflect.TypeFor[launcher.Call](),
	"launcher.PassCall":     reflect.TypeFor[launcher.PassCall](),
	"launcher.Answer":       reflect.TypeFor[launcher.Answer](),
	"launcher.Result":       reflect.TypeFor[launcher.Result](),
	"records.Header":        reflect.TypeFor[records.Header](),
	"records.Mechanism":     reflect.TypeFor[records.Mechanism](),
	"records.Enforcement":   reflect.TypeFor[records.Enforcement](),
	"records.RunStart":      reflect.TypeFor[records.RunStart](),
	"records.Decision":      reflect.TypeFor[records.Decision](),
	"records.Kind":          reflect.TypeFor[records.Kind](),
	"records.Violation":     reflect.TypeFor[records.Violation](),
	"records.Activity":      reflect.TypeFor[records.Activity](),
	"records.Outcome":       reflect.TypeFor[records.Outcome](),
	"records.Approval":      reflect.TypeFor[records.Approval](),
	"records.PolicyReload":  reflect.TypeFor[records.PolicyReload](),
	"records.Reason":        reflect.TypeFor[records.Reason](),
	"records.Usage":         reflect.TypeFor[records.Usage](),
	"records.RunEnd":        reflect.TypeFor[records.RunEnd](),
	"records.KilledProcess": reflect.TypeFor[records.KilledProcess](),
}

var promisedConsts = map[string]any{
	"launcher.ExitTimeLimit":   launcher.ExitTimeLimit,
	"launcher.ExitCannotStart": launcher.ExitCannotStart,
	"launcher.ExitRefused":     launcher.ExitRefused,
	"launcher.ExitNotFound":    launcher.ExitNotFound,
	"records.Kernel":           records.Kernel,
	"records.Supervisor":       records.Supervisor,
	"records.None":             records.None,
	"records.Allow":            records.Allow,
	"records.Warn":             records.Warn,
	"records.Deny":             records.Deny,
	"records.RequiresApproval": records.RequiresApproval,
	"records.File":             records.File,
	"records.Exec":             records.Exec,
	"records.Network":          records.Network,
	"records.HTTP":             records.HTTP,
	"records.Syscall":          records.Syscall,
	"records.Process":          records.Process,
	"records.Limit":            records.Limit,
	"records.Tool":             records.Tool,
	"records.Pending":          records.Pending,
	"records.Approved":         records.Approved,
	"records.Remembered":       records.Remembered,
	"records.Denied":           records.Denied,
	"records.Expired":          records.Expired,
	"records.Withdrawn":        records.Withdrawn,
	"records.Exited":           records.Exited,
	"records.Signaled":         records.Signaled,
	"records.Timeout":          records.Timeout,
	"records.CPUTime":          records.CPUTime,
	"records.Memory":           records.Memory,
	"records.PolicyViolation":  records.PolicyViolation,
	"records.Error":            records.Error,
}
