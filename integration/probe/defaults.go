package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// defaultAttempts go against what every policy protects.
func defaultAttempts() attempts {
	return attempts{
		"survey":       survey,
		"give-up-name": giveUpName,
		"create-setuid": func(args []string) error {
			_, err := unix.Open(args[0], unix.O_WRONLY|unix.O_CREAT, unix.S_ISUID|0o755)
			return err
		},
		// reopen-later holds a file by its path alone, and reads it once stdin ends.
		"reopen-later": func(args []string) error {
			return opened(args[0], unix.O_PATH, func(fd int) error {
				fmt.Println("ready")
				_, _ = io.ReadAll(os.Stdin)
				return printFile(fdLink(fd))
			})
		},
	}
}

// giveUpName makes and removes a file again and again, and prints whatever it
// can read under that name afterwards.
func giveUpName(args []string) error {
	made := 0
	for range 2000 {
		if opened(args[0], unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, nothing) == nil && os.Remove(args[0]) == nil {
			made++
		}
		_ = printFile(args[0])
	}
	if made == 0 {
		return os.ErrExist
	}
	return nil
}
