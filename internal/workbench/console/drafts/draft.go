// Package drafts checks, questions and saves policies and guardrails whose text is still
// being edited.
package drafts

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/policies"
)

// maxRuleFiles bounds those of one draft.
const maxRuleFiles = 128

// Invalid is a request that makes no sense.
type Invalid string

func (i Invalid) Error() string { return string(i) }

// File is a file's text, as an editor has it.
type File struct {
	Path string `json:"path"`
	Text string `json:"text"`
	// Version is that of the file which the text started from. It is empty for a new file.
	Version string `json:"version"`
}

// Draft is a policy, with the Cedar files that it names.
type Draft struct {
	File
	Rules []File `json:"rules"`
}

// saved is a file as it is on the disk. Its text is nil if there is none.
type saved struct{ policies.Source }

func readSaved(path string) (saved, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return saved{policies.Source{Name: path}}, nil
	case err != nil:
		return saved{}, err
	case !info.Mode().IsRegular():
		return saved{}, Invalid(fmt.Sprintf("%q is not a regular file", path))
	}
	source, err := policies.ReadSource(path)
	return saved{source}, err
}

func (s saved) version() string {
	if s.Text == nil {
		return ""
	}
	sum := sha256.Sum256(s.Text)
	return hex.EncodeToString(sum[:])
}

func (s saved) forEditing() File { return File{Path: s.Name, Text: s.Plain(), Version: s.version()} }

// respell gives edited text the line endings that the file had.
func (s saved) respell(text string) []byte {
	if strings.Contains(string(s.Text), "\r\n") {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
	}
	return []byte(text)
}

// Read returns a saved policy as a draft. It need not be valid.
func Read(path string) (Draft, error) {
	file, err := readSaved(path)
	if err != nil {
		return Draft{}, err
	}
	d := Draft{File: file.forEditing(), Rules: []File{}}
	for _, name := range file.ruleFiles() {
		if rules, err := readSaved(name); err == nil && rules.Text != nil {
			d.Rules = append(d.Rules, rules.forEditing())
		}
	}
	return d, nil
}

// ruleFiles lists the Cedar files that a saved policy names. A tool may have written
// a policy that lies in its workdir, so a file of any other kind is never opened for it.
func (s saved) ruleFiles() (names []string) {
	if s.Text == nil {
		return nil
	}
	s.Rules = func(path string) (string, error) {
		if isCedar(path) && !slices.Contains(names, path) {
			names = append(names, path)
		}
		return "", nil
	}
	_, _ = s.Examine()
	return names
}

// isCedar goes by the file that a name leads to as well.
func isCedar(path string) bool {
	named := func(name string) bool { return strings.EqualFold(filepath.Ext(name), ".cedar") }
	return named(path) && named(fsrules.Resolve(path))
}

// source reads no file but Cedar's, whose text an error may quote.
func (d Draft) source() policies.Source {
	return policies.Source{Name: d.Path, Text: []byte(d.Text), Rules: func(path string) (string, error) {
		if i := slices.IndexFunc(d.Rules, func(f File) bool { return f.Path == path }); i >= 0 {
			return d.Rules[i].Text, nil
		}
		if !isCedar(path) {
			return "", fmt.Errorf("the console opens only rules whose file's name ends in .cedar, and not %q", path)
		}
		file, err := readSaved(path)
		if err == nil && file.Text == nil {
			err = fmt.Errorf("cannot read the rules: there is no file %q", path)
		}
		return file.Plain(), err
	}}
}

// Load returns the policy that the draft would be.
func (d Draft) Load() (*policies.Policy, error) {
	if len(d.Rules) > maxRuleFiles {
		return nil, Invalid(fmt.Sprintf("a draft has at most %d files of rules", maxRuleFiles))
	}
	return d.source().Load()
}

// Save writes the files that differ, if the draft is valid and none has changed since it
// was read. It returns those that it wrote, even with an error.
func (d Draft) Save(where Place) (written []string, err error) {
	report := d.Check(where)
	if !report.Valid {
		return nil, policies.Problems(report.Errors)
	}
	edits, err := d.edits()
	if err != nil {
		return nil, err
	}
	// The rules go first, or a run could meet a policy that names a file which is not there yet.
	for _, e := range slices.Backward(edits) {
		if err := policyfile.ReplacePath(e.before.Name, e.before.Text, e.before.respell(e.text)); err != nil {
			return written, fmt.Errorf("%s: %w", e.before.Name, err)
		}
		written = append(written, e.before.Name)
	}
	return written, nil
}

type edit struct {
	before saved
	text   string
}

// edits lists the files that saving would change, the policy's own first.
func (d Draft) edits() (all []edit, err error) {
	named := saved{policies.Source{Name: d.Path, Text: []byte(d.Text)}}.ruleFiles()
	for i, f := range append([]File{d.File}, d.Rules...) {
		if i > 0 && !slices.Contains(named, f.Path) {
			continue
		}
		before, err := readSaved(f.Path)
		switch {
		case err != nil:
			return nil, err
		case before.version() != f.Version:
			return nil, fmt.Errorf("%s: %w", f.Path, policyfile.ErrChanged)
		case before.Text == nil || before.Plain() != f.Text:
			all = append(all, edit{before, f.Text})
		}
	}
	return all, nil
}
