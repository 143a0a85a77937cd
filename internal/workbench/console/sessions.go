package console

import (
	"errors"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/policies"
)

func listSessions(*http.Request) (any, error) {
	sessions, err := session.List()
	return map[string][]session.Info{"sessions": sessions}, err
}

func sessionName(r *http.Request) (string, error) {
	name := r.PathValue("name")
	if err := session.CheckName(name); err != nil {
		return "", badRequest("%v", err)
	}
	return name, nil
}

func stopSession(r *http.Request, record *change) (any, error) {
	name, err := sessionName(r)
	if err != nil {
		return nil, err
	}
	if err := session.Stop(name); err != nil {
		return nil, err
	}
	record.did("stop session", name, "")
	return map[string]string{"name": name, "state": "stopped"}, nil
}

func grantToSession(r *http.Request, record *change) (any, error) {
	name, err := sessionName(r)
	if err != nil {
		return nil, err
	}
	request, err := decode[struct {
		Text string `json:"text"`
		For  string `json:"for"`
	}](r)
	if err != nil {
		return nil, err
	}
	var period time.Duration
	if request.For != "" {
		period, err = policies.ParseDuration(request.For)
		if err != nil {
			return nil, badRequest("for: %.200v", err)
		}
	}
	granted, err := session.Grant(name, policies.Source{Name: "console", Text: []byte(request.Text)}, period)
	switch {
	case errors.Is(err, session.ErrUnknown):
		return nil, err
	case err != nil:
		return nil, badRequest("%v", err)
	case granted.ID != "":
		record.did("grant to session", name, granted.Widens)
	}
	return granted, nil
}
