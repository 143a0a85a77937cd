package policies

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Source is a policy file that has been read, and perhaps edited since, or a preset.
type Source struct {
	// Name is the file's path, from which the files that it names are found, or a preset's name.
	Name string `json:"name"`
	// Text is nil for a preset.
	Text []byte `json:"text"`
	// Rules, if set, supplies the Cedar files that the text names, by absolute path.
	Rules func(path string) (string, error) `json:"-"`
}

// ReadSource reads a file. For a preset's name there is nothing to read. Any error is a Problems.
func ReadSource(name string) (Source, error) {
	if _, _, isPreset := presetText(name); isPreset {
		return Source{Name: name}, nil
	}
	text, err := readFile(name)
	if err != nil {
		return Source{}, Problems{unreadable(name, err)}
	}
	return Source{Name: name, Text: text}, nil
}

// Load is the package's Load for this one source. A fragment is added to the default policy.
func (s Source) Load() (*Policy, error) {
	l, problems := s.read()
	if l.fragment && l.reference == "" {
		strict, _ := readSource(defaultPreset)
		return finish([]*layer{strict, l}, problems)
	}
	return finish([]*layer{l}, problems)
}

// Examine is the package's Examine for this source.
func (s Source) Examine() (*Policy, Problems) { return examine(s.read()) }

func (s Source) read() (*layer, Problems) {
	if s.Text == nil {
		return readSource(s.Name)
	}
	absolute, err := filepath.Abs(s.Name)
	if err != nil {
		return &layer{}, Problems{unreadable(s.Name, err)}
	}
	l, problems := (&decoder{file: s.Name, rules: s.Rules}).readLayer(s.Text, "")
	l.Files = append([]string{absolute}, l.Files...)
	l.file = absolute
	l.texts = fmt.Sprintf("%x", sha256.Sum256(s.Text))
	return l, problems
}

// Plain returns the text as an editor would show it: UTF-8, with no mark and no carriage returns.
func (s Source) Plain() string {
	return strings.ReplaceAll(strings.TrimPrefix(toUTF8(s.Text), "\ufeff"), "\r\n", "\n")
}

// Digest changes with the text of any file that the policy was read from, and with nothing else.
func (p *Policy) Digest() string {
	sum := sha256.New()
	fmt.Fprintln(sum, p.texts)
	for _, file := range slices.Concat(p.ToolPolicy.Rules, p.ToolPolicy.Guardrails) {
		fmt.Fprintf(sum, "%q\n", file.Text)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
