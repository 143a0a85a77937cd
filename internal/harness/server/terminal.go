package server

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/sandboxd/sandboxd/launcher"
)

type terminalSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

func (t terminalSize) checked() (launcher.TerminalSize, error) {
	if t.Rows == 0 || t.Columns == 0 {
		return launcher.TerminalSize{}, errors.New("a terminal needs both rows and columns, from 1 to 65535")
	}
	return launcher.TerminalSize(t), nil
}

// terminalOption is a request's tty: true, false or a size.
type terminalOption struct {
	size *launcher.TerminalSize // nil for no terminal
}

func (t *terminalOption) UnmarshalJSON(text []byte) error {
	switch string(text) {
	case "false", "null":
		return nil
	case "true":
		t.size = &launcher.TerminalSize{}
		return nil
	}
	var given terminalSize
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&given) != nil {
		return errors.New(`tty must be true, false or a size such as {"rows": 24, "columns": 80}`)
	}
	size, err := given.checked()
	t.size = &size
	return err
}
