package scratch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func newRun(t *testing.T, state, name string) *Run {
	t.Helper()
	r, err := NewRun(state, name, os.Geteuid(), os.Getegid())
	must(t, err)
	return r
}

// die leaves what a killed supervisor would.
func (r *Run) die() {
	r.file.Close()
	r.lock.Close()
}

// obeyModes makes permissions bind root too. The thread ends with the test.
func obeyModes(t *testing.T) {
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func TestSweepClearsOnlyTheDead(t *testing.T) {
	state, outside := t.TempDir(), t.TempDir()
	living, dead, stuck := newRun(t, state, "living"), newRun(t, state, "dead"), newRun(t, state, "stuck")
	notCgroup := outside + "/sandboxd-1"
	must(t, os.Mkdir(notCgroup, 0o700), os.Mkdir(state+"/other", 0o700), os.Symlink(outside, state+"/run-link"))
	dead.AddCgroups([]string{outside + "/sandboxd-gone"})
	_, err := dead.file.WriteString(`cgroup "/torn`)
	must(t, err)
	stuck.AddCgroups([]string{notCgroup})
	dead.die()
	stuck.die()
	Sweep(state, "")
	for path, want := range map[string]bool{living.Home: true, dead.Dir: false, stuck.Dir + "/ledger": true, state + "/other": true, notCgroup: true} {
		if exists(path) != want {
			t.Errorf("%s exists = %v", path, !want)
		}
	}
	if must(t, living.Close()); exists(living.Dir) {
		t.Error("Close left the run's directory")
	}
}

func TestSweepSparesRunsThatAreStarting(t *testing.T) {
	state := t.TempDir()
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 25 {
				r, err := NewRun(state, strconv.Itoa(worker*100+i), os.Geteuid(), os.Getegid())
				if err != nil {
					t.Error(err)
					return
				}
				Sweep(state, "")
				if _, err := os.Stat(r.Tmp); errors.Join(err, r.Close()) != nil {
					t.Errorf("%s was swept, or could not be closed", r.Dir)
				}
			}
		})
	}
	group.Wait()
}

func TestCloseRemovesLockedTreesAndFollowsNoLink(t *testing.T) {
	obeyModes(t)
	for _, name := range []string{"mod", "not\xffUTF-8"} {
		for _, mode := range []fs.FileMode{0, 0o500} {
			state, outside := t.TempDir(), t.TempDir()
			r, neighbour := newRun(t, state, "a"), newRun(t, state, "b")
			top := r.Home + "/" + name
			must(t, os.MkdirAll(top+"/sub", 0o700), os.WriteFile(top+"/sub/f", nil, 0o400), os.WriteFile(outside+"/f", nil, 0o600),
				os.Symlink(outside, top+"/sub/out"), os.Remove(r.Tmp), os.Symlink("../run-b/home", r.Tmp),
				os.Chmod(outside, 0o750), os.Chmod(neighbour.Home, 0o750),
				os.Chmod(top+"/sub", mode), os.Chmod(top, mode), os.Chmod(r.Home, mode))
			if err := r.Close(); err != nil || exists(r.Dir) {
				t.Errorf("%q with mode %o remains: %v", name, mode, err)
			}
			for _, dir := range []string{outside, neighbour.Home} {
				if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o750 || !exists(outside+"/f") {
					t.Errorf("a link to %s was followed: %v", dir, err)
				}
			}
			must(t, neighbour.Close())
		}
	}
}

func TestSharedEntriesGoWithTheirRun(t *testing.T) {
	for _, killed := range []bool{false, true} {
		state := t.TempDir()
		r := newRun(t, state, "a")
		var names []string
		for i := range 3 {
			f, err := os.CreateTemp(SharedDir, "sandboxd test \"\n\xff")
			if err != nil {
				t.Skipf("missing: a writable %s", SharedDir)
			}
			defer os.Remove(f.Name())
			f.Close()
			names = append(names, filepath.Base(f.Name()))
			// The second stands for an entry that another program has replaced.
			if inode, _ := sharedInode(names[i]); i < 2 {
				r.UpdateShared(names[i], inode+uint64(i))
			}
			if own, free := r.MayUseShared(names[i]); own != (i == 0) || free {
				t.Errorf("entry %d: own = %v, free = %v", i, own, free)
			}
		}
		// Enough to make the ledger compact itself.
		for range 3000 {
			r.UpdateShared(names[0]+"-brief", 1)
			r.UpdateShared(names[0]+"-brief", 0)
		}
		if _, free := r.MayUseShared(names[0] + "-brief"); !free || r.lines > 2000 {
			t.Errorf("free = %v, with %d lines", free, r.lines)
		}
		if killed {
			r.die()
			Sweep(state, "")
		} else {
			must(t, r.Close())
		}
		left := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !exists(SharedDir + "/" + name) })
		if !slices.Equal(left, names[1:]) {
			t.Errorf("killed = %v: left %q of %q", killed, left, names)
		}
	}
}

func TestClaimRefusesWhatOthersCouldControl(t *testing.T) {
	for name, plant := range map[string]func(string) error{
		"nothing":  func(string) error { return nil },
		"link":     func(dir string) error { return os.Symlink(t.TempDir(), dir) },
		"file":     func(dir string) error { return os.WriteFile(dir, nil, 0o600) },
		"writable": func(dir string) error { return errors.Join(os.Mkdir(dir, 0o700), os.Chmod(dir, 0o770)) },
	} {
		parent := t.TempDir()
		must(t, plant(parent+"/sandboxd-"+strconv.Itoa(os.Geteuid())))
		if _, err := claim(parent); (err == nil) != (name == "nothing") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
