package policies

import "errors"

// Question is one action to ask a policy about: a file operation, a
// connection, a request, or a call of a tool. Paths may start with "~/" or "${workdir}/".
type Question struct {
	Read  string   `json:"read,omitempty"`
	Write string   `json:"write,omitempty"`
	Exec  string   `json:"exec,omitempty"`
	Argv  []string `json:"argv,omitempty"` // for Exec, from the program's own name on

	Binary    string   `json:"binary,omitempty"`
	Ancestors []string `json:"ancestors,omitempty"`
	Host      string   `json:"host,omitempty"`
	Port      uint16   `json:"port,omitempty"`
	// AnyBinary asks, in place of Binary, whether some listed program may.
	AnyBinary bool `json:"-"`

	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"` // with any query
	Body   string `json:"body,omitempty"`

	// Server names one of tool_policy.servers. With Method and URL, the question
	// is for the tool policy alone. With Tool, it is about that server's tool.
	Server string  `json:"server,omitempty"`
	URL    string  `json:"url,omitempty"`
	Tool   string  `json:"tool,omitempty"`
	Args   Literal `json:"args,omitempty"`
	Phase  string  `json:"phase,omitempty"` // "call", the default, or "list"

	// User started the run, as far as the tool policy can tell. It is for test files only.
	User string `json:"-"`
}

// Validate checks that the question is about exactly one action.
func (q Question) Validate() error {
	request := q.Method+q.Path+q.Body != ""
	connection := q.hasConnectionField() || (request && q.URL == "")
	binaryKnown := q.Binary != "" || q.AnyBinary
	subjects := 0
	for _, given := range [...]bool{q.Read != "", q.Write != "", q.Exec != "", connection, q.URL != "", q.Tool != ""} {
		if given {
			subjects++
		}
	}
	switch {
	case subjects != 1:
		return errors.New("give exactly one of read, write and exec with a path, or binary with host and port, or tool, or url")
	case connection && (!binaryKnown || q.Host == "" || q.Port == 0):
		return errors.New("a connection needs binary, host, and a port from 1 to 65535")
	case connection && request && (q.Method == "" || q.Path == ""):
		return errors.New("a request needs both method and path")
	case q.URL != "" && q.Method == "":
		return errors.New("url needs a method")
	case q.hasStrayDetail():
		return errors.New("args and phase go with tool, server with tool or url, and argv with exec")
	case q.Phase != "" && q.Phase != "call" && q.Phase != "list":
		return errors.New("phase is call or list")
	}
	return nil
}

func (q Question) hasConnectionField() bool {
	return q.Binary != "" || q.Host != "" || q.Path != "" || q.Port != 0 || len(q.Ancestors) > 0
}

// hasStrayDetail reports whether a field is given without the subject that it describes.
func (q Question) hasStrayDetail() bool {
	strayArgs := q.Tool == "" && (q.Args != "" || q.Phase != "")
	strayServer := q.Server != "" && q.Tool == "" && q.URL == ""
	strayArgv := q.Argv != nil && q.Exec == ""
	return strayArgs || strayServer || strayArgv
}
