package session

import (
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/launcher"
)

// supervisorName is the first argument of a supervisor. The others are its
// session's name, and the descriptors of its first call and of its lock.
const supervisorName = "sandboxd-session"

// Init must follow launcher.Init in main. If this process was started to
// supervise a session, Init does that and exits.
func Init() {
	if len(os.Args) != 4 || os.Args[0] != supervisorName {
		return
	}
	if err := detachAndSupervise(); err != nil {
		os.Exit(launcher.ExitCannotStart)
	}
	os.Exit(0)
}

func detachAndSupervise() error {
	// Starting once more takes the supervisor out of the caller's process tree,
	// which a harness may kill, and keeps it from ever gaining a terminal.
	if leader, _ := unix.Getsid(0); leader == os.Getpid() {
		_, err := startSelf(os.Args, nil)
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("sandboxd"), 0) // in place of "exe"
	firstCall, err := adopt(os.Args[2])
	if err != nil {
		return err
	}
	lock, err := adopt(os.Args[3])
	if err != nil {
		return err
	}
	defer lock.Close()
	first, err := linkOver(firstCall)
	if err != nil {
		return err
	}
	return supervise(os.Args[1], first)
}

func adopt(number string) (*os.File, error) {
	fd, err := strconv.Atoi(number)
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), number), nil
}

// inheritedDescriptors lists the caller's, past the first three. All of our own
// are close-on-exec.
func inheritedDescriptors() []int {
	entries, _ := os.ReadDir("/proc/self/fd")
	var inherited []int
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > unix.Stderr && err == nil && flags&unix.FD_CLOEXEC == 0 {
			inherited = append(inherited, fd)
		}
	}
	return inherited
}

// releaseCaller lets whoever waits on the caller's pipes see their end.
func releaseCaller(inherited []int) error {
	for _, fd := range inherited {
		unix.Close(fd)
	}
	return unix.Dup3(unix.Stdout, unix.Stdin, 0) // which is /dev/null
}

// catchEndings also keeps what the first caller ignored, as under nohup, from
// being ignored by every command of the session.
func catchEndings() <-chan os.Signal {
	signal.Notify(make(chan os.Signal, 1), unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	endings := make(chan os.Signal, 1)
	signal.Notify(endings, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	return endings
}
