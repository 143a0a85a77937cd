//go:build cgo

package spawn

// libc has the kernel write to each thread's own memory, so a fork needs all of it.
const linksLibc = true
