// Package patch shows what a run changed, as a patch that git apply takes.
//
// Names and contents are a tool's, so they are not trusted: the cost of comparing
// them is bounded, and none can pass for a line of the patch or steer a terminal.
package patch

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

// Options says what to show. The zero value gives the whole patch, byte for byte.
type Options struct {
	// Paths are absolute. If there are any, only changes at or beneath them are shown.
	Paths []string
	// Hides, if set, names further paths whose content must not be shown.
	Hides func(path string) bool
	// Stat gives a line for each file, in place of the patch.
	Stat bool
	// Terminal is for a reader, and not for git. It makes control and direction
	// characters visible, and only names a binary file.
	Terminal bool
	// Color adds a terminal's colours.
	Color bool
	// UTF8 treats any other text as binary, so that the patch stays exact inside JSON.
	UTF8 bool
	// MaxBytes bounds the output, but for a last line that says what was cut. Zero is no bound.
	MaxBytes int
}

// ErrTruncated means that Write wrote only the files that fit in MaxBytes, and a
// line that says so. What it wrote is good to show.
var ErrTruncated = errors.New("the patch is too long to show whole")

// File sums up one path's part in a patch.
type File struct {
	records.Change
	// Added and Removed count lines.
	Added   int  `json:"added"`
	Removed int  `json:"removed"`
	Binary  bool `json:"binary,omitempty"`
	// Omitted says why the patch leaves the change out, if it does.
	Omitted string `json:"omitted,omitempty"`
}

// Files lists the changes that Write would show or name.
func Files(run *history.Run, options Options) []File {
	p := newPlan(run, options)
	files := make([]File, 0, len(p.edits))
	for _, e := range p.edits {
		files = append(files, p.summarize(e))
	}
	return files
}

// Write writes a run's patch, with names relative to its workdir. What git cannot
// apply is named first, in lines that start with "#".
func Write(w io.Writer, run *history.Run, options Options) error {
	p := newPlan(run, options)
	out := &output{to: w, maxBytes: options.MaxBytes}
	for _, note := range p.notes() {
		out.add(p.noteLine(note))
	}
	if options.Stat {
		p.writeStat(out)
	} else {
		p.writeSections(out)
	}
	return out.finish()
}

func (p *plan) writeSections(out *output) {
	for _, e := range p.edits {
		if out.err != nil {
			return
		}
		if e.omitted != "" {
			continue
		}
		if p.isExhausted() {
			out.cut++
			continue
		}
		out.add(p.section(e))
	}
}

// output takes whole parts, since git refuses a patch that ends in the middle of one.
type output struct {
	to                io.Writer
	maxBytes, written int
	cut               int // how many parts did not fit
	err               error
}

func (o *output) add(part []byte) {
	if o.maxBytes > 0 && o.written+len(part) > o.maxBytes {
		o.cut++
		return
	}
	if o.err == nil {
		o.written += len(part)
		_, o.err = io.Copy(o.to, bytes.NewReader(part))
	}
}

func (o *output) finish() error {
	if o.err != nil || o.cut == 0 {
		return o.err
	}
	_, err := fmt.Fprintf(o.to, "# Too long to show: %s left out. See sandboxd diff.\n", counted(o.cut, "change"))
	if err != nil {
		return err
	}
	return ErrTruncated
}

func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
