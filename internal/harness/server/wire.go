package server

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

const maxBodyBytes = 16 << 20

//go:embed openapi.json
var description string

func describe(w http.ResponseWriter, _ *http.Request) error {
	return answer(w, http.StatusOK, json.RawMessage(description))
}

// code is what a client switches on when it is refused.
type code string

const (
	badRequest    code = "bad_request"
	forbidden     code = "forbidden"
	notFound      code = "not_found"
	wrongMethod   code = "wrong_method"
	conflict      code = "conflict"
	tooLarge      code = "too_large"
	invalidPolicy code = "invalid_policy"
	busy          code = "busy"
	internal      code = "internal"
	draining      code = "draining"
)

func statuses() map[code]int {
	return map[code]int{
		badRequest: http.StatusBadRequest, forbidden: http.StatusForbidden, notFound: http.StatusNotFound,
		wrongMethod: http.StatusMethodNotAllowed, conflict: http.StatusConflict, tooLarge: http.StatusRequestEntityTooLarge,
		invalidPolicy: http.StatusUnprocessableEntity, busy: http.StatusTooManyRequests,
		internal: http.StatusInternalServerError, draining: http.StatusServiceUnavailable,
	}
}

// refusal is the body of every answer that is not a success.
type refusal struct {
	Code    code   `json:"code"`
	Message string `json:"error"`
	// Violation is set if the policy refused a file.
	Violation *records.Violation `json:"violation,omitempty"`
	// Conflicts are the paths that stopped an undo.
	Conflicts []launcher.Conflict `json:"conflicts,omitempty"`
}

func (r refusal) Error() string { return r.Message }

func (c code) because(format string, args ...any) error {
	return refusal{Code: c, Message: fmt.Sprintf(format, args...)}
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	// A client that is still sending would see a broken pipe, and not our reason.
	_, _ = io.CopyN(io.Discard, r.Body, 4*maxBodyBytes)
	why, ok := errors.AsType[refusal](err)
	if !ok {
		why = refusal{Code: internal, Message: err.Error()}
	}
	if why.Code == busy {
		w.Header().Set("Retry-After", "1")
	}
	_ = answer(w, statuses()[why.Code], why)
}

// answer always returns nil, to end a handler with: if the write fails, there
// is nobody to tell.
func answer[T any](w http.ResponseWriter, status int, value T) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = patientWriter{w}.Write(encode(value))
	return nil
}

// encode returns one line.
func encode[T any](value T) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // our types always encode
	return line.Bytes()
}

// send passes data to the client at once.
func send(w http.ResponseWriter, data []byte) error {
	if _, err := (patientWriter{w}).Write(data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

// patientWriter gives the client clientPatience for each part of a long answer.
// It does not flush, so a short one goes out in one write, with its length.
type patientWriter struct{ w http.ResponseWriter }

func (p patientWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(clientPatience))
	return p.w.Write(data)
}

// checkCharacters refuses text that decoding would change. The task is only
// shown, and clients cut it short wherever they like.
func checkCharacters(body []byte) error {
	if !strictjson.HasLoneSurrogate(body) {
		return nil
	}
	members, _ := strictjson.ParseObject(body)
	for name, value := range members {
		if name != "task" && strictjson.HasLoneSurrogate(value) {
			return fmt.Errorf("%.80q holds half of a surrogate pair, which is no character; stdin_base64 and data_base64 take any bytes", name)
		}
	}
	return nil
}

// parseQuery refuses unknown and repeated parameters, as decode does fields.
func parseQuery(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest.because("the query is not valid: %.200v", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, badRequest.because("the parameter %.80q is unknown or repeated; this route takes %s", name, strings.Join(known, " and "))
		}
	}
	return query, nil
}

// decode refuses unknown fields, as the client may be relying on one to
// restrict the run, and repeated ones, which a proxy could read differently.
func decode[T any](w http.ResponseWriter, r *http.Request) (request T, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return request, tooLarge.because("a request can have at most %d MiB", maxBodyBytes>>20)
	}
	if err == nil {
		err = strictjson.Check(body)
	}
	if err == nil {
		err = checkCharacters(body)
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&request)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return request, badRequest.because("the request has an unexpected %.40s at %.80q", mismatch.Value, field)
	}
	if err != nil {
		return request, badRequest.because("the request is not valid: %.300s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return request, nil
}
