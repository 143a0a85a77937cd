package records

// ChangeKind says how a path differs after a run.
type ChangeKind string

// The kinds of change.
const (
	Created  ChangeKind = "created"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
	Renamed  ChangeKind = "renamed"
	Metadata ChangeKind = "metadata" // only its mode, owner, time or attributes
)

// Change is a path that a run has changed.
type Change struct {
	Path string     `json:"path"`
	Kind ChangeKind `json:"change"`
	// From is the path that a renamed file had.
	From string `json:"from,omitempty"`
}

// Changes is what one run changed, as the history has it.
type Changes struct {
	RunID string   `json:"run_id"`
	Argv  []string `json:"argv,omitempty"` // masked
	Tool  string   `json:"tool,omitempty"`
	// Undoes has the runs that it took back, if it is an undo.
	Undoes []string `json:"undoes,omitempty"`
	// These are as in a Result.
	Changes      []Change `json:"changes"`
	ChangeCount  int      `json:"change_count"`
	UndoComplete bool     `json:"undo_complete"`
}

// Undone is what an undo did. It is a run too, and can be undone in turn.
type Undone struct {
	// RunID is empty if there was nothing to restore.
	RunID  string   `json:"run_id,omitempty"`
	Undoes []string `json:"undoes"`
	// These are as in a Result.
	Changes      []Change `json:"changes"`
	ChangeCount  int      `json:"change_count"`
	UndoComplete bool     `json:"undo_complete"`
}
