//go:build !cgo

package spawn

const linksLibc = false
