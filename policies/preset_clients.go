package policies

import (
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/clientconfig"
)

// Clients is what the presets took from the configuration of npm, pip and the like.
type Clients struct{ uses []clientUse }

func (c *Clients) add(more Clients) { c.uses = append(c.uses, more.uses...) }

// clientUse is the client configuration that filled one preset's parameter.
type clientUse struct {
	preset, parameter string
	config            clientconfig.Config
}

// Files returns the user's files, such as ~/.npmrc, in which the presets
// looked for servers. A tool that could write one would widen its next run.
func (c Clients) Files() []string {
	var files []string
	for _, use := range c.uses {
		files = union(files, use.config.Consulted...)
	}
	return files
}

// Check returns an error if a preset took a server from a file that
// is exposed: one that a tool or a repository could have written. Passing over
// the file would send private names to a public server.
func (c Clients) Check(exposed func(file string) bool) error {
	for _, use := range c.uses {
		i := slices.IndexFunc(use.config.Deciding, exposed)
		if i >= 0 {
			return Problems{{
				File:    use.preset,
				Message: fmt.Sprintf("parameter %s: it would come from %q, which a tool could have written", use.parameter, use.config.Deciding[i]),
				Hint:    fmt.Sprintf("write %s:%s=URL", use.preset, use.parameter),
			}}
		}
	}
	return nil
}

// MoveSettings takes out of env the variables that stand for lines of the
// user's own files, and returns files for the tool's home that hold them.
func (c Clients) MoveSettings(env map[string]string) map[string]string {
	var moved []clientconfig.Setting
	for _, use := range c.uses {
		for _, setting := range use.config.Settings {
			if setting.Yields && setting.Value != "" && env[setting.Name] == setting.Value {
				moved = append(moved, setting)
				delete(env, setting.Name)
			}
		}
	}
	return clientconfig.HomeFiles(moved)
}
