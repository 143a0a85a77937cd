package history

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// State is what a path holds, but for a file's content. A nil State is nothing.
type State struct {
	// ID tells the file from every other, whatever names it has.
	ID    string `json:"id"`
	Mode  uint32 `json:"mode"` // with the file's type
	UID   uint32 `json:"uid"`
	GID   uint32 `json:"gid"`
	Links uint32 `json:"links"`
	Size  int64  `json:"size"`
	// Modified and Changed are mtime and ctime, in nanoseconds.
	Modified int64  `json:"mtime"`
	Changed  int64  `json:"ctime"`
	Target   Text   `json:"target,omitempty"` // a symlink's
	Xattrs   Xattrs `json:"xattrs,omitempty"`
}

// Type returns the file's S_IF type, or 0 if there is no file.
func (s *State) Type() uint32 {
	if s == nil {
		return 0
	}
	return s.Mode & unix.S_IFMT
}

func (s *State) isRegular() bool { return s.Type() == unix.S_IFREG }
func (s *State) isDir() bool     { return s.Type() == unix.S_IFDIR }

func (s *State) id() string {
	if s == nil {
		return ""
	}
	return s.ID
}

// looksLike compares all that can be compared without reading a file. It leaves
// out a directory's size and time, which follow its entries.
func (s *State) looksLike(other *State) bool {
	if s == nil || other == nil {
		return s == other
	}
	sameVersion := !s.isRegular() || s.Size == other.Size && s.Modified == other.Modified
	return sameVersion && s.Target == other.Target && s.hasAttributesOf(other)
}

func (s *State) hasAttributesOf(other *State) bool {
	return s.Mode == other.Mode && s.UID == other.UID && s.GID == other.GID && maps.EqualFunc(s.Xattrs, other.Xattrs, bytes.Equal)
}

// fdPath leads to the very file that a descriptor holds, even one opened with O_PATH.
func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// stateOf describes the file that a descriptor holds. It gives nil for -1.
func stateOf(fd int) (*State, error) {
	state, err := stateWithoutXattrs(fd)
	if state != nil && state.Type() != unix.S_IFLNK {
		state.Xattrs = xattrsOf(fd)
	}
	return state, err
}

func stateWithoutXattrs(fd int) (*State, error) {
	if fd < 0 {
		return nil, nil
	}
	var stat unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	if err != nil {
		return nil, err
	}
	state := &State{
		ID: identify(fd, &stat), Mode: uint32(stat.Mode), UID: stat.Uid, GID: stat.Gid, Links: stat.Nlink,
		Size: int64(stat.Size), Modified: nanoseconds(stat.Mtime), Changed: nanoseconds(stat.Ctime),
	}
	if state.Type() != unix.S_IFLNK {
		return state, nil
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	if err != nil {
		return nil, err
	}
	state.Target = Text(target[:n])
	return state, nil
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }

// identify prefers the time of birth to the device. It tells a file from a later
// one with the same inode, and it stays the same after a reboot.
func identify(fd int, stat *unix.Statx_t) string {
	device := unix.Mkdev(stat.Dev_major, stat.Dev_minor)
	// On an overlay, a file is born again when it is first changed.
	if stat.Mask&unix.STATX_BTIME == 0 || isOverlay(fd, device) {
		return fmt.Sprintf("%x-on-%x", stat.Ino, device)
	}
	return strconv.FormatUint(stat.Ino, 16) + "-" + strconv.FormatInt(nanoseconds(stat.Btime), 16)
}

func isBornAfter(fd int, moment time.Time) bool {
	var stat unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return false
	}
	return nanoseconds(stat.Btime) > moment.UnixNano() && !isOverlay(fd, unix.Mkdev(stat.Dev_major, stat.Dev_minor))
}

// overlays says of each device seen so far whether it is an overlay's.
var overlays sync.Map

func isOverlay(fd int, device uint64) bool {
	known, seen := overlays.Load(device)
	if !seen {
		var fs unix.Statfs_t
		known = unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC
		overlays.Store(device, known)
	}
	return known == true
}

// xattrsOf returns the extended attributes that a tool could change.
func xattrsOf(fd int) map[Text][]byte {
	path := fdPath(fd)
	names := readSized(func(into []byte) (int, error) { return unix.Listxattr(path, into) })
	var xattrs map[Text][]byte
	for name := range strings.SplitSeq(string(names), "\x00") {
		if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
			continue
		}
		if xattrs == nil {
			xattrs = map[Text][]byte{}
		}
		get := func(into []byte) (int, error) { return unix.Getxattr(path, name, into) }
		read := func() { xattrs[Text(name)] = readSized(get) }
		read()
		if _, err := get(nil); errors.Is(err, unix.EACCES) {
			whileUnlocked(fd, read)
		}
	}
	return xattrs
}

// readSized asks first how much there is to read. What cannot be read is empty.
func readSized(read func(into []byte) (int, error)) []byte {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil
	}
	data := make([]byte, size)
	size, err = read(data)
	if err != nil {
		return nil
	}
	return data[:size]
}

// setAttributes gives a file the owner, attributes, mode and time of a state.
func setAttributes(fd int, want *State) error {
	have, err := stateOf(fd)
	if err != nil {
		return err
	}
	if have.Type() != want.Type() {
		return errors.New("it has just been replaced")
	}
	if have.UID != want.UID || have.GID != want.GID {
		// Only root can give a file away. For anyone else, the content matters more.
		_ = unix.Fchownat(fd, "", int(want.UID), int(want.GID), unix.AT_EMPTY_PATH)
	}
	if want.Type() == unix.S_IFLNK {
		return nil
	}
	if !have.hasAttributesOf(want) {
		err = errors.Join(setXattrs(fd, have.Xattrs, want.Xattrs), unix.Chmod(fdPath(fd), want.Mode&0o7777))
	}
	if want.isRegular() && have.Modified != want.Modified {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(want.Modified)}
		err = errors.Join(err, unix.UtimesNano(fdPath(fd), times))
	}
	if errors.Is(err, unix.EPERM) && int(have.UID) != unix.Geteuid() {
		return nil // nor could the tool change the mode of another user's file
	}
	return err
}

func setXattrs(fd int, have, want map[Text][]byte) error {
	if maps.EqualFunc(have, want, bytes.Equal) {
		return nil
	}
	// A user's attributes can be set only on a file that may be written.
	errs := []error{unix.Chmod(fdPath(fd), 0o700)}
	for name := range have {
		if _, wanted := want[name]; !wanted {
			errs = append(errs, unix.Removexattr(fdPath(fd), string(name)))
		}
	}
	for name, value := range want {
		errs = append(errs, unix.Setxattr(fdPath(fd), string(name), value, 0))
	}
	return errors.Join(errs...)
}
