package advice

import (
	"path/filepath"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/records"
)

// AdviseQuestion says what a person may be asked to grant a sandbox that is running. That
// is never more than a fix would offer, and only the path, host or request itself.
func (a *Adviser) AdviseQuestion(v records.Violation, lacks grant.Grant) Advice {
	advice := a.Advise(v, lacks)
	isConnection := v.Kind == records.Network && v.Operation == "connect" && !filepath.IsAbs(v.Target)
	switch {
	case advice.Grant.Empty():
	case isConnection || v.Kind == records.HTTP:
		advice.Grant = lacks // and not a preset that has the host among others
	case v.Kind != records.File:
		advice.Grant = grant.Grant{} // the kernel's rules for these are fixed at the start
	case advice.Grant.Files.Empty(): // it names a toolchain's preset
		if why := a.Unsafe(v.Target, false); why != "" {
			return withhold(v, why)
		}
		advice.Grant = grant.Grant{Files: lacks.Files}
		if a.policy.Filesystem.Default {
			advice.Grant.Presets = []string{DefaultPreset}
		}
	}
	return advice
}
