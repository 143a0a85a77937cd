package policies

import (
	"cmp"
	"time"
)

// Undo says how much of what runs changed is kept. The zero value is the default.
type Undo struct {
	Off     bool // undo: false keeps no old contents
	Keep    time.Duration
	MaxSize int64 // bytes
}

const (
	defaultUndoKeep = 7 * 24 * time.Hour
	defaultUndoSize = 2 << 30
)

// KeepFor returns how long a run stays in the store.
func (u Undo) KeepFor() time.Duration { return cmp.Or(u.Keep, defaultUndoKeep) }

// MaxBytes returns the size of one workdir's store.
func (u Undo) MaxBytes() int64 { return cmp.Or(u.MaxSize, defaultUndoSize) }

func (l *layer) readUndo(v value) {
	l.hasUndo = v.written()
	if !v.isMap() {
		l.Undo.Off = v.written() && !v.require().flag()
		return
	}
	s := v.section()
	l.Undo.Keep = quantity(s.get("keep"), ParseDuration)
	l.Undo.MaxSize = quantity(s.get("max_size"), ParseSize)
	s.close()
}

// addUndo takes, of the values that the files give, the one that keeps most.
func (l *layer) addUndo(more *layer) {
	if !more.hasUndo {
		return
	}
	l.Undo.Off = more.Undo.Off && (l.Undo.Off || !l.hasUndo)
	l.Undo.Keep = max(l.Undo.Keep, more.Undo.Keep)
	l.Undo.MaxSize = max(l.Undo.MaxSize, more.Undo.MaxSize)
	l.hasUndo = true
}

type undoDocument struct {
	Keep    string `json:"keep,omitempty" yaml:"keep,omitempty"`
	MaxSize string `json:"max_size,omitempty" yaml:"max_size,omitempty"`
}

// document leaves the default out, so that a policy without the key keeps its
// hash, to which remembered approvals are bound.
func (u Undo) document() any {
	switch {
	case u.Off:
		return false
	case u == Undo{}:
		return nil
	}
	return undoDocument{Keep: spell(u.Keep, time.Duration.String), MaxSize: spell(u.MaxSize, formatSize)}
}
