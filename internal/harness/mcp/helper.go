package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
)

// HelperCommand is the hidden subcommand of "sandboxd mcp" that runs Helper.
const HelperCommand = "file-helper"

// maxFileBytes bounds a file that can be changed. Any size can be read.
const maxFileBytes = 4 << 20

var (
	errUnread       = errors.New("you have not read it; call read_file first")
	errChanged      = errors.New("it has changed since you read it; call read_file again")
	errUnchangeable = errors.New("the file tools change only UTF-8 text of up to 4 MiB")
)

// helperOrder is the helper's input.
type helperOrder struct {
	MaxBytes int    // of the lines to return
	SHA256   string // of what the file must hold; empty if it must not exist
	Content  string
	// Staging is a free name beside the file. It is empty if the policy allows none there.
	Staging string
}

// helperReply is the helper's output after a read.
type helperReply struct {
	Lines []byte  // not a string, which JSON would make valid UTF-8
	Whole *string // nil if the file cannot be changed
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// Helper does a file tool's work. It runs inside the sandbox, and has no more
// rights there than any other tool.
func Helper(args []string, in io.Reader, out io.Writer) error {
	var order helperOrder
	if err := json.NewDecoder(in).Decode(&order); err != nil {
		return fmt.Errorf("read the order: %w", err)
	}
	switch {
	case len(args) == 2 && args[0] == "write":
		if err := order.write(args[1]); err != nil {
			return fmt.Errorf("cannot write %q: %w", args[1], err)
		}
		return nil
	case len(args) == 4 && args[0] == "read":
		offset, errOffset := strconv.Atoi(args[2])
		limit, errLimit := strconv.Atoi(args[3])
		reply, err := order.read(args[1], offset, limit)
		err = cmp.Or(errOffset, errLimit, err)
		if err != nil {
			return fmt.Errorf("cannot read %q: %w", args[1], err)
		}
		_, err = out.Write(encode(reply))
		return err
	}
	return errors.New("want read PATH OFFSET LIMIT, or write PATH")
}

// openRegular follows no link. The rules and the approver saw a resolved path,
// so a link in it was put there since, and leads to a file that nobody judged.
func openRegular(path string, flags int) (*os.File, error) {
	dir, err := openParent(path, false)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	fd, err := unix.Openat(dir, filepath.Base(path), flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, cmp.Or(err, errors.New("it is not a regular file"))
	}
	return file, nil
}

// openParent goes one name at a time, so that it follows no link and can make what is missing.
func openParent(path string, create bool) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open("/", flags, 0)
	for name := range strings.SplitSeq(filepath.Dir(path), "/") {
		if name == "" || err != nil {
			continue
		}
		parent := dir
		dir, err = unix.Openat(parent, name, flags, 0)
		if create && errors.Is(err, unix.ENOENT) {
			err = unix.Mkdirat(parent, name, 0o777)
			if err == nil || errors.Is(err, unix.EEXIST) {
				dir, err = unix.Openat(parent, name, flags, 0)
			}
		}
		unix.Close(parent)
	}
	return dir, err
}

func (o helperOrder) read(path string, offset, limit int) (reply helperReply, err error) {
	file, err := openRegular(path, unix.O_RDONLY)
	if err != nil {
		return reply, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return reply, err
	case bytes.IndexByte(start, 0) >= 0:
		return reply, errors.New("it is not a text file")
	case changeable(start):
		reply.Whole = new(string(start))
	}
	lines, err := window(io.MultiReader(bytes.NewReader(start), file), offset, limit, o.MaxBytes)
	reply.Lines = []byte(lines)
	return reply, err
}

// changeable refuses other encodings, which a trip through JSON would damage.
func changeable(text []byte) bool { return len(text) <= maxFileBytes && utf8.Valid(text) }

// window returns whole lines, and says how to go on if there are more.
func window(file io.Reader, offset, limit, maxBytes int) (string, error) {
	var out strings.Builder
	from := bufio.NewReaderSize(file, maxBytes+1)
	for line := 1; ; {
		part, err := from.ReadSlice('\n')
		partial := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case err != nil && !partial && !errors.Is(err, io.EOF):
			return "", err
		case len(part) == 0 && out.Len() == 0:
			return fmt.Sprintf("[The file has %d lines.]", line-1), nil
		case len(part) == 0:
			return out.String(), nil
		case line < offset:
		case out.Len() == 0 && len(part) > maxBytes:
			cut := capture.WholeCharacters(part[:maxBytes])
			return fmt.Sprintf("%s\n[Line %d is cut at %d bytes. Continue with offset %d.]", part[:cut], line, cut, line+1), nil
		case line-offset >= limit || out.Len()+len(part) > maxBytes:
			return fmt.Sprintf("%s[There is more. Continue with offset %d.]", &out, line), nil
		default:
			out.Write(part)
		}
		if !partial {
			line++
		}
	}
}
