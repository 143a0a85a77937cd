package fsrules

import (
	"os"
	"slices"
	"strconv"
)

// KernelRefusesHiddenWrites reports whether Landlock would refuse to open any
// hidden file for writing. It grants that on no hidden path, but it does on the
// tool's streams, and the caller may have sent one to such a file.
func (r *Rules) KernelRefusesHiddenWrites() bool { return !r.enforced().writesHiddenStream }

func (r *Rules) noteHiddenStreams(streams []Stream) {
	r.writesHiddenStream = r.hidesFiles && slices.ContainsFunc(streams, func(s Stream) bool {
		if !s.Write {
			return false
		}
		file, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(s.FD))
		return err != nil || r.excepted(file, hidden) != nil
	})
}
