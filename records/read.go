package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

// maxLineBytes leaves room for a full command line beside a large policy.
const maxLineBytes = 8 << 20

const cutShort = "the file is cut short"

// Record is one record of a file. At most one pointer is set; none is for a
// type that a later release added.
type Record struct {
	Header
	Line      int // counted from 1
	Start     *RunStart
	Violation *Violation
	Decision  *Violation // a record of the type "decision", which is not a violation
	Activity  *Activity
	Approval  *Approval
	Reload    *PolicyReload
	End       *RunEnd
}

// LineError says why a line, or the torn start of one, was skipped.
type LineError struct {
	Line   int
	Reason string
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Read yields the records of r, holding one line of at most 8 MiB at a time.
// r may be compressed with gzip, and may hold a JSON array or indented records.
// It goes on after a *LineError; any other error is r's, and is the last.
func Read(r io.Reader) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		in, err := unwrap(r)
		switch {
		case err != nil:
			yield(Record{}, err)
		case spansLines(in):
			readValues(in, yield)
		default:
			readLines(in, yield)
		}
	}
}

// Parse decodes one whole line, as a run's writer of records gets it.
func Parse(line []byte) (Record, error) { return decode(line, 1) }

func readLines(in *bufio.Reader, yield func(Record, error) bool) {
	var line []byte
	for number := 1; ; number++ {
		var err error
		line, err = readLine(in, line[:0])
		terminated := err == nil
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF): // of compressed data
			yield(Record{}, &LineError{number, cutShort})
			return
		case !terminated && !errors.Is(err, io.EOF):
			yield(Record{}, err)
			return
		}
		wantsMore := yieldLine(line, number, terminated, yield)
		if !wantsMore || !terminated {
			return
		}
	}
}

// readLine consumes a whole line, but stops keeping it once it is too long.
func readLine(in *bufio.Reader, line []byte) ([]byte, error) {
	for {
		part, err := in.ReadSlice('\n')
		if len(line) <= maxLineBytes {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func yieldLine(line []byte, number int, terminated bool, yield func(Record, error) bool) bool {
	if len(line) > maxLineBytes {
		return yield(Record{}, &LineError{number, "longer than 8 MiB"})
	}
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return true
	}
	record, err := decode(line, number)
	// A crash leaves no newline, so the next run's record lands on the same line.
	// Without a newline nothing was appended, and an object at the end is part of
	// the torn record, where a tool's arguments could pose as a record of ours.
	// See TestReadTakesNoRecordFromInsideATornOne.
	if err != nil && terminated {
		if start := lastObject(line); start > 0 {
			if last, err := decode(line[start:], number); err == nil {
				return yield(decode(line[:start], number)) && yield(last, nil)
			}
		}
	}
	return yield(record, err)
}

// lastObject returns where the object that ends line starts, or -1. It scans
// backwards because a tear may be inside a string, which hides what follows.
func lastObject(line []byte) int {
	depth := 0
	quoted := false
	for i := len(line) - 1; i >= 0; i-- {
		switch c := line[i]; {
		case c == '"':
			if backslashes := i - len(bytes.TrimRight(line[:i], `\`)); backslashes%2 == 0 {
				quoted = !quoted
			}
		case quoted:
		case c == '}':
			depth++
		case c == '{':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

func decode(line []byte, number int) (Record, error) {
	// Our own lines start with their type, which saves parsing each one twice.
	var guess []byte
	if rest, ok := bytes.CutPrefix(line, []byte(`{"v":1,"type":"`)); ok {
		guess, _, _ = bytes.Cut(rest, []byte(`"`))
	}
	record, err := decodeAs(string(guess), line)
	if record.V == 1 && record.Type != string(guess) {
		record, err = decodeAs(record.Type, line)
	}
	_, torn := errors.AsType[*json.SyntaxError](err)
	switch {
	case torn:
		return Record{}, &LineError{number, "torn, or not JSON"}
	case record.V != 0 && record.V != 1:
		return Record{}, &LineError{number, fmt.Sprintf("unknown record version %d", record.V)}
	case record.V == 0 || record.Type == "":
		return Record{}, &LineError{number, `not a record: it needs "v" and "type"`}
	case err != nil:
		return Record{}, &LineError{number, "a field has a value of the wrong type"}
	}
	record.Line = number
	return record, nil
}

func decodeAs(recordType string, line []byte) (r Record, err error) {
	switch recordType {
	case "run_start":
		err = json.Unmarshal(line, &r.Start)
	case "violation":
		err = json.Unmarshal(line, &r.Violation)
	case "decision":
		err = json.Unmarshal(line, &r.Decision)
	case "activity":
		err = json.Unmarshal(line, &r.Activity)
	case "approval":
		err = json.Unmarshal(line, &r.Approval)
	case "policy_reload":
		err = json.Unmarshal(line, &r.Reload)
	case "run_end":
		err = json.Unmarshal(line, &r.End)
	default:
		err = json.Unmarshal(line, &r.Header)
	}
	switch {
	case r.Start != nil:
		r.Header = r.Start.Header
	case r.Violation != nil:
		r.Header = r.Violation.Header
	case r.Decision != nil:
		r.Header = r.Decision.Header
	case r.Activity != nil:
		r.Header = r.Activity.Header
	case r.Approval != nil:
		r.Header = r.Approval.Header
	case r.Reload != nil:
		r.Header = r.Reload.Header
	case r.End != nil:
		r.Header = r.End.Header
	}
	return r, err
}
