package doctor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"golang.org/x/sys/unix"
)

const maxSettingsBytes = 4 << 20

// settings is one file of a harness's. Its keys are matched exactly, as the
// harness matches them: a checkout must not get a different answer from us.
type settings struct {
	file string
	tree any
}

type handler struct {
	Name, Command string
	Timeout       float64
	StatusMessage string
	Async         bool
}

// settingsReader keeps the first error, since any file could change the answer.
type settingsReader struct {
	harness string
	err     error
}

// read gives a file that is absent as empty.
func (r *settingsReader) read(file string) settings {
	s := settings{file: file}
	data, err := readSettings(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return s
	}
	if err == nil && len(bytes.TrimSpace(data)) > 0 {
		s.tree, err = r.decode(file, data)
	}
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", file, err)
	}
	return s
}

func (r *settingsReader) decode(file string, data []byte) (tree any, err error) {
	if filepath.Ext(file) == ".toml" {
		err = toml.Unmarshal(data, &tree)
		return tree, err
	}
	if r.harness == "gemini" { // it allows comments
		data, err = hujson.Standardize(append(data, '\n'))
		if err != nil {
			return nil, err
		}
	}
	err = json.Unmarshal(data, &tree)
	return tree, err
}

// readSettings does not wait for a FIFO, which a checkout's link could lead to.
func readSettings(file string) ([]byte, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSettingsBytes {
		return nil, fmt.Errorf("it is not a file of at most %d MiB", maxSettingsBytes>>20)
	}
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSettingsBytes))
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// lookUp returns the value under some keys, and whether there is one of that type.
func lookUp[T any](tree any, keys ...string) (T, bool) {
	for _, key := range keys {
		table, _ := tree.(map[string]any)
		tree = table[key]
	}
	value, ok := tree.(T)
	return value, ok
}

// valueAt is lookUp where absent means zero.
func valueAt[T any](tree any, keys ...string) T {
	value, _ := lookUp[T](tree, keys...)
	return value
}

// decidingSwitch returns a switch from the first file that sets it, and that file.
func decidingSwitch(strongestFirst []settings, keys ...string) (on bool, file string) {
	for _, s := range strongestFirst {
		if on, ok := lookUp[bool](s.tree, keys...); ok {
			return on, s.file
		}
	}
	return false, ""
}

// findHook returns our handler in the first file that has one.
func (r *settingsReader) findHook(event string, files ...settings) *installedHook {
	for _, s := range files {
		for groupIndex, group := range valueAt[[]any](s.tree, "hooks", event) {
			for index, entry := range valueAt[[]any](group, "hooks") {
				hook := &installedHook{file: s.file, handler: handlerOf(entry), groupIndex: groupIndex, index: index}
				if matcher, ok := lookUp[string](group, "matcher"); ok {
					hook.matcher = &matcher
				}
				// Nobody waits for the answer of an async hook.
				if !hook.Async && strings.Contains(hook.Command, " hook "+r.harness+" ") && strings.Contains(hook.Command, " --workdir") {
					return hook
				}
			}
		}
	}
	return nil
}

func handlerOf(entry any) handler {
	return handler{
		Name:          valueAt[string](entry, "name"),
		Command:       valueAt[string](entry, "command"),
		Timeout:       valueAt[float64](entry, "timeout") + float64(valueAt[int64](entry, "timeout")), // JSON's or TOML's
		StatusMessage: valueAt[string](entry, "statusMessage"),
		Async:         valueAt[bool](entry, "async"),
	}
}
