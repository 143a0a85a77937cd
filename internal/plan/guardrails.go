package plan

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/policies"
)

// No variable or flag moves these, or a caller could switch them off.
const (
	organisationGuardrails = "/etc/sandboxd/guardrails"
	workspaceSettings      = ".sandboxd"
	// WorkspaceGuardrails is where a directory keeps its own.
	WorkspaceGuardrails = workspaceSettings + "/guardrails"
)

// WithGuardrails adds the organisation's guardrails, and those of the workdir
// and each directory above it: starting in a subdirectory must not shed any.
func WithGuardrails(policy *policies.Policy, workdir string) (*policies.Policy, error) {
	policy, err := policy.WithGuardrails(organisationGuardrails, true)
	if err != nil {
		return nil, err
	}
	for _, dir := range enclosingDirs(workdir) {
		settings := filepath.Join(dir, workspaceSettings)
		if dir != workdir && plantedByStranger(settings, workdir) {
			policy = withWarning(policy, policies.Problem{File: settings,
				Message: "its guardrails are not read, as another user made it in a directory that is open to all"})
			continue
		}
		policy, err = policy.WithGuardrails(filepath.Join(dir, WorkspaceGuardrails), false)
		if err != nil {
			return nil, err
		}
	}
	return policy, nil
}

// GuardrailDirs lists where WithGuardrails looks: the organisation's directory, the
// workdir's, and then those above it.
func GuardrailDirs(workdir string) []string {
	dirs := []string{organisationGuardrails}
	for _, dir := range SettingsDirs(workdir) {
		dirs = append(dirs, filepath.Join(dir, WorkspaceGuardrails))
	}
	return dirs
}

// SettingsDirs lists the directories whose .sandboxd counts for a workdir, the nearest first.
func SettingsDirs(workdir string) []string {
	return slices.DeleteFunc(enclosingDirs(workdir), func(dir string) bool {
		return dir != workdir && plantedByStranger(filepath.Join(dir, workspaceSettings), workdir)
	})
}

// enclosingDirs returns workdir and every directory above it, each once. Where
// the name has links, both the named and the real parents count.
func enclosingDirs(workdir string) (dirs []string) {
	starts := []string{workdir}
	realWorkdir := fsrules.Resolve(workdir)
	if realWorkdir != workdir {
		starts = append(starts, realWorkdir)
	}
	seen := map[string]bool{}
	for _, dir := range starts {
		hasLinks := dir != realWorkdir
		for atRoot := false; !atRoot; dir = filepath.Dir(dir) {
			atRoot = dir == filepath.Dir(dir)
			realDir := dir
			if hasLinks {
				realDir = fsrules.Resolve(dir)
			}
			if !seen[realDir] {
				dirs = append(dirs, dir)
			}
			seen[realDir] = true
		}
	}
	return dirs
}

// plantedByStranger reports whether someone with no say over the workdir made
// an entry in a directory such as /tmp. They could otherwise stop every run
// beneath it, or put their own words before an agent as a rule's reason.
func plantedByStranger(entry, workdir string) bool {
	var made, parent, work unix.Stat_t
	if unix.Lstat(entry, &made) != nil || unix.Stat(filepath.Dir(entry), &parent) != nil || unix.Stat(workdir, &work) != nil {
		return false
	}
	// Without the sticky bit, whoever can write there can replace the workdir too.
	const shared = unix.S_ISVTX | unix.S_IWOTH
	trusted := []uint32{0, uint32(os.Getuid()), parent.Uid, work.Uid}
	return parent.Mode&shared == shared && !slices.Contains(trusted, made.Uid)
}

func withWarning(policy *policies.Policy, warning policies.Problem) *policies.Policy {
	warned := *policy
	warned.Warnings = append(slices.Clip(policy.Warnings), warning)
	return &warned
}
