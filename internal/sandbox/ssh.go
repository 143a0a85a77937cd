package sandbox

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
)

const maxSSHFileBytes = 16 << 20

// passSSHFiles copies the caller's public keys and known hosts to the private
// home, where ssh looks for them, and may add a host without changing the caller's list.
func (s *Sandbox) passSSHFiles(home *os.Root) {
	for _, file := range s.Plan.SSHFiles {
		// A tool could have put a link to any file there, and we would read it for the tool.
		if s.files.Exposes(file) {
			continue
		}
		text, err := readSSHFile(fsrules.Resolve(file))
		if err == nil {
			err = s.makeDirForTool(home, ".ssh")
		}
		if err == nil {
			err = s.writeForTool(home.Name()+"/.ssh/"+filepath.Base(file), text)
		}
		if err != nil {
			s.Plan.Warn("the tool gets no copy of %q: %v", file, err)
		}
	}
}

func readSSHFile(name string) ([]byte, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSSHFileBytes+1))
	if len(text) > maxSSHFileBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxSSHFileBytes)
	}
	return text, err
}
