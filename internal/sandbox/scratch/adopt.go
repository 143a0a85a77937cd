package scratch

import "path/filepath"

// Adopt lists an entry that was made for the workdir outside any run.
func (t *Tmp) Adopt(entry string) error {
	if _, err := t.make(partFor(filepath.Dir(entry))); err != nil {
		return err
	}
	return t.Note(entry)
}
