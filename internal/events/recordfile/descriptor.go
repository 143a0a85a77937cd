package recordfile

import (
	"os"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// NamesDescriptor reports whether a name, such as /dev/fd/3 or /dev/stderr, may
// mean something else in another process.
func NamesDescriptor(name string) bool { return isSystemName(name) }

// Adopt appends to a file that is already open.
func Adopt(file *os.File) (*File, error) {
	f := &File{name: file.Name(), guarded: paths.ToGuard(file)}
	return f, f.use(file)
}

// Descriptor returns the open file, to pass to another process. It is nil while
// a FIFO has had no reader.
func (f *File) Descriptor() *os.File {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file
}
