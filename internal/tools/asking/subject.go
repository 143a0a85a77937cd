package asking

import (
	"path"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/plan/advice"
)

// subject is what an attempt needs. Attempts with the same subject need the same grant.
type subject struct {
	likeness
	target string
	binary string // empty for a file, whose grant is for every program
}

// likeness is what the subjects of one question share.
type likeness struct {
	verb  string
	place string // a directory, or a host and port
}

func subjectOf(v events.Verdict) subject {
	switch a := v.Attempt.(type) {
	case events.File:
		verb := "change"
		if a.Op == fsrules.Read {
			verb = "read"
		}
		return subject{likeness: likeness{verb, path.Dir(a.Path)}, target: a.Path}
	case events.Connect:
		return subject{likeness{"connect to", a.Target}, a.Target, v.By.Binary}
	case events.Request:
		address, _, _ := strings.Cut(a.Target, "/")
		// Two calls of one GraphQL or MCP endpoint differ only in what they lack.
		return subject{likeness{"send " + a.Method + " to", address}, a.Target + "\x00" + v.Lacks.Fix(), v.By.Binary}
	}
	return subject{}
}

// item is one subject of a question, as its first attempt had it.
type item struct {
	subject subject
	verdict events.Verdict
	offer   advice.Advice
}
