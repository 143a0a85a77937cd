package policies

import (
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	hostpaths "github.com/sandboxd/sandboxd/internal/base/paths"
)

// addSystemPaths completes a file that counts on OpenShell to grant the system's
// directories, as it does beside any network rule.
//
// There they are an image's, and here they are the host's. So a policy that names
// its own programs and libraries gets nothing more, and none gets /proc or /var/log.
func (l *layer) addSystemPaths(layers []*layer) {
	i := slices.IndexFunc(layers, func(file *layer) bool {
		return !file.fragment && file.reference == "" && file.hasFilesystem && file.hasOwnNetwork
	})
	fs := &l.Filesystem
	if i < 0 || fs.touches("/usr/bin", "/bin") && fs.touches("/usr/lib", "/lib") {
		return
	}
	at := layers[i].filesystemAt
	var added []string
	add := func(to *[]Path, dirs ...string) {
		for _, dir := range dirs {
			if !fs.lists(dir) {
				*to = append(*to, Path{Text: dir, Source: at.source(), Optional: true})
				added = append(added, dir)
			}
		}
	}
	add(&fs.ReadOnly, "/usr", "/bin", "/lib", "/lib64")
	add(&fs.ReadPublic, "/etc")
	add(&fs.ReadWrite, "/tmp")
	l.Warnings = append(l.Warnings, at.problem(
		"filesystem_policy lacks the system's programs or libraries, so as in OpenShell it also grants "+strings.Join(added, ", "),
		"list /usr, or the parts of /usr/bin and /usr/lib that the tool needs"))
}

// hasOwnNetwork leaves out pasted fixes, as allowing a host must not grant files.
func hasOwnNetwork(root *yaml.Node, data []byte) bool {
	if root.Kind != yaml.MappingNode {
		return false
	}
	entries := childOf(root, "network_policies")
	if entries == nil || len(followAlias(entries).Content) == 0 {
		return false
	}
	heading := firstHeadingLine(data)
	return heading == 0 || entries.Line < heading
}

func (fs *Filesystem) all() []Path { return slices.Concat(fs.ReadOnly, fs.ReadWrite, fs.ReadPublic) }

func (fs *Filesystem) lists(dir string) bool {
	return slices.ContainsFunc(fs.all(), func(p Path) bool { return path.Clean(p.Text) == dir })
}

// touches reports whether any of one of the directories is granted.
func (fs *Filesystem) touches(dirs ...string) bool {
	for _, p := range fs.all() {
		granted := path.Clean(p.Text)
		for _, dir := range dirs {
			if hostpaths.Within(dir, granted) || hostpaths.Within(granted, dir) {
				return true
			}
		}
	}
	return false
}
