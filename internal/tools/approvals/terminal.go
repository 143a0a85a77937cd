package approvals

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// rememberFromTerminal is how long the terminal's "remember" lasts.
const rememberFromTerminal = time.Hour

// Prompt asks on the controlling terminal until ctx ends, if we are in its
// foreground and the caller may approve. Call it only while no tool runs there:
// one could draw the same prompt, or take the answer.
func (e Entry) Prompt(ctx context.Context) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer tty.Close()
	defer context.AfterFunc(ctx, func() { _ = tty.SetReadDeadline(time.Now()) })()
	ours := false
	if raw, err := tty.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			group, _ := unix.IoctlGetUint32(int(fd), unix.TIOCGPGRP)
			// What was typed ahead is no answer to this.
			ours = int(group) == unix.Getpgrp() && e.CallerMayApprove() && unix.IoctlSetInt(int(fd), unix.TCFLSH, unix.TCIFLUSH) == nil
		})
	}
	if !ours {
		return
	}
	// The first bytes undo any concealing colours that an earlier tool left set.
	fmt.Fprintf(tty, "\x1b[0m%sAllow? [y]es once, [r]emember for an hour, [N]o: ", e.Show())
	line, err := bufio.NewReader(tty).ReadString('\n')
	switch word := strings.ToLower(strings.TrimSpace(line)); {
	case ctx.Err() != nil:
		_, err = fmt.Fprintln(tty)
	case err == nil && (word == "y" || word == "yes"):
		err = e.Approve("", 0)
	case err == nil && (word == "r" || word == "remember"):
		err = e.Approve("", rememberFromTerminal)
	default:
		err = e.Deny("")
	}
	if err != nil {
		fmt.Fprintln(tty, "sandboxd:", err)
	}
}
