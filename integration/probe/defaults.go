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
		"survey": survey,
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
