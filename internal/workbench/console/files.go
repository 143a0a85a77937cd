package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/history/patch"
	"github.com/sandboxd/sandboxd/records"
	"golang.org/x/sys/unix"
)

// maxDiffBytes bounds the patch of one file. "sandboxd diff" has the rest.
const maxDiffBytes = 1 << 20

// cachedRun is the last run that was read from the history. A page asks for one file's
// diff after another, and a run of 10,000 files takes a while to read.
type cachedRun struct {
	mu      sync.Mutex
	file    string
	size    int64
	run     *history.Run
	store   history.Store
	changes []history.Change
}

// withRun gives work the run that the request names, to itself.
func (c *Console) withRun(r *http.Request, work func(*cachedRun) (any, error)) (any, error) {
	found, err := c.findRun(r)
	if err != nil {
		return nil, err
	}
	if !found.InHistory {
		return nil, notFound("this run is known only from a file of records, so its changes were not kept here")
	}
	info, err := os.Stat(found.HistoryFile)
	if err != nil {
		return nil, history.ErrNoRun
	}
	cache := &c.lastRun
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.file != found.HistoryFile || cache.size != info.Size() {
		run, store, err := history.Open(found.HistoryFile)
		if err != nil {
			return nil, err
		}
		cache.file = found.HistoryFile
		cache.size = info.Size()
		cache.run = run
		cache.store = store
		cache.changes = run.Changes()
	}
	return work(cache)
}

type changedFile struct {
	records.Change
	Directory bool `json:"directory,omitempty"`
	// Unsaved says why the change cannot be undone, if it cannot.
	Unsaved string `json:"unsaved,omitempty"`
}

type changedFiles struct {
	Files        []changedFile `json:"files"`
	Total        int           `json:"total"`
	UndoComplete bool          `json:"undo_complete"`
}

func (c *Console) listFiles(r *http.Request) (any, error) {
	offset, limit, err := pageOf(r)
	if err != nil {
		return nil, err
	}
	wanted := strings.ToLower(r.URL.Query().Get("q"))
	return c.withRun(r, func(cache *cachedRun) (any, error) {
		list := changedFiles{Files: []changedFile{}, UndoComplete: cache.run.Complete()}
		for _, change := range cache.changes {
			if !strings.Contains(strings.ToLower(change.Path), wanted) {
				continue
			}
			if list.Total >= offset && len(list.Files) < limit {
				list.Files = append(list.Files, changedFile{change.Change, isDirectory(change), change.Unsaved})
			}
			list.Total++
		}
		return list, nil
	})
}

func isDirectory(c history.Change) bool { return cmp.Or(c.After, c.Before).Type() == unix.S_IFDIR }

func (c *Console) showDiff(r *http.Request) (any, error) {
	options := patch.Options{Terminal: true, MaxBytes: maxDiffBytes}
	if path := r.URL.Query().Get("path"); path != "" {
		options.Paths = []string{path}
	}
	return c.withRun(r, func(cache *cachedRun) (any, error) {
		var text strings.Builder
		err := patch.Write(&text, cache.run, options)
		truncated := errors.Is(err, patch.ErrTruncated)
		if err != nil && !truncated {
			return nil, err
		}
		return map[string]any{"patch": text.String(), "truncated": truncated}, nil
	})
}

func (c *Console) undo(r *http.Request, record *change) (any, error) {
	request, err := decode[struct {
		Paths []string `json:"paths"`
	}](r)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(request.Paths, func(path string) bool { return !filepath.IsAbs(path) || filepath.Clean(path) != path }) {
		return nil, badRequest("paths are absolute, as the list of files has them")
	}
	return c.withRun(r, func(cache *cachedRun) (any, error) {
		// An undo goes by the id, which a harness may have used again.
		latest, err := cache.store.Find(cache.run.RunID)
		if err != nil {
			return nil, err
		}
		if !latest.Started.Equal(cache.run.Started) {
			return nil, refusal{status: http.StatusConflict, Message: "a later run has the same id, so this one cannot be undone by itself"}
		}
		undone, err := cache.store.Undo(history.UndoRequest{RunID: cache.run.RunID, Paths: request.Paths})
		if err != nil {
			return nil, err
		}
		record.did("undo", cache.run.RunID, fmt.Sprintf("%d paths in %s, as the run %s", len(undone.Changes), cache.run.Workdir, undone.RunID))
		return undone, nil
	})
}
