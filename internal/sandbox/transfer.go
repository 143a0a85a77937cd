package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/records"
)

// A file is moved in or out by an errand: a process in the sandbox that opens it
// and hands us the descriptor. So the open is judged and recorded as a tool's
// would be, and needs no program that the policy might refuse.

// MaxTransferBytes is the size of the largest file that WriteFile takes.
const MaxTransferBytes = 1 << 30

// ErrTooLarge refuses a file past MaxTransferBytes, or past limits.file_size.
var ErrTooLarge = errors.New("the file is too large")

// errand is what a Process does in place of executing a program.
type errand struct {
	spawn.Errand
	use func(*os.File) error
	err error
}

// Transfer describes one file to read or write.
type Transfer struct {
	Path    string // taken from the workdir
	RunID   string
	Records io.Writer
}

// ReadFile copies a regular file to w. The Result holds any violation, and is never nil.
func (s *Sandbox) ReadFile(ctx context.Context, t Transfer, w io.Writer) (*records.Result, error) {
	return s.transfer(ctx, "read-file", t, &errand{
		Errand: spawn.Errand{Flags: unix.O_RDONLY},
		use: func(file *os.File) error {
			_, err := io.Copy(w, file)
			return err
		},
	})
}

// WriteFile makes a file hold what r does, with any directories above it. The
// file is not touched until all of r has been read.
func (s *Sandbox) WriteFile(ctx context.Context, t Transfer, r io.Reader) (*records.Result, error) {
	content, err := s.spool(r)
	if err != nil {
		return NotStarted(nil, Command{RunID: t.RunID}, err), err
	}
	defer content.Close()
	path := plan.Absolute(s.Plan.Host.Workdir, t.Path)
	return s.transfer(ctx, "write-file", t, &errand{
		Errand: spawn.Errand{Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC, MakeDirs: missingDirs(path)},
		use: func(file *os.File) error {
			_, err := io.Copy(file, content)
			return err
		},
	})
}

// spool reads r into a file that has no name.
func (s *Sandbox) spool(r io.Reader) (*os.File, error) {
	limit := int64(MaxTransferBytes)
	if fileSize := s.Plan.Policy.Limits.FileSize; fileSize > 0 {
		limit = min(limit, fileSize)
	}
	file, err := os.CreateTemp(s.dirs.Dir, "transfer-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // else it goes with the sandbox
	size, err := io.Copy(file, io.LimitReader(r, limit+1))
	if err == nil && size > limit {
		err = fmt.Errorf("%w: the most is %d bytes", ErrTooLarge, limit)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// missingDirs lists the directories to make above path, outermost first.
func missingDirs(path string) []string {
	var missing []string
	for dir := filepath.Dir(path); len(missing) < spawn.MaxErrandDirs; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, os.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	slices.Reverse(missing)
	return missing
}

func (s *Sandbox) transfer(ctx context.Context, name string, t Transfer, e *errand) (*records.Result, error) {
	e.Path = plan.Absolute(s.Plan.Host.Workdir, t.Path)
	command := Command{Argv: []string{name, e.Path}, RunID: t.RunID, Records: t.Records, Routine: e.Flags == unix.O_RDONLY}
	p := newProcess(s, command)
	p.errand = e
	if err := s.launch(ctx, p); err != nil {
		return NotStarted(nil, command, err), err
	}
	result, err := p.Wait()
	if e.err != nil {
		return result, &os.PathError{Op: name, Path: e.Path, Err: e.err}
	}
	return result, err
}

// serveErrand uses the file that the errand opens, and then lets the errand end.
// wait returns once that is done.
func (p *Process) serveErrand() (wait func()) {
	if p.errand == nil {
		return func() {}
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer p.spawned.EndErrand()
		p.errand.err = p.useOpenedFile()
	}()
	return func() { <-served }
}

func (p *Process) useOpenedFile() error {
	file, err := p.spawned.ReceiveFile()
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return unix.EISDIR
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	// So that a copy which is under way ends with the command.
	copied := make(chan struct{})
	defer close(copied)
	go func() {
		select {
		case <-p.stopped:
			file.Close()
		case <-copied:
		}
	}()
	return p.errand.use(file)
}
