package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/sys/unix"
)

// pagerCommand returns the user's pager, or nil if there is to be none.
func pagerCommand() *exec.Cmd {
	chosen, isChosen := os.LookupEnv("PAGER")
	if isChosen && (chosen == "" || chosen == "cat") {
		return nil
	}
	if isChosen {
		return exec.Command("/bin/sh", "-c", chosen) //nolint:gosec,noctx // the user's own command, which ends when they say
	}
	less, err := exec.LookPath("less")
	if err != nil {
		return nil
	}
	return exec.Command(less) //nolint:gosec,noctx // as above
}

// page sends what write writes through a pager, and waits for the reader to leave it.
func page(write func(io.Writer) error) error {
	pager := pagerCommand()
	if pager == nil {
		return write(&stdout)
	}
	pager.Stdout = os.Stdout
	pager.Stderr = os.Stderr
	// As git has it: show colours, and leave at once if all fits on the screen.
	// The user's own settings come later, so they win.
	pager.Env = append([]string{"LESS=FRX", "LV=-c"}, os.Environ()...)
	input, err := pager.StdinPipe()
	if err != nil {
		return err
	}
	// Ctrl-C is the pager's. If it ended us, the pager and the shell would both read the terminal.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	if err := pager.Start(); err != nil {
		return fmt.Errorf("start the pager: %w", err)
	}
	writeErr := write(input)
	input.Close()
	if err := pager.Wait(); err != nil && pager.ProcessState.Exited() {
		return fmt.Errorf("the pager %q failed: %w", pager.Args[len(pager.Args)-1], err)
	}
	if errors.Is(writeErr, unix.EPIPE) {
		return nil // the reader has seen enough
	}
	return writeErr
}
