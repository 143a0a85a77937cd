package toolrules

import (
	"bytes"
	"encoding/json"
	"math"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/sandboxd/sandboxd/policies"
)

// Kind is the name of a Cedar action.
type Kind string

// The actions.
const (
	Exec Kind = "exec"
	Call Kind = "call"
	HTTP Kind = "http"
)

const (
	agentType   = "Agent"
	programType = "Program"
	serverType  = "Server"
	toolType    = "Tool"
	requestType = "Request"
)

// Attributes that restrictions are widened to.
const (
	invokedAs = "invoked_as" // the name that a program was started by
	lowerPath = "lower_path"
)

func (k Kind) uid() cedar.EntityUID { return cedar.NewEntityUID("Action", cedar.String(k)) }

// Action is something that an agent is about to do.
type Action struct {
	Kind Kind `json:"kind"`

	Binary string   `json:"binary,omitempty"`
	Argv   []string `json:"argv,omitempty"`

	Server       string                `json:"server,omitempty"`
	Tool         string                `json:"tool,omitempty"`
	Args         json.RawMessage       `json:"args,omitempty"` // an object that strictjson accepts
	Capabilities []policies.Capability `json:"capabilities,omitempty"`
	Listing      bool                  `json:"-"` // the tool is only being offered

	Method string `json:"method,omitempty"`
	Host   string `json:"host,omitempty"`
	Port   uint16 `json:"port,omitempty"`
	Path   string `json:"path,omitempty"`
	Query  string `json:"query,omitempty"`
}

// Target names what the action is aimed at, for a record.
func (a Action) Target() string {
	switch {
	case a.Kind == Exec:
		return a.Binary
	case a.Kind == HTTP:
		return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) + a.Path
	case a.Server != "":
		return a.Server + "/" + a.Tool
	}
	return a.Tool
}

// Operation says what is done to the target.
func (a Action) Operation() string {
	if a.Kind == HTTP {
		return a.Method
	}
	return string(a.Kind)
}

// Setting is what all of a run's actions share.
type Setting struct {
	Agent, User   string
	UID           int
	Groups        []string
	Workdir, Task string
}

func setOf[T ~string](items []T) cedar.Set {
	values := make([]cedar.Value, len(items))
	for i, item := range items {
		values[i] = cedar.String(item)
	}
	return cedar.NewSet(values...)
}

func (a Action) invokedAs() string {
	if len(a.Argv) == 0 {
		return ""
	}
	return path.Base(a.Argv[0])
}

func (a Action) resource() cedar.Entity {
	var kind cedar.EntityType
	id := a.Target()
	attributes := cedar.RecordMap{}
	switch a.Kind {
	case Exec:
		kind = programType
		attributes = cedar.RecordMap{
			"binary":  cedar.String(a.Binary),
			"name":    cedar.String(path.Base(a.Binary)),
			invokedAs: cedar.String(a.invokedAs()),
			"argv":    setOf(a.Argv),
			"command": cedar.String(strings.Join(a.Argv, " ")),
		}
	case Call:
		kind = toolType
		id = a.Tool
		attributes = cedar.RecordMap{
			"name":         cedar.String(a.Tool),
			"server":       cedar.String(a.Server),
			"capabilities": setOf(a.Capabilities),
		}
	case HTTP:
		kind = requestType
		attributes = cedar.RecordMap{
			"method":  cedar.String(a.Method),
			"host":    cedar.String(strings.TrimSuffix(a.Host, ".")),
			"port":    cedar.Long(a.Port),
			"path":    cedar.String(a.Path),
			lowerPath: cedar.String(strings.ToLower(a.Path)),
			"query":   cedar.String(a.Query),
			"server":  cedar.String(a.Server),
		}
	}
	e := cedar.Entity{UID: cedar.NewEntityUID(kind, cedar.String(id)), Attributes: cedar.NewRecord(attributes)}
	if a.Server != "" {
		e.Parents = cedar.NewEntityUIDSet(cedar.NewEntityUID(serverType, cedar.String(a.Server)))
	}
	return e
}

func (a Action) context(s Setting, now time.Time) cedar.Record {
	context := cedar.RecordMap{
		"user": cedar.String(s.User), "uid": cedar.Long(s.UID), "groups": setOf(s.Groups), "workdir": cedar.String(s.Workdir), "task": cedar.String(s.Task),
		"time": cedar.NewDatetime(now), "hour": cedar.Long(now.Hour()), "minute": cedar.Long(now.Minute()), "weekday": cedar.String(now.Weekday().String()),
	}
	if a.Kind == Call {
		context["phase"] = cedar.String("call")
		context["args"] = cedar.Record{}
		if a.Listing {
			context["phase"] = cedar.String("list")
		}
		stream := json.NewDecoder(bytes.NewReader(a.Args))
		stream.UseNumber()
		if args, ok := nextValue(stream).(cedar.Record); ok {
			context["args"] = args
		}
	}
	return cedar.NewRecord(context)
}

func (s Setting) principal() cedar.Entity {
	return cedar.Entity{UID: cedar.NewEntityUID(agentType, cedar.String(s.Agent)), Attributes: cedar.NewRecord(cedar.RecordMap{"name": cedar.String(s.Agent)})}
}

// nextValue converts JSON, and gives nil for null. Cedar's own decoding would
// let an argument pose as an entity, and fails on fractions and nulls.
func nextValue(stream *json.Decoder) cedar.Value {
	token, _ := stream.Token() // the text has been checked
	switch token := token.(type) {
	case string:
		return cedar.String(token)
	case bool:
		return cedar.Boolean(token)
	case json.Number:
		return number(token)
	case json.Delim:
		var items []cedar.Value
		members := cedar.RecordMap{}
		for stream.More() {
			var key cedar.String
			if token == '{' {
				key, _ = nextValue(stream).(cedar.String)
			}
			if v := nextValue(stream); v != nil {
				members[key] = v
				items = append(items, v)
			}
		}
		_, _ = stream.Token()
		if token == '{' {
			return cedar.NewRecord(members)
		}
		return cedar.NewSet(items...)
	}
	return nil
}

// number gives text where Cedar has no exact value, so that comparing it fails
// instead of going by a rounded one.
func number(n json.Number) cedar.Value {
	if whole, err := n.Int64(); err == nil {
		return cedar.Long(whole)
	}
	f, err := n.Float64()
	short := strconv.FormatFloat(f, 'f', -1, 64)
	if err != nil || significant(short) != significant(string(n)) {
		return cedar.String(n)
	}
	if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return cedar.Long(f)
	}
	if d, err := types.ParseDecimal(short); err == nil {
		return d
	}
	return cedar.String(n)
}

// significant returns the digits that rounding a number would change.
func significant(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}
