package check

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// maxLinks is the kernel's limit on symlinks in one path.
const maxLinks = 40

// newSandbox is a sandbox that has just started. This process stands in for
// its tool, since that is where /proc/self leads.
type newSandbox struct{}

func (newSandbox) IsCaller(pid int) bool { return pid == os.Getpid() }
func (newSandbox) IsMember(pid int) bool { return pid == os.Getpid() }

// MayUseShared takes a free name for one that the tool has gone on to make.
func (newSandbox) MayUseShared(name string) (own, free bool) {
	free = !exists(filepath.Join(scratch.SharedDir, name))
	return free, free
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func ownProcEntry() string { return "/proc/" + strconv.Itoa(os.Getpid()) }

// subject is what a name leads to.
type subject struct {
	fsrules.File
	path  string
	links []string // on the way
}

func (c *Checker) checkFile(op fsrules.Op, name string) (records.Answer, error) {
	files, err := c.files()
	if err != nil {
		return records.Answer{}, err
	}
	s := files.find(op, c.expand(name))
	if op == fsrules.Write && !s.Exists {
		return files.checkCreation(s), nil
	}
	return files.answer(op, files.decide(op, s)), nil
}

// expand fills in a leading "~" or variable.
func (c *Checker) expand(name string) string {
	return policies.Path{Text: name}.ExpandStart(c.plan.Host.Workdir, c.plan.Host.Home)
}

// find follows a name as the tool's own call would.
func (f *fileSide) find(op fsrules.Op, name string) subject {
	name = plan.Absolute(f.Plan.Host.Workdir, name)
	if paths.Within(name, "/proc/self/cwd") {
		name = f.Plan.Host.Workdir + strings.TrimPrefix(name, "/proc/self/cwd")
	}
	s := subject{path: fsrules.Resolve(name), links: linksTo(name)}
	s.Exists = exists(s.path)
	s.Ptmx = s.path == "/dev/ptmx" || s.path == "/dev/pts/ptmx"
	if !s.Exists && op == fsrules.Write {
		s.links = linksTo(lastTarget(name))
	}
	return asStream(op, s, linksTo(name))
}

func linksTo(name string) []string {
	return slices.DeleteFunc(paths.Steps(name), func(step string) bool {
		_, err := os.Readlink(step)
		return err != nil
	})
}

// lastTarget returns the name by which a file is made through a dangling link.
func lastTarget(name string) string {
	for range maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		dir, _ := filepath.Split(name)
		name = plan.Absolute(fsrules.Resolve(dir), target)
	}
	return name
}

// asStream recognises the tool's standard streams, whatever ours lead to.
func asStream(op fsrules.Op, s subject, links []string) subject {
	for fd, name := range []string{"/dev/stdin", "/dev/stdout", "/dev/stderr"} {
		link := ownProcEntry() + "/fd/" + strconv.Itoa(fd)
		if !slices.Contains(links, link) {
			continue
		}
		target, _ := os.Readlink(link)
		stream := fsrules.File{Exists: true, Anonymous: !filepath.IsAbs(target)}
		stream.Stream = fsrules.Stream{Read: fd == 0, Write: fd != 0}
		isUsual := stream.Stream.Read == (op == fsrules.Read)
		if isUsual || stream.Anonymous {
			return subject{File: stream, path: name}
		}
	}
	return s
}

// decide takes the broker's steps for a file that it opens or runs.
func (f *fileSide) decide(op fsrules.Op, s subject) fsrules.Decision {
	return f.adapt(f.rules.Decide(op, s.path), op, s)
}

func (f *fileSide) adapt(d fsrules.Decision, op fsrules.Op, s subject) fsrules.Decision {
	for _, link := range s.links {
		byLink := f.rules.DecideLink(op, link)
		if !byLink.Allowed {
			return byLink
		}
	}
	return f.rules.ForOwned(f.forHarmless(d, s), s.File, newSandbox{})
}

func (f *fileSide) forHarmless(d fsrules.Decision, s subject) fsrules.Decision {
	if !s.Exists {
		return f.rules.ForHarmless(d, -1)
	}
	fd, err := unix.Open(s.path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return d
	}
	defer unix.Close(fd)
	return f.rules.ForHarmless(d, fd)
}

// checkCreation answers for making a file, and any directories that it lacks.
func (f *fileSide) checkCreation(s subject) records.Answer {
	d := f.adapt(f.rules.DecideNew(s.path, fsrules.RegularFile), fsrules.Create, s)
	for dir := filepath.Dir(s.path); d.Allowed && !exists(dir); dir = filepath.Dir(dir) {
		ofDir := f.adapt(f.rules.DecideNew(dir, fsrules.Directory), fsrules.Create, subject{path: dir})
		if !ofDir.Allowed {
			d = ofDir
		}
	}
	return f.answer(fsrules.Create, d)
}

// answer words a decision as a run's record would.
func (f *fileSide) answer(op fsrules.Op, d fsrules.Decision) records.Answer {
	verdict := events.Verdict{Attempt: events.File{Op: op, Path: d.Path()}, Policies: d.Policies(), Reason: d.Reason(), Lacks: d.Lacks()}
	allowed := d.Allowed && f.rules.MayOpen(op, d.Path(), newSandbox{})
	procReason := fsrules.ProcReason(d.Path(), newSandbox{})
	if !allowed && procReason != "" {
		verdict = events.Verdict{Attempt: verdict.Attempt, Policies: fsrules.Decision{}.Policies(), Reason: procReason}
	}
	v := f.Plan.Record(verdict)
	if paths.Within(v.Target, ownProcEntry()) {
		v.Target = strings.Replace(v.Target, ownProcEntry(), "/proc/self", 1)
		v.Reason = strings.Replace(v.Reason, ownProcEntry(), "/proc/self", 1)
	}
	return records.Answer{Decision: decision(allowed), Policies: v.Policies, Reason: v.Reason, Target: v.Target, Fix: v.Fix}
}
