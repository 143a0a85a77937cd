package history

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// An undo takes its steps in four passes, and each can be taken again after a kill:
//
//  1. stage: put each file that is to come back beside its place. This is the pass
//     that needs room on the disk, and it destroys nothing.
//  2. clear: remove what must go, deepest first.
//  3. place: make directories and links, and rename the staged files into place.
//  4. set owners, modes and times, deepest first.
//
// Every call is made in a directory that tree has opened, on a name that is not
// followed. So a link that a tool has left leads nowhere.

// restoring is how far an undo has got.
type restoring struct {
	steps                              []*step
	planned, staged, cleared, restored bool
	// halfWritten has the paths whose writing in place has begun, and not ended. Each
	// kill can leave one. The latest is rewriting.
	halfWritten map[Text]bool
	rewriting   Text
}

func (r *restoring) apply(l *line) {
	switch l.Kind {
	case lineStep:
		if l.Step != nil {
			r.steps = append(r.steps, l.Step)
		}
	case linePlanned:
		r.planned = true
	case lineStaged:
		r.staged = true
	case lineCleared:
		r.cleared = true
	case lineRewriting:
		r.noteRewriting(l.Path)
	case lineRestored:
		r.restored = true
	}
}

// noteRewriting takes an empty name as the end of the latest.
func (r *restoring) noteRewriting(name Text) {
	if name == "" {
		delete(r.halfWritten, r.rewriting)
		return
	}
	if r.halfWritten == nil {
		r.halfWritten = map[Text]bool{}
	}
	r.halfWritten[name] = true
	r.rewriting = name
}

func (r *restoring) unfinished() bool { return r.planned && !r.restored }

// restorer takes the steps of one undo.
type restorer struct {
	*Recorder
	files tree
}

// errNotStaged marks a failure that has left the tree as it was.
var errNotStaged = errors.New("nothing was changed")

func (r *restorer) restore() error {
	defer r.files.close()
	progress := &r.run.restoring
	if progress.restored {
		return nil
	}
	steps := progress.steps
	deepestFirst := slices.Clone(steps)
	slices.Reverse(deepestFirst)

	if err := r.each(steps, r.openUp); err != nil {
		return err
	}
	if !progress.staged {
		if err := r.pass(steps, r.stage, lineStaged); err != nil {
			_ = r.each(deepestFirst, r.giveUp) // the first error says more
			return fmt.Errorf("%w: %w", errNotStaged, err)
		}
	}
	if !progress.cleared {
		if err := r.pass(deepestFirst, r.clear, lineCleared); err != nil {
			return err
		}
	}
	if err := r.each(steps, r.place); err != nil {
		return err
	}
	return r.each(deepestFirst, func(s *step) error { return r.setAttributes(s.path(), s.To) })
}

func (r *restorer) each(steps []*step, take func(*step) error) error {
	r.files.forget()
	for _, s := range steps {
		if err := take(s); err != nil {
			return fmt.Errorf("restore %q: %w", s.path(), err)
		}
	}
	return nil
}

// pass takes every step, and then writes down that it has.
func (r *restorer) pass(steps []*step, take func(*step) error, done string) error {
	if err := r.each(steps, take); err != nil {
		return err
	}
	return r.commit(&line{Kind: done})
}

// commit writes a line on which the next steps depend.
func (r *Recorder) commit(l *line) error {
	r.add(l)
	r.flush()
	if !r.isWritten() {
		return errors.New("the store cannot be written; is its disk full?")
	}
	return nil
}

func (r *restorer) openUp(s *step) error {
	if !s.From.isDir() && !s.To.isDir() {
		return nil
	}
	return r.files.with(s.path(), func(fd int, now *State) error {
		if isShut(now) {
			_ = unix.Chmod(fdPath(fd), now.Mode&0o7777|0o700) // another user's may be open to us as it is
		}
		return nil
	})
}

func (r *restorer) giveUp(s *step) error {
	if s.Last {
		_ = r.unlink(string(s.Staged), 0) // go on to the others
	}
	if isShut(s.From) {
		_ = r.setAttributes(s.path(), s.From)
	}
	return nil
}

func (r *restorer) unlink(name string, flags int) error {
	dir, err := r.files.dir(path.Dir(name))
	if err == nil {
		err = unix.Unlinkat(dir, path.Base(name), flags)
	}
	if isAbsent(err) {
		return nil
	}
	return err
}

func (r *restorer) stage(s *step) error {
	if !s.Last {
		return nil
	}
	staged := string(s.Staged)
	if err := r.unlink(staged, 0); err != nil {
		return err
	}
	if s.LinkFrom == "" {
		return r.create(staged, s.To, s.fill)
	}
	return r.files.with(string(s.LinkFrom), func(fd int, now *State) error {
		if !now.isRegular() {
			return fmt.Errorf("%q has just been removed", s.LinkFrom)
		}
		if r.link(fd, staged) == nil {
			return nil
		}
		// Some file systems have no hard links.
		source, err := reopen(fd, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer source.Close()
		return r.create(staged, s.To, func(to *os.File) error { return copyBytes(to, source, now.Size) })
	})
}

// fill writes the saved content to an empty file.
func (s *step) fill(to *os.File) error {
	if s.Saved == "" {
		return nil
	}
	saved, err := openSaved(string(s.Saved))
	if err != nil {
		return err
	}
	defer saved.Close()
	return copyBytes(to, saved, s.To.Size)
}

func (r *restorer) link(fd int, name string) error {
	dir, err := r.files.dir(path.Dir(name))
	if err != nil {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, fdPath(fd), dir, path.Base(name), unix.AT_SYMLINK_FOLLOW)
}

func (r *restorer) create(name string, state *State, fill func(*os.File) error) error {
	dir, err := r.files.dir(path.Dir(name))
	if err != nil {
		return err
	}
	fd, err := unix.Openat(dir, path.Base(name), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	err = fill(file)
	if err == nil {
		err = setAttributes(fd, state)
	}
	return errors.Join(err, file.Close())
}

// clear removes what cannot be renamed over, or is not to be replaced.
func (r *restorer) clear(s *step) error {
	switch {
	case s.From.isDir() && !s.To.isDir():
		return r.unlink(s.path(), unix.AT_REMOVEDIR)
	case s.From == nil, s.From.isDir(), s.To.isRegular(), s.keepsSpecialFile():
		return nil
	}
	return r.unlink(s.path(), 0)
}

func (s *step) keepsSpecialFile() bool {
	return s.From.Type() == s.To.Type() && s.From.Target == s.To.Target
}

func (r *restorer) place(s *step) error {
	if s.To == nil {
		return nil
	}
	if !s.To.isRegular() {
		return r.make(s)
	}
	if s.Staged != "" {
		if err := r.moveIn(s); err != nil {
			return err
		}
	}
	if s.Rewrite {
		return r.rewrite(s)
	}
	return nil
}

func (r *restorer) make(s *step) error {
	dir, err := r.files.dir(path.Dir(s.path()))
	if err != nil {
		return err
	}
	name := path.Base(s.path())
	switch s.To.Type() {
	case unix.S_IFDIR:
		err = unix.Mkdirat(dir, name, 0o700)
	case unix.S_IFLNK:
		err = unix.Symlinkat(string(s.To.Target), dir, name)
	case unix.S_IFIFO, unix.S_IFSOCK:
		err = unix.Mknodat(dir, name, s.To.Type()|0o600, 0)
	default:
		return errors.New("a device cannot be made again")
	}
	if errors.Is(err, unix.EEXIST) {
		return nil // the last pass checks what it is
	}
	return err
}

func (r *restorer) moveIn(s *step) error {
	staged := string(s.Staged)
	return r.files.with(staged, func(fd int, state *State) error {
		if state == nil {
			return nil // it was moved in before a kill
		}
		if s.Last {
			return r.rename(staged, s.path())
		}
		another := staged + "+"
		if err := r.unlink(another, 0); err != nil {
			return err
		}
		if err := r.link(fd, another); err != nil {
			return err
		}
		return r.rename(another, s.path())
	})
}

func (r *restorer) rename(from, to string) error {
	fromDir, err := openDir(path.Dir(from))
	if err != nil {
		return err
	}
	defer unix.Close(fromDir)
	toDir, err := r.files.dir(path.Dir(to))
	if err != nil {
		return err
	}
	if err := unix.Renameat(fromDir, path.Base(from), toDir, path.Base(to)); err != nil {
		return err
	}
	// Between two names of one file, a rename does nothing.
	return r.unlink(from, 0)
}

// rewrite writes in place, as the tool did. So the file keeps its other names.
func (r *restorer) rewrite(s *step) error {
	if err := r.commit(&line{Kind: lineRewriting, Path: s.Path}); err != nil {
		return err
	}
	return r.files.with(s.path(), func(fd int, now *State) error {
		if now == nil {
			return r.create(s.path(), s.To, s.fill) // the user has moved it away since a kill
		}
		// A running tool could have put another name of some other file here.
		isExpected := now.isRegular() && (now.ID == s.From.id() || now.ID == s.To.ID || s.Staged != "" || now.Links == 1)
		if !isExpected {
			return errors.New("it has just been replaced")
		}
		file, err := reopen(fd, unix.O_WRONLY|unix.O_TRUNC)
		if err != nil {
			return err
		}
		err = errors.Join(s.fill(file), file.Close())
		if err != nil {
			return err
		}
		if err := setAttributes(fd, s.To); err != nil {
			return err
		}
		return r.commit(&line{Kind: lineRewriting})
	})
}

func (r *restorer) setAttributes(name string, want *State) error {
	if want == nil {
		return nil
	}
	return r.files.with(name, func(fd int, now *State) error {
		if now == nil {
			return nil // the user has moved it away since a kill
		}
		return setAttributes(fd, want)
	})
}

// editsSinceKill finds the files that someone has written since an undo was cut short.
func (r *restorer) editsSinceKill() (conflicts ConflictError) {
	defer r.files.close()
	progress := &r.run.restoring
	halfWritten := map[string]bool{}
	// A file that is written in place changes under all its names, even those it is yet to lose.
	rewritten := map[string]*State{}
	for _, s := range progress.steps {
		if !s.Rewrite {
			continue
		}
		now, _ := r.files.state(s.path()) // what cannot be seen explains nothing
		rewritten[now.id()] = s.To
		if progress.halfWritten[s.Path] {
			halfWritten[now.id()] = true
		}
	}
	for _, s := range progress.steps {
		now, err := r.files.state(s.path())
		if err != nil || !now.isRegular() || halfWritten[now.ID] || rewritten[now.ID].isVersion(now) {
			continue
		}
		isOurs := s.From.isVersion(now) || s.To.isVersion(now) || s.LinkFrom != "" && now.Modified == s.Arrives
		if !isOurs {
			conflicts = append(conflicts, Conflict{s.path(), "has changed since an undo was cut short; move it away, and undo again"})
		}
	}
	return conflicts
}
