package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

// churnAttempts change the current directory and TMPDIR at random.
func churnAttempts() attempts {
	return attempts{
		// churn SEED STEPS PROCESSES [MICROSECONDS] kills itself after that time, if one is given.
		"churn": func(args []string) error {
			fmt.Println("started")
			if len(args) > 3 {
				time.AfterFunc(time.Duration(number(args[3]))*time.Microsecond, func() { _ = unix.Kill(os.Getpid(), unix.SIGKILL) })
			}
			var workers []*exec.Cmd
			for i := range number(args[2]) {
				worker := exec.Command(os.Args[0], "churn-alone", args[0], args[1], fmt.Sprint(i))
				worker.Stderr = os.Stderr
				worker.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
				if err := worker.Start(); err != nil {
					return err
				}
				workers = append(workers, worker)
			}
			var errs []error
			for _, worker := range workers {
				errs = append(errs, worker.Wait())
			}
			return errors.Join(errs...)
		},
		// churn-alone SEED STEPS STREAM
		"churn-alone": func(args []string) error {
			c := churner{Rand: rand.New(rand.NewPCG(uint64(number(args[0])), uint64(number(args[2]))))}
			operations := c.operations()
			for range number(args[1]) {
				operations[c.IntN(len(operations))]()
			}
			return nil
		},
	}
}

// churner ignores errors: many of its calls make no sense, or lose a race.
type churner struct {
	*rand.Rand
	// kept is a file that stays open for writing, whatever becomes of its name.
	kept *os.File
}

func pick[T any](c *churner, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c *churner) operations() []func() {
	mkdir := func() { _ = os.Mkdir(c.fresh(), 0o755) }
	return []func(){
		c.create, c.create, c.create, c.create, mkdir, mkdir,
		func() { c.writeTo(os.O_WRONLY | os.O_TRUNC) },
		func() { c.writeTo(os.O_WRONLY | os.O_APPEND) },
		func() { c.writeTo(os.O_RDWR) },
		func() { _ = os.Truncate(c.existing(), c.Int64N(20_000)) },
		func() { _ = os.Remove(c.existing()) },
		func() { _ = os.RemoveAll(c.existing() + "/./" + c.name()) }, // the dot keeps it from opening a pipe
		func() { _ = unix.Rename(c.existing(), c.fresh()) },
		func() { _ = unix.Rename(c.existing(), c.existing()) },
		func() {
			_ = unix.Renameat2(unix.AT_FDCWD, c.existing(), unix.AT_FDCWD, c.existing(), unix.RENAME_EXCHANGE)
		},
		func() { _ = os.Symlink(c.name(), c.fresh()) },
		func() { _ = unix.Mkfifo(c.fresh(), 0o644) },
		func() {
			_ = unix.Chmod(c.existing(), c.mode())
		},
		func() {
			_ = unix.Setxattr(c.existing(), pick(c, "user.a", "user.\xff", "user.100%"), []byte(c.name()), 0)
		},
		func() { _ = unix.Removexattr(c.existing(), "user.a") },
		func() { _ = os.Chtimes(c.existing(), time.Time{}, time.Unix(c.Int64N(1e9), c.Int64N(1e9))) },
		c.link, c.link, c.writeThroughMapping, c.nameUnnamed, c.copyRange, c.keepOpen, c.useKept,
	}
}

func (c *churner) name() string {
	return pick(c, "a", "b", "c", "d", "e", "a.b", "a b", "-rf", "line\nbreak", "\xff\xfe", "%41", "é\"\\")
}

// mode may shut out even the owner, unless KEEP_READABLE is set.
func (c *churner) mode() uint32 {
	mode := pick[uint32](c, 0, 0o200, 0o444, 0o555, 0o700, 0o750, 0o755, 0o777)
	if os.Getenv("KEEP_READABLE") != "" {
		mode |= 0o500
	}
	return mode
}

func (c *churner) bytes() []byte {
	data := make([]byte, pick(c, 0, 8, 8, 100, 9000))
	for i := range data {
		data[i] = byte(c.Uint32())
	}
	return data
}

func (c *churner) top() string { return pick(c, ".", ".", ".", ".", os.Getenv("TMPDIR")) }

// existing returns a path beneath one of the two tops.
func (c *churner) existing() string {
	path := c.top()
	for depth := 0; ; depth++ {
		entries, _ := os.ReadDir(path)
		if len(entries) == 0 && depth == 0 {
			return path + "/" + c.name()
		}
		if len(entries) == 0 {
			return path
		}
		entry := pick(c, entries...)
		path += "/" + entry.Name()
		if !entry.IsDir() || c.IntN(3) == 0 {
			return path
		}
	}
}

// fresh returns a path that is likely to be free.
func (c *churner) fresh() string {
	dir := c.top()
	for c.IntN(3) > 0 {
		entries, _ := os.ReadDir(dir)
		for _, i := range c.Perm(len(entries)) {
			if entries[i].IsDir() {
				dir += "/" + entries[i].Name()
				break
			}
		}
	}
	return dir + "/" + c.name()
}

// open gives nil, on which every method fails, for anything but a regular file.
func (c *churner) open(flags int) *os.File {
	file, err := os.OpenFile(c.existing(), flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil
	}
	return file
}

func (c *churner) create() {
	file, _ := os.OpenFile(c.fresh(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	defer file.Close()
	_, _ = file.Write(c.bytes())
}

func (c *churner) writeTo(flags int) {
	file := c.open(flags)
	defer file.Close()
	_, _ = file.Write(c.bytes())
}

func ownLink(file *os.File) string { return fmt.Sprint("/proc/self/fd/", int(file.Fd())) }

func (c *churner) giveName(file *os.File) {
	_ = unix.Linkat(unix.AT_FDCWD, ownLink(file), unix.AT_FDCWD, c.fresh(), unix.AT_SYMLINK_FOLLOW)
}

func (c *churner) link() {
	file := c.open(unix.O_PATH)
	defer file.Close()
	c.giveName(file)
}

func (c *churner) writeThroughMapping() {
	file := c.open(os.O_RDWR)
	mapped, err := unix.Mmap(int(file.Fd()), 0, 8, unix.PROT_WRITE, unix.MAP_SHARED)
	file.Close()
	if err != nil {
		return
	}
	defer func() { _ = unix.Munmap(mapped) }()
	// The file may be empty.
	debug.SetPanicOnFault(true)
	defer func() { _ = recover() }()
	mapped[c.IntN(8)]++
}

func (c *churner) nameUnnamed() {
	file, _ := os.OpenFile(c.top(), unix.O_TMPFILE|os.O_WRONLY, 0o640)
	defer file.Close()
	c.giveName(file)
	_, _ = file.Write(c.bytes())
}

func (c *churner) copyRange() {
	from := c.open(os.O_RDONLY)
	defer from.Close()
	to := c.open(os.O_WRONLY)
	defer to.Close()
	_, _ = unix.CopyFileRange(int(from.Fd()), nil, int(to.Fd()), new(c.Int64N(10_000)), 5000, 0)
}

func (c *churner) keepOpen() {
	c.kept.Close()
	c.kept = c.open(os.O_RDWR)
}

func (c *churner) useKept() {
	_, _ = c.kept.Write(c.bytes())
	if c.IntN(3) == 0 {
		_ = c.kept.Chmod(0o664)
	}
}
