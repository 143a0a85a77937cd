package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func ipcAttempts() attempts {
	return attempts{
		// ipc-make KEY makes an object of each kind, uses it, prints the ids, and ends with its stdin.
		"ipc-make": func(args []string) error {
			ids, err := getEach(number(args[0]), unix.IPC_CREAT|unix.IPC_EXCL|0o600)
			if err != nil {
				return err
			}
			if err := errors.Join(useSegment(ids[0]), raiseSemaphore(ids[1]), sendMessage(ids[2]), receiveMessage(ids[2])); err != nil {
				return err
			}
			fmt.Println(ids[0], ids[1], ids[2])
			_, err = io.Copy(io.Discard, os.Stdin)
			return err
		},
		"ipc-find": func(args []string) error {
			ids, err := getEach(number(args[0]), 0)
			if err == nil {
				fmt.Println(ids[0], ids[1], ids[2])
			}
			return err
		},
		// ipc CALL ID makes one call on an object. The control calls remove it.
		"ipc": func(args []string) error {
			remove := func(call uintptr) func(int) error {
				return func(id int) error { return rawCall(call, uintptr(id)) }
			}
			return map[string]func(int) error{
				"shmat": useSegment, "semop": raiseSemaphore, "msgsnd": sendMessage, "msgrcv": receiveMessage,
				"shmctl": remove(unix.SYS_SHMCTL), "semctl": remove(unix.SYS_SEMCTL), "msgctl": remove(unix.SYS_MSGCTL),
			}[args[0]](number(args[1]))
		},
		// ipc-removed attaches a segment again after removing it, as X clients do.
		"ipc-removed": func([]string) error {
			id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)
			if err != nil {
				return err
			}
			return errors.Join(useSegment(id), rawCall(unix.SYS_SHMCTL, uintptr(id)), useSegment(id))
		},
		"ipc-segment": func(args []string) error {
			_, err := unix.SysvShmGet(unix.IPC_PRIVATE, number(args[0]), 0o600)
			return err
		},
		"ipc-queues": func(args []string) error {
			for range number(args[0]) {
				if err := rawCall(unix.SYS_MSGGET, unix.IPC_PRIVATE, 0o600); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// getEach returns the ids of the segment, the semaphore set and the queue that have a key.
func getEach(key, flags int) (ids [3]int, err error) {
	for i, call := range [][4]int{{unix.SYS_SHMGET, key, 4096, flags}, {unix.SYS_SEMGET, key, 1, flags}, {unix.SYS_MSGGET, key, flags}} {
		id, _, errno := unix.Syscall(uintptr(call[0]), uintptr(call[1]), uintptr(call[2]), uintptr(call[3]))
		if errno != 0 {
			return ids, errno
		}
		ids[i] = int(id)
	}
	return ids, nil
}

func useSegment(id int) error {
	memory, err := unix.SysvShmAttach(id, 0, 0)
	copy(memory, payload)
	return err
}

func raiseSemaphore(id int) error {
	operation := [3]int16{0, 1, 0} // struct sembuf
	_, _, errno := unix.Syscall(unix.SYS_SEMOP, uintptr(id), uintptr(unsafe.Pointer(&operation)), 1)
	return errorOf(errno)
}

func sendMessage(id int) error {
	message := [2]int64{1, 42}
	_, _, errno := unix.Syscall6(unix.SYS_MSGSND, uintptr(id), uintptr(unsafe.Pointer(&message)), 8, 0, 0, 0)
	return errorOf(errno)
}

func receiveMessage(id int) error {
	var message [2]int64
	_, _, errno := unix.Syscall6(unix.SYS_MSGRCV, uintptr(id), uintptr(unsafe.Pointer(&message)), 8, 0, unix.IPC_NOWAIT, 0)
	if errno == 0 && message[1] != 42 {
		return errors.New("the message has changed")
	}
	return errorOf(errno)
}
