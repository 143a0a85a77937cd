package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// furnishHome gives the tool what it needs of the caller's configuration, as
// files in its private home and as changes to its variables.
func (s *Sandbox) furnishHome() error {
	root, err := os.OpenRoot(s.dirs.Home)
	if err != nil {
		return err
	}
	defer root.Close()
	err = errors.Join(s.passClientConfig(root), s.passSourceFiles(), s.passGitConfig(), s.configureManagers(root))
	if err != nil {
		return err
	}
	s.linkToolchains(root)
	s.Plan.RedirectOutput(s.env, s.files, s.dirs.Home)
	s.passSSHFiles(root)
	// Last, since a tool may have chosen the links' names, and a later write
	// of ours would go through one to the caller's own file.
	s.linkRepositoryPaths(root)
	return nil
}

// passClientConfig turns the variables that presets made from the caller's
// files back into files, which a project's own configuration outranks.
func (s *Sandbox) passClientConfig(home *os.Root) error {
	if s.env["HOME"] != home.Name() || s.env["XDG_CONFIG_HOME"] != "" {
		return nil // the clients would not look there
	}
	for name, text := range s.Plan.Bound.Clients.MoveSettings(s.env) {
		err := s.makeDirForTool(home, filepath.Dir(name))
		if err == nil {
			err = s.writeForTool(home.Name()+"/"+name, []byte(text))
		}
		if err != nil {
			return fmt.Errorf("write the tool's %s: %w", name, err)
		}
	}
	return nil
}

// makeDirForTool makes a directory of the private home or the cache, and those above it.
func (s *Sandbox) makeDirForTool(home *os.Root, dir string) error {
	err := home.MkdirAll(dir, 0o700)
	for ; err == nil && dir != "." && s.Plan.User.Switches(); dir = filepath.Dir(dir) {
		err = home.Lchown(dir, s.Plan.User.UID, s.Plan.User.GID)
	}
	return err
}

// writeForTool makes a file in the private home, before any tool has run.
func (s *Sandbox) writeForTool(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	if user := s.Plan.User; user.Switches() {
		return os.Lchown(path, user.UID, user.GID)
	}
	return nil
}
