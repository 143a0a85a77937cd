package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/history"
)

// We carry out an undo ourselves, outside the sandbox. So each step is judged as if
// the tool took it now. That a run once found a file there proves nothing: a tool
// can write x/config, delete it, make a repository of x, and ask for the file back.

// undoJudge holds all the steps of one undo, by path.
type undoJudge struct {
	rules *fsrules.Rules
	steps map[string]history.Restoration
}

// refusedSteps is a history.UndoRequest's Allow.
func (s *Sandbox) refusedSteps(steps []history.Restoration) (refused []history.Conflict) {
	j := undoJudge{rules: s.filesInForce(), steps: map[string]history.Restoration{}}
	for _, step := range steps {
		j.steps[step.Path] = step
	}
	for _, step := range steps {
		err := j.judge(step)
		if err == nil {
			err = j.judgeNewRepository(step)
		}
		if err != nil {
			refused = append(refused, history.Conflict{Path: step.Path, Why: "may not be restored under this policy: " + err.Error()})
		}
	}
	return refused
}

func (j undoJudge) judge(step history.Restoration) error {
	if step.Source != "" && step.Source != step.Path {
		// Or a hidden file could come to have a name that the tool may read.
		if err := j.judgeOp(fsrules.Read, step.Source); err != nil {
			return err
		}
	}
	keepsType := step.From.Type() == step.To.Type()
	switch {
	case step.To == nil:
		return j.judgeOp(fsrules.Delete, step.Path)
	case keepsType && step.To.Type() == unix.S_IFDIR:
		return j.judgeOp(fsrules.Metadata, step.Path)
	case step.Source == step.Path && j.judgeOp(fsrules.Write, step.Path) == nil:
		return nil
	case step.From != nil && !keepsType:
		if err := j.judgeOp(fsrules.Delete, step.Path); err != nil {
			return err
		}
	}
	return j.judgeNew(step, step.Path)
}

func (j undoJudge) judgeOp(op fsrules.Op, name string) error {
	return refusalOf(forPresentFile(j.rules, j.rules.Decide(op, name)))
}

func refusalOf(d fsrules.Decision) error {
	if d.Allowed {
		return nil
	}
	return errors.New(strings.TrimSuffix(d.Reason(), "."))
}

// forPresentFile drops a guess from a file's name, if what has that name is no secret.
func forPresentFile(rules *fsrules.Rules, d fsrules.Decision) fsrules.Decision {
	if d.Allowed {
		return d
	}
	fd, err := unix.Open(d.Path(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.ENOENT):
		return rules.ForHarmless(d, -1)
	case err != nil:
		return d
	}
	defer unix.Close(fd)
	return rules.ForHarmless(d, fd)
}

// judgeNew judges giving a name to the file that a step restores.
func (j undoJudge) judgeNew(step history.Restoration, name string) error {
	d := forPresentFile(j.rules, j.rules.DecideNew(name, fileTypeOf(step.To)))
	switch {
	case d.Allowed, d.Review == fsrules.ReviewWriter:
		return nil
	case d.Review == fsrules.ReviewContent && step.To.Type() == unix.S_IFREG:
		return j.judgeContent(step)
	}
	return refusalOf(d)
}

func fileTypeOf(state *history.State) fsrules.FileType {
	switch state.Type() {
	case unix.S_IFREG:
		return fsrules.RegularFile
	case unix.S_IFDIR:
		return fsrules.Directory
	case unix.S_IFLNK:
		return fsrules.Symlink
	}
	return fsrules.Special
}

// judgeContent is for a file such as git's configuration, which may hold what is harmless.
func (j undoJudge) judgeContent(step history.Restoration) error {
	isMoved := step.Source != "" && step.Source != step.Path
	if step.To.Links > 1 || isMoved && j.judgeOp(fsrules.Write, step.Source) == nil {
		return errors.New("it decides what runs later, and a tool could change it by another name")
	}
	after, err := readReviewed(step.Content())
	if err != nil {
		return err
	}
	var before []byte
	if step.From.Type() == unix.S_IFREG {
		before, err = readReviewed(os.OpenFile(step.Path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0))
		if err != nil {
			return err
		}
	}
	return j.rules.JudgeContent(step.Path, before, after)
}

func readReviewed(file io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, fsrules.MaxReviewedBytes+1))
	if len(text) > fsrules.MaxReviewedBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", fsrules.MaxReviewedBytes)
	}
	return text, err
}

// judgeNewRepository covers what the rules cannot see one step at a time: that
// several steps together make a repository of a directory which is none now.
func (j undoJudge) judgeNewRepository(step history.Restoration) error {
	dir, name := path.Dir(step.Path), path.Base(step.Path)
	isMarker := slices.ContainsFunc([]string{"HEAD", "objects", "refs", "commondir"}, func(marker string) bool { return strings.EqualFold(name, marker) })
	if !isMarker || step.From != nil || path.Base(dir) == ".git" || looksLikeRepository(dir, exists) || !looksLikeRepository(dir, j.willExist) {
		return nil
	}
	guarded := append(fsrules.ConfigNames(), "hooks")
	for _, name := range guarded {
		if exists(dir + "/" + name) {
			return fmt.Errorf("it would make a repository of a directory that holds %q", name)
		}
	}
	for _, other := range j.steps {
		inside, isInside := strings.CutPrefix(other.Path, dir+"/")
		top, _, _ := strings.Cut(inside, "/")
		if !isInside || other.To == nil || !slices.Contains(guarded, strings.ToLower(top)) {
			continue
		}
		// Under this name, the rules take the directory for a repository already.
		if err := j.judgeNew(other, dir+"/.git/"+inside); err != nil {
			return fmt.Errorf("it would make a repository with %q: %w", inside, err)
		}
	}
	return nil
}

func looksLikeRepository(dir string, has func(string) bool) bool {
	return has(dir+"/objects") && has(dir+"/refs") || has(dir+"/HEAD") && has(dir+"/commondir")
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func (j undoJudge) willExist(name string) bool {
	if step, isChanged := j.steps[name]; isChanged {
		return step.To != nil
	}
	return exists(name)
}
