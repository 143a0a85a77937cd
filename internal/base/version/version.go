// Package version says which sandboxd this is.
package version

import "runtime/debug"

// release is set by the linker, since a release may be built outside git.
var release string

// String returns the release's version, or else the one that Go recorded.
// It parses the build information, so keep it off the path that starts a tool.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
