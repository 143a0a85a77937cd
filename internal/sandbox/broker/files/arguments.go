package files

import (
	"golang.org/x/sys/unix"
)

// PathArgument is a path argument with the directory that it starts from.
type PathArgument struct {
	Dir     int
	address uint64
}

// Subject is the file that a metadata call is about.
type Subject struct {
	PathArgument
	flags int
	byFD  bool
}

// Path is the argument at an index, as a path from the working directory.
func (c *Call) Path(arg int) PathArgument { return PathArgument{unix.AT_FDCWD, c.Args[arg]} }

// PathAt is the two arguments from an index on, as a directory and a path from there.
func (c *Call) PathAt(arg int) PathArgument { return PathArgument{c.Int(arg), c.Args[arg+1]} }

// Named is the file that a path leads to, given some AT_ flags.
func Named(path PathArgument, flags int) Subject { return Subject{PathArgument: path, flags: flags} }

// Opened is the file behind a descriptor.
func Opened(fd int) Subject { return Subject{PathArgument: PathArgument{Dir: fd}, byFD: true} }

// NamedOrOpened is Named, except that a null path means the descriptor beside it.
func NamedOrOpened(path PathArgument, flags int) Subject {
	return Subject{PathArgument: path, flags: flags, byFD: path.address == 0}
}
