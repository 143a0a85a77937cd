package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// maxUploadBytes is the launcher's limit, known here so as to refuse before the bytes are sent.
const maxUploadBytes = 1 << 30

func pathOf(r *http.Request) (string, error) {
	query, err := parseQuery(r, "path")
	if err != nil {
		return "", err
	}
	path := query.Get("path")
	if path == "" {
		return "", badRequest.because("give the file as ?path=")
	}
	return path, checkPath("path", path)
}

func (s *Server) readFile(w http.ResponseWriter, r *http.Request, entered *session) error {
	path, err := pathOf(r)
	if err != nil {
		return err
	}
	out := &download{w: w, contentType: "application/octet-stream"}
	return out.finish(s.inTurn(r, func(ctx context.Context) error {
		return entered.transferRefusal(entered.sandbox.ReadFile(ctx, path, out))
	}))
}

// download sends its headers with the first bytes, so that until then it can still be refused.
type download struct {
	w           http.ResponseWriter
	contentType string
	begun       bool
}

// finish takes how the writing went, and returns what the handler should.
func (d *download) finish(err error) error {
	if err != nil && d.begun {
		// The status has gone out. A broken connection keeps a part from passing for the whole.
		panic(http.ErrAbortHandler)
	}
	if err == nil {
		d.begin()
	}
	return err
}

func (d *download) begin() {
	if !d.begun {
		d.w.Header().Set("Content-Type", d.contentType)
	}
	d.begun = true
}

func (d *download) Write(data []byte) (int, error) {
	d.begin()
	return patientWriter{d.w}.Write(data)
}

type fileWritten struct {
	RunID string `json:"run_id"`
	Bytes int64  `json:"bytes"`
}

func (s *Server) writeFile(w http.ResponseWriter, r *http.Request, entered *session) error {
	path, err := pathOf(r)
	if err != nil {
		return err
	}
	if r.ContentLength > maxUploadBytes {
		return tooLarge.because("a file can have at most %d bytes", maxUploadBytes)
	}
	var written fileWritten
	err = s.inTurn(r, func(ctx context.Context) error {
		in := &upload{ctx: ctx, body: r.Body, conn: http.NewResponseController(w)}
		result, err := entered.sandbox.WriteFile(ctx, path, in)
		written = fileWritten{RunID: result.RunID, Bytes: in.size}
		return entered.transferRefusal(result, err)
	})
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, written)
}

// upload gives the client clientPatience for each part of a long body.
type upload struct {
	ctx  context.Context
	body io.Reader
	conn *http.ResponseController
	size int64
}

func (u *upload) Read(p []byte) (int, error) {
	if u.ctx.Err() != nil {
		return 0, context.Cause(u.ctx)
	}
	_ = u.conn.SetReadDeadline(time.Now().Add(clientPatience))
	n, err := u.body.Read(p)
	u.size += int64(n)
	switch {
	case errors.Is(err, io.EOF):
		_ = u.conn.SetReadDeadline(time.Time{}) // or it would end the request's context
	case err != nil:
		return n, badRequest.because("the file did not arrive whole: %v", err)
	}
	return n, err
}

// transferRefusal turns the outcome of a transfer into its answer. It is nil for a success.
func (s *session) transferRefusal(result *launcher.Result, err error) error {
	if err == nil && result.ExitCode == 0 {
		return nil
	}
	denied := slices.IndexFunc(result.Violations, func(v records.Violation) bool { return v.Decision == records.Deny })
	switch {
	case errors.Is(err, launcher.ErrTooLarge):
		return tooLarge.because("%v", err)
	case denied >= 0:
		violation := result.Violations[denied]
		return refusal{Code: forbidden, Message: violation.Reason, Violation: &violation}
	case err == nil:
		return internal.because("the transfer was ended: %s", result.Reason)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		return notFound.because("%v", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS):
		return forbidden.because("%v", err)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT), errors.Is(err, unix.EIO):
		return err
	case errors.As(err, new(*fs.PathError)):
		return badRequest.because("%v", err)
	}
	return s.refusalFor(err)
}
