package fsrules

import "github.com/sandboxd/sandboxd/internal/base/paths"

// IsUsersOwn reports whether a path is one that the policy lets a tool write, and
// that holds the user's files. The sandbox's own directories and caches do not, nor
// its entries in /tmp, nor the kernel's settings.
func (r *Rules) IsUsersOwn(p string) bool {
	c := r.covering(p)
	isSetting := paths.Within(p, "/proc") || paths.Within(p, "/sys")
	return c.level == Writable && c.source != ownSource && c.tmpEntry == "" && !isSetting
}
