package history

import (
	"errors"
	"io/fs"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// The broker calls these just before it makes a change.

// touchInterval is how exactly the record has the time of a path's last change.
const touchInterval = int64(20 * time.Millisecond)

// Target is a path that is about to change.
type Target struct {
	Path string
	FD   int // what it holds, or -1
	// Owned says that the tool's user is known to own the directory, and the file if there is one.
	Owned bool
	// By names the process that asks. It is called only if that is needed.
	By func() (binary string, pid int)
}

// change runs note with the target's state, and writes what that adds.
func (r *Recorder) change(t Target, note func(now *State)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.run.sealed || r.run.DryRun {
		return
	}
	now, err := r.stateBefore(t)
	if err != nil {
		r.noteMissing()
	} else {
		note(now)
	}
	r.flush()
}

// stateBefore leaves out the extended attributes, which are slow to list, if the run is
// in the middle of changing the file. Its state is then neither stored nor compared.
func (r *Recorder) stateBefore(t Target) (*State, error) {
	e := r.run.entries[t.Path]
	if e == nil || !e.unsettled {
		return stateOf(t.FD)
	}
	now, err := stateWithoutXattrs(t.FD)
	if len(r.byFile[now.id()]) > 0 {
		return stateOf(t.FD) // it may have been settled under another name
	}
	return now, err
}

// Touching comes before a change that loses no content: a path is filled, a
// file gets another name, or its mode, owner, times or attributes are set.
func (r *Recorder) Touching(t Target) {
	r.change(t, func(now *State) { r.touch(t, now, false) })
}

// TouchingPrivate is Touching for a private file, which may have a recorded name too.
func (r *Recorder) TouchingPrivate(private Target) { r.change(private, r.unsettleNamesOf) }

// Writing comes before a regular file is truncated or opened for writing. Writes
// cannot be trapped, so this is the last chance to save it.
func (r *Recorder) Writing(t Target) {
	r.change(t, func(now *State) {
		r.touch(t, now, r.mustSave(t, now) && isOpenForWriting(t.FD))
		// A new name may be that of an old file, which has come by way of a cache.
		if r.run.originals[now.ID] == nil && now.Links > 1 {
			r.searchOtherNames(t, now)
		}
		r.saveCopy(t, now, true)
	})
}

// maxSearches bounds the files whose other names one run looks for.
const maxSearches = 32

// WritingPrivate comes before a private file that has other names is opened for
// writing. One of those may be in the workdir, as pnpm and uv link files there
// from their caches. Few programs write to such a file, so a search is affordable.
func (r *Recorder) WritingPrivate(private Target) {
	r.change(private, func(now *State) {
		r.unsettleNamesOf(now)
		if r.run.originals[now.ID] != nil {
			r.saveCopy(private, now, true)
			return
		}
		r.searchOtherNames(private, now)
	})
}

// searchOtherNames saves a file that is about to be written, if the workdir has it too.
func (r *Recorder) searchOtherNames(t Target, now *State) {
	if r.searched[now.ID] || r.madeHere[now.ID] || isBornAfter(t.FD, r.run.Started) {
		return
	}
	if len(r.searched) == maxSearches {
		r.noteMissing()
		return
	}
	r.searched[now.ID] = true
	offThread(func() { r.writeOtherNames(t, now.ID) })
}

func (r *Recorder) writeOtherNames(written Target, id string) {
	sawAll := eachRegularFile(string(r.run.Workdir), func(t Target, now *State) {
		if now.ID == id && !r.isPrivate(t.Path) {
			t.By = written.By
			r.touch(t, now, false)
			r.saveCopy(t, now, true)
		}
	})
	if !sawAll {
		r.noteMissing()
	}
}

// isPrivate is for a workdir that holds sandboxd's state.
func (r *Recorder) isPrivate(name string) bool { return paths.Within(name, r.run.store.state()) }

// Removing calls remove, which takes the target's name from what it holds.
func (r *Recorder) Removing(t Target, remove func() error) error {
	var linked *State
	r.change(t, func(now *State) {
		isOpen := r.mustSave(t, now) && isOpenForWriting(t.FD)
		r.touch(t, now, isOpen)
		if now.isRegular() && now.Links > 1 && r.run.originals[now.ID] == nil {
			r.noteMadeHere(now.ID)
		}
		// A link keeps the bytes for nothing, but only if nothing else can change them.
		if r.mustSave(t, now) && now.Links == 1 && !isOpen && r.saveLink(t, now) {
			linked = now
			return
		}
		r.saveCopy(t, now, false)
	})
	err := remove()
	if err != nil && linked != nil {
		r.change(Target{FD: -1}, func(*State) { r.dropSaved(linked.ID) })
	}
	return err
}

// MadeUnnamed is told of a file that had no name, and is about to get its first.
func (r *Recorder) MadeUnnamed(fd int) {
	r.change(Target{FD: fd}, func(now *State) { r.noteMadeHere(now.ID) })
}

func (r *Recorder) noteMadeHere(id string) {
	if len(r.madeHere) == maxEntries {
		clear(r.madeHere) // a descriptor is seldom kept for so long
	}
	r.madeHere[id] = true
}

// MayChangeNameless reports whether a file may be changed through a descriptor,
// when it has lost the name that it was opened by and has another. That other name
// may be the store's, or one that no record would mention. Only a new file is safe.
func (r *Recorder) MayChangeNameless(fd int) (may bool) {
	r.change(Target{FD: fd}, func(now *State) {
		may = r.madeHere[now.ID]
		r.unsettleNamesOf(now)
	})
	return may || r.run.DryRun
}

// touch notes that a path is about to change. isOpen says that someone else has it open for writing.
func (r *Recorder) touch(t Target, now *State, isOpen bool) {
	defer r.unsettleNamesOf(now)
	e := r.run.entries[t.Path]
	if e != nil {
		r.touchAgain(e, line{Open: isOpen, Disturbed: !e.unsettled && !now.looksLike(e.after)})
		return
	}
	if !r.hasRoom() {
		return
	}
	binary, pid := t.By()
	r.mark()
	r.add(&line{
		Kind: lineBefore, Path: Text(t.Path), State: now, Time: time.Now().UnixNano(),
		Binary: Text(binary), PID: pid, Hidden: r.hides(t.Path) || !t.Owned && r.isClosed(t.Path), Open: isOpen,
	})
	r.settleLater()
}

func (r *Recorder) touchAgain(e *entry, l line) {
	l.Kind = lineTouch
	l.Path = Text(e.path)
	l.Time = time.Now().UnixNano()
	isNews := !e.unsettled || l.Open || l.Time-e.last > touchInterval
	if isNews && (r.recordBytes < maxRecordBytes || !e.unsettled) {
		r.add(&l)
		r.settleLater()
	}
}

// unsettleNamesOf is for a file with several names, where a change by one is a change to all.
func (r *Recorder) unsettleNamesOf(now *State) {
	if !now.isRegular() {
		return
	}
	for _, e := range r.byFile[now.ID] {
		if !e.unsettled && e.after.id() == now.ID {
			r.touchAgain(e, line{Disturbed: !now.looksLike(e.after)})
		}
	}
}

// offThread runs work with the supervisor's own rights. The broker's thread has
// only the tool's, and every other goroutine runs on another thread.
func offThread(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
}

// withOwnRights runs work on the store, which is closed to a tool that runs as another user.
func withOwnRights(work func() error) error {
	err := work()
	if errors.Is(err, fs.ErrPermission) {
		offThread(func() { err = work() })
	}
	return err
}
