package records

// Result is how a run went: its last record, and what the others said.
type Result struct {
	RunEnd
	PolicySHA256    string      `json:"policy_sha256"`
	Enforcement     Enforcement `json:"enforcement"`
	Warnings        []string    `json:"warnings"`
	StdoutTruncated bool        `json:"stdout_truncated"`
	StderrTruncated bool        `json:"stderr_truncated"`
	Violations      []Violation `json:"violations"`
	// BackgroundViolations are by processes that earlier commands of the same
	// sandbox left running, since the last result. Each has its own command's RunID.
	BackgroundViolations []Violation `json:"background_violations,omitempty"`
	Approvals            []Approval  `json:"approvals,omitempty"`
	// LeftRunning says that the command has returned, and processes of it live on in its sandbox.
	LeftRunning bool `json:"left_running,omitempty"`
	// Changes lists the first 10,000 paths that the command changed. ChangeCount counts them all.
	Changes     []Change `json:"changes"`
	ChangeCount int      `json:"change_count"`
	// UndoComplete says that every change was recorded, and can be undone.
	UndoComplete bool `json:"undo_complete"`
	// DryRun says that the changes were made in a copy of the workdir, and only kept.
	DryRun bool `json:"dry_run,omitempty"`
	// RetryAfter is set if a call was past its tool's rate, to the seconds until the next is taken.
	RetryAfter int `json:"retry_after,omitempty"`
	// Interrupted says that Ctrl-C killed the tool of a dedicated run.
	Interrupted bool `json:"-"`
}

// Answer is what a policy decides about one action.
type Answer struct {
	Decision Decision `json:"decision"`
	Policies []string `json:"policies"`
	Reason   string   `json:"reason"`
	Target   string   `json:"target"`
	Fix      string   `json:"fix,omitempty"`
}
