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
