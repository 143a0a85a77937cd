package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/internal/workbench/console/drafts"
	"github.com/sandboxd/sandboxd/internal/workbench/console/runindex"
	"github.com/sandboxd/sandboxd/policies"
)

// maxBodyBytes leaves room for a policy, its rules and a test file, all escaped.
const maxBodyBytes = 4 << 20

// handler returns what to answer with, as JSON.
type handler func(*http.Request) (any, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	result, err := h(r)
	if err != nil {
		refuse(w, refusalOf(err))
		return
	}
	answer(w, http.StatusOK, result)
}

func answer(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the page may have gone
}

// refusal is the body of every answer that is not a success.
type refusal struct {
	status    int
	Message   string             `json:"error"`
	Problems  []policies.Problem `json:"problems,omitempty"`
	Conflicts []history.Conflict `json:"conflicts,omitempty"`
}

func (r refusal) Error() string { return r.Message }

func refuse(w http.ResponseWriter, r refusal) { answer(w, r.status, r) }

func badRequest(format string, args ...any) error {
	return refusal{status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return refusal{status: http.StatusNotFound, Message: fmt.Sprintf(format, args...)}
}

func refusalOf(err error) refusal {
	const mostConflicts = 100
	r := refusal{status: http.StatusInternalServerError, Message: err.Error()}
	var conflicts history.ConflictError
	var problems policies.Problems
	switch {
	case errors.As(err, &r):
	case errors.As(err, new(*http.MaxBytesError)):
		r.status = http.StatusRequestEntityTooLarge
	case errors.As(err, &problems):
		r.status = http.StatusUnprocessableEntity
		r.Problems = problems
	case errors.As(err, &conflicts):
		r.status = http.StatusConflict
		r.Conflicts = conflicts[:min(len(conflicts), mostConflicts)]
	case errors.Is(err, policyfile.ErrChanged):
		r.status = http.StatusConflict
	case errors.As(err, new(approvals.Refusal)), errors.Is(err, os.ErrPermission):
		r.status = http.StatusForbidden
	case errors.As(err, new(approvals.Invalid)), errors.As(err, new(drafts.Invalid)), errors.Is(err, history.ErrNotChanged):
		r.status = http.StatusBadRequest
	case errors.Is(err, runindex.ErrNoRun), errors.Is(err, history.ErrNoRun), errors.Is(err, approvals.ErrUnknown), errors.Is(err, session.ErrUnknown):
		r.status = http.StatusNotFound
	}
	return r
}

// decode refuses unknown and repeated fields. An empty body is an empty object.
func decode[T any](r *http.Request) (request T, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil || len(body) == 0 {
		return request, err
	}
	err = strictjson.Check(body)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&request)
	}
	if err != nil {
		return request, badRequest("the request is not valid: %.300s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return request, nil
}

// pageOf reads the offset and limit parameters.
func pageOf(r *http.Request) (offset, limit int, err error) {
	const usualLimit, maxLimit = 50, 1000
	number := func(name string, byDefault, most int) int {
		text := r.URL.Query().Get(name)
		if text == "" {
			return byDefault
		}
		n, invalid := strconv.Atoi(text)
		if invalid != nil || n < 0 || n > most {
			err = badRequest("%s is a number from 0 to %d", name, most)
		}
		return n
	}
	offset = number("offset", 0, 1<<30)
	limit = number("limit", usualLimit, maxLimit)
	return offset, limit, err
}
