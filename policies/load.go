package policies

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// Load reads each source, a file or a preset's name, and merges them. With no
// sources it loads the strict preset. Any error is a Problems.
//
// A preset's name always means the preset, so that a tool cannot widen its next
// run by leaving a file called "strict" in the workdir; "./strict" is the file.
func Load(sources ...string) (*Policy, error) { return finish(readSources(sources)) }

func readSources(sources []string) ([]*layer, Problems) {
	if len(sources) == 0 {
		return []*layer{{}}, nil
	}
	if len(sources) > maxSources {
		return []*layer{{}}, Problems{{File: sources[maxSources], Message: fmt.Sprintf("more than %d policies were given", maxSources)}}
	}
	var layers []*layer
	var problems Problems
	for _, source := range union(nil, sources...) {
		l, errs := readSource(source)
		layers = append(layers, l)
		problems = append(problems, errs...)
	}
	return layers, problems
}

// Parse is Load for one file that is already in memory. Messages call it name.
func Parse(name string, data []byte) (*Policy, error) {
	l, problems := read(name, data, "")
	return finish([]*layer{l}, problems)
}

// Examine checks one source. Unlike Load, it accepts a fragment on its own. The
// policy is as much as could be understood, with its warnings, and is not for running.
func Examine(source string) (*Policy, Problems) { return examine(readSource(source)) }

func examine(l *layer, problems Problems) (*Policy, Problems) {
	layers, unfilled := expand([]*layer{l})
	p, errs := merge(layers)
	return p, slices.Concat(problems, unfilled, errs)
}

func finish(layers []*layer, problems Problems) (*Policy, error) {
	layers, errs := expand(layers)
	return mergeAll(layers, append(problems, errs...))
}

// expand adds the files and presets that the layers name.
func expand(layers []*layer) ([]*layer, Problems) {
	layers, unread := withExtended(layers)
	layers, unfilled := withPresets(layers)
	return layers, append(unread, unfilled...)
}

func mergeAll(layers []*layer, problems Problems) (*Policy, error) {
	if !slices.ContainsFunc(layers, func(l *layer) bool { return !l.fragment || l.reference != "" }) {
		problems = append(problems, layers[0].at.problem(
			"this is a fragment (it has preset and no version), which adds to another policy", `give "--policy strict" before it`))
	}
	p, errs := merge(layers)
	problems = append(problems, errs...)
	if len(problems) > 0 {
		return nil, problems
	}
	p.Offline = slices.ContainsFunc(layers, func(l *layer) bool { return l.reference != "" && l.at.file == offlinePreset })
	return p, nil
}

// withPresets puts the presets that each layer names before it, so that a
// file's own variables win. A preset is taken once, however often it is named.
func withPresets(layers []*layer) (all []*layer, problems Problems) {
	taken := map[string]bool{}
	var add func(l *layer)
	add = func(l *layer) {
		if l.reference != "" && taken[l.reference] {
			return
		}
		taken[l.reference] = true
		for _, reference := range l.presets {
			if !taken[reference] {
				preset, errs := readSource(reference)
				problems = append(problems, errs...)
				add(preset)
			}
		}
		all = append(all, l)
	}
	for _, l := range layers {
		add(l)
	}
	return all, append(problems, checkOffline(all)...)
}

func readSource(source string) (*layer, Problems) {
	if name, data, ok := presetText(source); ok {
		return read(name, data, source)
	}
	file, err := ReadSource(source)
	if problems, failed := errors.AsType[Problems](err); failed {
		return &layer{}, problems
	}
	return file.read()
}

// readFile stops just past the size limit, since the file may be an endless pipe.
func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// readRegular reads a file that another names. A FIFO in its place must not hold up the run.
func readRegular(name string, limit, flags int) ([]byte, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", name)
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(data) > limit {
		err = fmt.Errorf("%q is larger than %d KiB", name, limit>>10)
	}
	return data, err
}

func unreadable(source string, err error) Problem {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	problem := Problem{File: source, Message: "cannot read the policy: " + err.Error()}
	if name, _, ok := strings.Cut(source, ":"); ok && errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(name, "/.") {
		return unknownPreset(name)[0] // its parameters may hold a password
	}
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(source, "/.") {
		problem.Message = fmt.Sprintf("there is no preset or file called %q", source)
		problem.Hint = suggest(source, presetNames())
	}
	return problem
}
