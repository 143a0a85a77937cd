package fsrules

import (
	"errors"
	"path"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
)

// Some files decide what runs later, outside any sandbox. Every policy protects
// them, in every writable tree, unless protect.except names them.

// MaxReviewedBytes is the size of the largest file that is judged by its content.
const MaxReviewedBytes = gitconfig.MaxBytes

// FileType is what a new entry is to hold.
type FileType uint8

// The types that the rules tell apart.
const (
	RegularFile FileType = iota
	Directory
	Symlink
	Special // a FIFO or a socket
)

// Review is a way in which the broker may carry out a refused change after all.
type Review uint8

const (
	// NoReview means that the refusal is final.
	NoReview Review = iota
	// ReviewContent lets the broker write the file from its own copy of the
	// content, if JudgeContent accepts that.
	ReviewContent
	// ReviewWriter lets git, or a program that copies a tree, write the file.
	// This only catches mistakes. It is safe because the file can lead git
	// nowhere but to a repository, and every repository is protected.
	ReviewWriter
)

// danger is what could run later.
type danger uint8

const (
	noDanger danger = iota
	gitHook
	gitConfig
	gitPointer
	gitDirectory
	namedByGit
	harnessSettings
	startUp
	ownCopy
)

// change is an operation other than reading, in a writable tree.
type change struct {
	op    Op
	path  string
	holds FileType // for Create
	cover cover
}

// guard is what the default protections say of a change. The zero value has no
// objection.
type guard struct {
	danger danger
	review Review
	// completes means that the change makes a repository of its directory.
	completes bool
}

func (g guard) refuses() bool { return g.danger != noDanger }

func (r *Rules) guard(c change) guard {
	if hasPrefixFold(path.Base(c.path), ReviewedPrefix) {
		return guard{danger: ownCopy}
	}
	// A policy that grants this very file means it.
	if !c.cover.dir || r.lifted(c.path) {
		return guard{}
	}
	if g := r.guardSettings(c); g.refuses() {
		return g
	}
	if g := r.guardNamedPlaces(c); g.refuses() {
		return g
	}
	return r.guardRepositories(c)
}

// JudgeContent returns nil if a file whose change is up for ReviewContent may
// come to hold after. before is what it holds now, or nil.
func (r *Rules) JudgeContent(p string, before, after []byte) error {
	if original := r.originalSettings(p, r.covering(p)); original != "" {
		if len(before) > 0 && judgeSettingsCopy(original, before) != nil {
			return errors.New("it would replace settings of their own")
		}
		return judgeSettingsCopy(original, after)
	}
	return r.judgeConfig(p, before, after)
}

// mustCopyTree reports whether a directory, moved whole, could bring unjudged
// files to where they would be run.
func (r *Rules) mustCopyTree(from, to string) bool {
	r.namedPlaces.forget() // a repository may be about to move
	if r.lifted(to) {
		return false
	}
	if isDotGit(to) && !isDotGit(from) {
		return true
	}
	return r.bringsSettings(from, to)
}
