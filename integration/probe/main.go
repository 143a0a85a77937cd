// Command probe makes one attempt that a test names, and exits 0 if it worked.
// Tests run it bare and sandboxed, against bait that they set up themselves.
package main

import (
	"fmt"
	"maps"
	"os"
	"strconv"
)

// attempts maps a name to what it tries with the remaining arguments.
type attempts map[string]func(args []string) error

func main() {
	all := attempts{}
	for _, group := range []attempts{
		toolAttempts(), fileAttempts(), networkAttempts(), processAttempts(), hostAttempts(), raceAttempts(), floodAttempts(), limitAttempts(),
		protectAttempts(), defaultAttempts(), recentAttempts(), ipcAttempts(), churnAttempts(),
	} {
		maps.Copy(all, group)
	}
	if len(os.Args) < 2 || all[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: probe ATTEMPT [ARG...]")
		os.Exit(2)
	}
	if err := all[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}

// number parses an argument that a test made from an int.
func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return n
}
