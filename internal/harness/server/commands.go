package server

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

// maxWait bounds how long one request can wait for output or for a result.
const maxWait = 10 * time.Minute

// commandState is a command of a session as a client sees it.
type commandState struct {
	launcher.Info
	Result *launcher.Result `json:"result,omitempty"`
}

func stateOf(process *launcher.Process) commandState {
	state := commandState{Info: process.Info()}
	if state.ExitCode != nil {
		state.Result, _ = process.Wait() // the result holds the error
	}
	return state
}

func listCommands(w http.ResponseWriter, _ *http.Request, s *session) error {
	commands := []launcher.Info{}
	for _, process := range s.sandbox.Processes() {
		commands = append(commands, process.Info())
	}
	return answer(w, http.StatusOK, map[string][]launcher.Info{"runs": commands})
}

// onCommand gives a handler the command that its path names.
func (s *Server) onCommand(handle func(http.ResponseWriter, *http.Request, *launcher.Process) error) handler {
	return s.inSession(func(w http.ResponseWriter, r *http.Request, entered *session) error {
		id := r.PathValue("run")
		process := entered.sandbox.Process(id)
		if process == nil {
			return notFound.because("the session has no command %.128q; it keeps only the latest that have ended", id)
		}
		return handle(w, r, process)
	})
}

func showCommand(w http.ResponseWriter, r *http.Request, process *launcher.Process) error {
	query, err := parseQuery(r, "wait")
	if err != nil {
		return err
	}
	wait, err := parseWait(query.Get("wait"))
	if err != nil {
		return err
	}
	select {
	case <-process.Returned():
	case <-time.After(wait):
	case <-r.Context().Done():
	}
	return answer(w, http.StatusOK, stateOf(process))
}

func parseWait(text string) (time.Duration, error) {
	if text == "" || text == "0" {
		return 0, nil
	}
	wait, err := policies.ParseDuration(text)
	if err != nil || wait < 0 || wait > maxWait {
		return 0, badRequest.because("wait must be a duration such as 30s, of at most %.0fm, not %.80q", maxWait.Minutes(), text)
	}
	return wait, nil
}

func parseOffset(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	offset, err := strconv.ParseInt(text, 10, 64)
	if err != nil || offset < 0 {
		return 0, badRequest.because("offset must be a count of bytes, not %.80q", text)
	}
	return offset, nil
}

type outputPart struct {
	Data       string `json:"data"`
	Exact      []byte `json:"data_base64,omitempty"`
	Offset     int64  `json:"offset"`
	NextOffset int64  `json:"next_offset"`
	Ended      bool   `json:"ended"`
}

func readOutput(w http.ResponseWriter, r *http.Request, process *launcher.Process) error {
	query, err := parseQuery(r, "offset", "wait")
	if err != nil {
		return err
	}
	offset, err := parseOffset(query.Get("offset"))
	if err != nil {
		return err
	}
	wait, err := parseWait(query.Get("wait"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	return answer(w, http.StatusOK, partOf(waitForCharacters(ctx, process, offset)))
}

// waitForCharacters leaves an unfinished last character for the next read, as
// JSON would spoil it. If there is nothing else, it waits for the rest.
func waitForCharacters(ctx context.Context, process *launcher.Process, offset int64) launcher.Output {
	for {
		output := process.Output(ctx, offset)
		whole := capture.WholeCharacters(output.Data)
		if output.Ended {
			return output
		}
		if whole > 0 || ctx.Err() != nil {
			output.Data = output.Data[:whole]
			return output
		}
		process.Output(ctx, output.Offset+int64(len(output.Data)))
	}
}

func partOf(output launcher.Output) outputPart {
	part := outputPart{Data: string(output.Data), Offset: output.Offset, NextOffset: output.Offset + int64(len(output.Data)), Ended: output.Ended}
	if !utf8.Valid(output.Data) {
		part.Exact = output.Data
	}
	return part
}

type inputRequest struct {
	Data       string `json:"data"`
	DataBase64 string `json:"data_base64"`
	Close      bool   `json:"close"`
}

func sendInput(w http.ResponseWriter, r *http.Request, process *launcher.Process) error {
	request, err := decode[inputRequest](w, r)
	if err != nil {
		return err
	}
	data, err := textOrBase64("data", request.Data, request.DataBase64)
	if err != nil {
		return err
	}
	return drive(w, r, process, func(ctx context.Context) error {
		if len(data) == 0 && request.Close {
			return process.CloseInput(ctx)
		}
		if err := process.Input(ctx, data); err != nil || !request.Close {
			return err
		}
		return process.CloseInput(ctx)
	})
}

func resizeTerminal(w http.ResponseWriter, r *http.Request, process *launcher.Process) error {
	request, err := decode[terminalSize](w, r)
	if err != nil {
		return err
	}
	size, err := request.checked()
	if err != nil {
		return badRequest.because("%v", err)
	}
	return drive(w, r, process, func(context.Context) error { return process.Resize(size) })
}

type signalRequest struct {
	Signal string `json:"signal"`
}

func sendSignal(w http.ResponseWriter, r *http.Request, process *launcher.Process) error {
	request, err := decode[signalRequest](w, r)
	if err != nil {
		return err
	}
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(request.Signal), "SIG"))
	if signal == 0 {
		return badRequest.because("signal must be a name such as INT or SIGTERM, not %.80q", request.Signal)
	}
	return drive(w, r, process, func(context.Context) error { return process.Signal(signal) })
}

// drive does something to a command once it runs. A tool that does not read
// its input must not hold the request for ever.
func drive(w http.ResponseWriter, r *http.Request, process *launcher.Process, action func(context.Context) error) error {
	stalled := conflict.because("the command has not read its input for %v; it may have got a part", clientPatience)
	ctx, cancel := context.WithTimeoutCause(r.Context(), clientPatience, stalled)
	defer cancel()
	select {
	case <-process.Started():
	case <-ctx.Done():
		return conflict.because("the command has not started; it may be waiting for approval")
	}
	if err := action(ctx); err != nil {
		return conflict.because("%v", err)
	}
	return answer(w, http.StatusOK, commandState{Info: process.Info()})
}

func killCommand(w http.ResponseWriter, _ *http.Request, process *launcher.Process) error {
	process.Kill()
	return answer(w, http.StatusOK, stateOf(process))
}
