package scratch

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// FileID tells a file from every other, even from one that later gets its inode.
type FileID struct {
	inode uint64
	birth unix.StatxTimestamp // zero on the few file systems that keep none
}

// IDOf identifies name in dir, or dir itself if name is empty. It follows no link.
func IDOf(dir int, name string) (FileID, error) {
	id, _, err := describe(dir, name)
	return id, err
}

func describe(dir int, name string) (FileID, unix.Statx_t, error) {
	var stat unix.Statx_t
	const wanted = unix.STATX_BASIC_STATS | unix.STATX_BTIME | unix.STATX_MNT_ID
	err := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, wanted, &stat)
	return FileID{stat.Ino, stat.Btime}, stat, err
}

func (id FileID) String() string {
	return fmt.Sprintf("%d-%d.%d", id.inode, id.birth.Sec, id.birth.Nsec)
}
