package scratch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Places lists where the run keeps files of its own, which a memory limit must
// count if they are on a tmpfs. It reads the ledger's file and not the Ledger,
// so it may be called while the broker is at work.
func (r *Run) Places() []string {
	places := []string{r.Home, r.Tmp}
	text, _ := os.ReadFile(r.Dir + "/ledger") // absent: nothing was made yet
	for line := range strings.Lines(string(text)) {
		var kind, name string
		var inode uint64
		_, err := fmt.Sscanf(line, lineFormat, &kind, &name, &inode)
		if err != nil || kind != "shared" {
			continue
		}
		// The name may since have passed to another program's file.
		if now, exists := sharedInode(name); exists && now == inode {
			places = append(places, filepath.Join(SharedDir, name))
		}
	}
	return places
}
