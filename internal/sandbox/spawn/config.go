package spawn

import "os"

// User is an identity to switch to.
type User struct{ UID, GID int }

// Confinement is what a guardian's first process enters, and all that descends
// from that process stays in.
type Confinement struct {
	Ruleset     int
	CgroupDir   *os.File
	CgroupFiles []*os.File
	// OrphanArgv is what the guardian runs this program with if the supervisor dies.
	OrphanArgv []string
}

// Tool describes a command's first process.
type Tool struct {
	Path      string
	Argv, Env []string
	Dir       string
	InWorkdir bool // Dir is the sandbox's workdir
	Stdio     [3]*os.File
	User      *User // nil keeps the caller's
	FileSize  int64 // 0 is unlimited
	Filter    []byte

	// ShareGroup leaves the tool in the supervisor's process group, so that a
	// terminal treats the two as one job.
	ShareGroup bool
	// OwnTerminal makes its stdin the terminal of a session of its own.
	OwnTerminal bool
	// Errand, if set, is done in place of executing Path.
	Errand *Errand
}
