package records

// Activity is something that the sandbox allowed: a program that was started
// (Exec), a connection (Network), a request (HTTP) or a change to a file (File).
//
// Repeats are folded into one record, whose Time and PID are those of the first.
// Those that come after it was written go in a second, so add up the records.
type Activity struct {
	Header
	Kind      Kind   `json:"kind"`
	Operation string `json:"operation"`
	Target    string `json:"target"`
	Binary    string `json:"binary"`
	PID       int    `json:"pid"`
	// Count is 0 in a record that only adds the bytes of earlier connections.
	Count int `json:"count"`

	// From is the path that a renamed file had.
	From string `json:"from,omitempty"`
	// Argv is a program's arguments, masked, and cut short if ArgvTruncated.
	Argv          []string `json:"argv,omitempty"`
	ArgvTruncated bool     `json:"argv_truncated,omitempty"`
	// BytesSent went from the tool to the host, and BytesReceived the other way.
	BytesSent     int64 `json:"bytes_sent,omitempty"`
	BytesReceived int64 `json:"bytes_received,omitempty"`
	// Status is the server's answer to a request, or 0 if it gave none.
	Status int `json:"status,omitempty"`
}
