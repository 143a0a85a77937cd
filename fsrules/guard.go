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
	gitWorkTree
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
	// harmless means that the file is no secret, whatever its name suggests.
	harmless bool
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
	if isReviewedCopy(c.path) {
		return guard{danger: ownCopy}
	}
	// A policy that grants this very file means it.
	if !c.cover.dir {
		return guard{}
	}
	if r.lifted(c.path) {
		return r.guardLifted(c)
	}
	if g := r.guardSettings(c); g.refuses() {
		return g
	}
	return r.guardGit(c)
}

func (r *Rules) guardShared(c change) guard {
	if isReviewedCopy(c.path) {
		return guard{danger: ownCopy}
	}
	return r.guardGit(c)
}

func isReviewedCopy(p string) bool { return hasPrefixFold(path.Base(p), ReviewedPrefix) }

// underGuard adds what the default protections say to a change that is granted.
func (d Decision) underGuard(g guard) Decision {
	d.CompletesRepository = g.completes
	if g.refuses() {
		d.Allowed = false
		d.Rule = defaultSource
		d.Review = g.review
		d.cause = runsLater
		d.danger = g.danger
	}
	return d
}

// guardLifted still guards a repository that the exception does not name. A .git
// file could lead the user's git to one that a tool had made under a lifted name.
func (r *Rules) guardLifted(c change) guard {
	if r.liftsRepository(c.path) {
		return guard{}
	}
	return r.guardRepositories(c)
}

func (r *Rules) guardGit(c change) guard {
	named := r.guardNamedPlaces(c)
	if named.refuses() && named.review == NoReview {
		return named
	}
	repository := r.guardRepositories(c)
	if !named.refuses() {
		return repository
	}
	if repository.refuses() {
		named.review = NoReview // no one review satisfies both
	}
	named.completes = repository.completes
	return named
}

// JudgeContent returns nil if a file whose change is up for ReviewContent may
// come to hold after. before is what it holds now, or nil.
func (r *Rules) JudgeContent(p string, before, after []byte) error {
	original := r.originalOf(p)
	if original == "" && isAmong(path.Base(p), ConfigNames()...) {
		return r.judgeConfig(p, before, after)
	}
	if len(before) > 0 && judgeCopy(original, before) != nil {
		return errors.New("it would replace settings of their own")
	}
	return judgeCopy(original, after)
}
