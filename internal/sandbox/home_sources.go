package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/clientconfig"
)

// passSourceFiles writes the files of the clients that no variable can steer to
// a mirror. Presets carry each file's text in a variable, which is taken out here.
func (s *Sandbox) passSourceFiles() error {
	home := s.env["HOME"]
	cargoHome := s.env["CARGO_HOME"]
	if cargoHome == "" {
		cargoHome = home + "/.cargo"
	}
	// Java takes the home directory from the password file.
	if s.env[clientconfig.MavenSettings] != "" && !strings.Contains(s.env["MAVEN_OPTS"]+s.env["JAVA_TOOL_OPTIONS"], "-Duser.home=") {
		s.env["MAVEN_OPTS"] = strings.TrimSpace(s.env["MAVEN_OPTS"] + " -Duser.home=" + home)
	}
	for _, file := range [...]struct{ variable, path string }{
		{clientconfig.CargoConfig, cargoHome + "/config.toml"},
		{clientconfig.MavenSettings, home + "/.m2/settings.xml"},
		{clientconfig.Gemrc, home + "/.gemrc"},
		{clientconfig.BundlerConfig, home + "/.bundle/config"},
	} {
		text := s.env[file.variable]
		delete(s.env, file.variable)
		if text == "" {
			continue
		}
		err := s.writeIfPrivate(file.path, text)
		if err != nil {
			return fmt.Errorf("write the tool's %s: %w", file.path, err)
		}
	}
	return nil
}

// writeIfPrivate writes a file in the private home or the cache. Anywhere else
// the policy has chosen a directory of the user's, whose own file then applies.
func (s *Sandbox) writeIfPrivate(path, text string) error {
	for _, dir := range [...]string{s.dirs.Home, s.tmp.CachePath()} {
		name, inside := strings.CutPrefix(filepath.Clean(path), dir+"/")
		if inside {
			return s.replaceForTool(dir, name, text)
		}
	}
	return nil
}

// replaceForTool writes a file where a tool may have left links, and where
// another run may be reading. So it stays beneath dir, and renames a new file into place.
func (s *Sandbox) replaceForTool(dir, name, text string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = s.makeDirForTool(root, filepath.Dir(name))
	if err != nil {
		return err
	}
	draft := name + "." + rand.Text()
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if user := s.Plan.User; err == nil && user.Switches() {
		err = file.Chown(user.UID, user.GID)
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft) // the first error says more
	}
	return err
}
