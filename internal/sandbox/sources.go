package sandbox

import (
	"slices"

	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// PolicySources settles what policies a workdir runs under, given those that were named.
// With none, that is its project's, if it has one. It fails if that is not trusted: the
// default could be weaker than what the project asks for.
func PolicySources(named []string, workdir string) ([]string, error) {
	if len(named) == 0 && project.Find(workdir) != "" {
		named = []string{project.Source}
	}
	if !slices.Contains(named, project.Source) {
		return named, nil
	}
	state, err := scratch.State()
	if err != nil {
		return nil, err
	}
	return project.Trust{State: state}.Expand(named, workdir)
}
