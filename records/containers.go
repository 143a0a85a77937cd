package records

// This file reads records as other programs leave them: compressed by log
// rotation, or gathered and indented by jq.

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
)

const (
	bufferBytes = 64 << 10
	sniffBytes  = 256
	jsonSpace   = " \t\r\n"
)

// unwrap undoes one layer of gzip, and drops a byte order mark.
func unwrap(r io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(r, bufferBytes)
	if start, _ := in.Peek(2); string(start) == "\x1f\x8b" {
		plain, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReaderSize(plain, bufferBytes)
	}
	const byteOrderMark = "\ufeff"
	if start, _ := in.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = in.Discard(len(byteOrderMark)) // they are in the buffer
	}
	return in, nil
}

// spansLines reports whether the input starts as an array of objects, or as an
// indented object. No file of ours does, even one whose first line is torn.
func spansLines(in *bufio.Reader) bool {
	// Our own lines are known at once, so a reader of a pipe waits for no more.
	if start, _ := in.Peek(2); string(start) == `{"` {
		return false
	}
	start, _ := in.Peek(sniffBytes)
	start = bytes.TrimLeft(start, jsonSpace)
	if len(start) < 2 {
		return false
	}
	next := bytes.TrimLeft(start[1:], jsonSpace)
	if start[0] == '[' {
		return bytes.HasPrefix(next, []byte("{")) || bytes.HasPrefix(next, []byte("]"))
	}
	return start[0] == '{' && (start[1] == '\n' || start[1] == '\r') && bytes.HasPrefix(next, []byte(`"`))
}

// readValues yields the values of arrays, or those that follow one another.
// Unlike a json.Decoder, it bounds each one and knows its line.
func readValues(in *bufio.Reader, yield func(Record, error) bool) {
	s := valueScanner{in: in, line: 1}
	for {
		err := s.skipSeparators()
		if errors.Is(err, io.EOF) && !s.inArray {
			return
		}
		line := s.line
		var value []byte
		if err == nil {
			value, err = s.readValue()
		}
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			yield(Record{}, &LineError{line, cutShort})
			return
		case err != nil:
			yield(Record{}, err)
			return
		case !yieldLine(value, line, false, yield):
			return
		}
	}
}

type valueScanner struct {
	in      *bufio.Reader
	line    int
	inArray bool
	value   []byte
}

func (s *valueScanner) skipSeparators() error {
	for {
		c, err := s.in.ReadByte()
		switch {
		case err != nil:
			return err
		case c == '\n':
			s.line++
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c != ',' && c != ' ' && c != '\t' && c != '\r':
			return s.in.UnreadByte()
		}
	}
}

// readValue consumes a whole value, but stops keeping it once it is too long.
func (s *valueScanner) readValue() ([]byte, error) {
	s.value = s.value[:0]
	depth := 0
	quoted := false
	escaped := false
	for {
		c, err := s.in.ReadByte()
		if err != nil {
			return nil, err
		}
		endsScalar := depth == 0 && !quoted && (c == ',' || c == ']' || c == '\n')
		if endsScalar && len(s.value) > 0 {
			return s.value, s.in.UnreadByte()
		}
		if len(s.value) <= maxLineBytes {
			s.value = append(s.value, c)
		}
		switch {
		case c == '\n':
			s.line++
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case quoted:
			escaped = c == '\\'
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
			if depth <= 0 {
				return s.value, nil
			}
		}
	}
}
