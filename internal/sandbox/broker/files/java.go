package files

import (
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/javatrust"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// maxJavaStoreBytes is ten times the size of a JDK's trust store.
const maxJavaStoreBytes = 2 << 20

// mayBeJavaStore reports whether a path has the name of a trust store that
// would need the run's authority.
func (sb *Sandbox) mayBeJavaStore(name string) bool {
	return sb.Authority != nil && strings.HasSuffix(name, "cacerts")
}

// javaStore returns the trust store of the calling JVM with the run's authority
// added, or nil if f is any other file. Java takes no certificates from a
// variable, and announces JAVA_TOOL_OPTIONS on the output of every program.
func (c *Call) javaStore(f *File) []byte {
	if !c.sandbox.mayBeJavaStore(f.Path) || !f.Is(unix.S_IFREG) || f.Stat.Size > maxJavaStoreBytes || !isStoreOf(c.Binary(), f) {
		return nil
	}
	// The tool may own the file, and a lease on it must not hold up the broker.
	file, err := os.OpenFile(trap.OwnLink(f.FD), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	store, err := io.ReadAll(io.LimitReader(file, maxJavaStoreBytes))
	if err != nil {
		return nil
	}
	return javatrust.Extend(store, c.sandbox.Authority)
}

// isStoreOf reports whether a program is a JVM, and f its default trust store.
// A project's file of the same name, which a build may copy, must stay as it is.
func isStoreOf(binary string, f *File) bool {
	if path.Base(binary) != "java" {
		return false
	}
	javaHome := path.Dir(path.Dir(binary))
	// The runtime of JDK 8 is in a directory of its own.
	for _, dir := range [...]string{"/lib/security/", "/jre/lib/security/"} {
		for _, name := range [...]string{"cacerts", "jssecacerts"} {
			var store unix.Stat_t
			err := unix.Stat(javaHome+dir+name, &store)
			if err == nil && store.Dev == f.Stat.Dev && store.Ino == f.Stat.Ino {
				return true
			}
		}
	}
	return false
}
