package fsrules

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

type effect uint8

const (
	pinned   effect = iota // the name cannot be removed, replaced or moved
	readOnly               // nor can anything at or beneath it be changed
	hidden                 // nor read
)

// exception takes rights away from what its pattern matches.
type exception struct {
	pattern
	effect   effect
	source   string
	listed   policies.Path // the policy's item that it stands for, if there is one
	liftable bool          // it is a preset's, so protect.except overrides it
	guess    bool          // it knows a secret only by its name; see ForHarmless
}

// addExceptions adds all that it can, even if it returns a reason why no run may start.
func (m *model) addExceptions(p *policies.Policy) error {
	errLifts := m.addLifts(p.Protect.Except)
	m.hideHomeSecrets()
	for _, file := range m.host.Guarded {
		m.addException(exception{effect: readOnly, source: ownSource}, resolve(file))
	}
	m.guardSockets(p.Sockets.Unix)
	errCredentials := m.hideCredentials(p.Credentials)
	errReadOnly := m.addProtected(p.Protect.ReadOnly, readOnly)
	errHidden := m.addProtected(p.Protect.Hidden, hidden)
	return errors.Join(errLifts, errCredentials, errReadOnly, errHidden)
}

// guardSockets keeps a tool from moving any other socket to an allowed name.
func (m *model) guardSockets(sockets []policies.Path) {
	for _, socket := range sockets {
		isAbstract := strings.HasPrefix(socket.Text, "@")
		if !isAbstract {
			found := resolve(socket.Expand(m.host.Workdir, m.host.Home))
			m.addException(exception{effect: readOnly, source: ownSource, listed: socket}, found)
		}
	}
}

func (m *model) hideCredentials(credentials []policies.Credential) error {
	var problems []error
	for _, c := range credentials {
		if c.FromFile.Text == "" {
			continue
		}
		file := c.FromFile.Expand(m.host.Workdir, m.host.Home)
		found := resolve(file)
		// An earlier tool could have pointed it at any file of the user's, to be sent out.
		if m.steerable(found) {
			problems = append(problems, fmt.Errorf("the credential file %q leads through a link that a tool could have made; name the real path", file))
		}
		m.addException(exception{effect: hidden, source: secretSource, listed: c.FromFile}, found)
	}
	return errors.Join(problems...)
}

func (m *model) addProtected(entries []policies.Path, effect effect) error {
	var problems []error
	for _, entry := range entries {
		patterns, err := m.compilePatterns(entry)
		problems = append(problems, err)
		for _, p := range patterns {
			e := exception{pattern: p, effect: effect, source: entry.Source, listed: entry, liftable: entry.Optional}
			e.guess = m.isGuess(e)
			base := resolve(p.base)
			m.addException(e, base)
			m.addLinkTarget(e, base.path)
		}
	}
	return errors.Join(problems...)
}

// addLinkTarget extends a pattern such as "**/.env" to the file that a link of
// that name, in the pattern's first directory, leads to. Otherwise the tool could
// read the link and open its target. Links further down would take a walk to find.
func (m *model) addLinkTarget(e exception, base string) {
	if len(e.segments) != 2 || !e.segments[0].anyDepth {
		return
	}
	name := e.segments[1].text
	link := path.Join(base, name)
	if glob.Escape(name) != name || typeAt(link) != unix.S_IFLNK {
		return
	}
	if e.liftable && m.lifted(link) {
		return
	}
	target := resolve(link)
	// People switch a file off by linking it to /dev/null.
	if typeAt(target.path) == unix.S_IFCHR || paths.Within(base, target.path) {
		return
	}
	e.segments = nil
	m.addException(e, target)
}

// addException keeps e only if it takes something away: a hidden one makes the
// broker carry out every read.
func (m *model) addException(e exception, base resolution) {
	e.base = base.path
	m.noteDiversion(base)
	m.pin(e.source, resolution{links: base.links})
	takesFrom := Writable
	if e.effect == hidden {
		takesFrom = Public
	}
	if !m.forAnyHost && !m.reaches(e.base, takesFrom) {
		if e.effect == hidden {
			m.hiddenElsewhere = append(m.hiddenElsewhere, e)
		}
		return
	}
	m.exceptions = append(m.exceptions, e)
	if e.effect == hidden {
		m.hidesFiles = true
	}
	if e.guess {
		m.compileDependencies()
	}
	if len(e.segments) > 0 {
		m.hasWildcards = true
	}
}

// pin keeps a path where it is: its parents and the links that lead to it.
func (m *model) pin(source string, found resolution) {
	for _, p := range append(found.links, found.path) {
		if m.levelAt(parent(p)) == Writable {
			m.exceptions = append(m.exceptions, exception{pattern: pattern{base: p}, effect: pinned, source: source})
		}
	}
}

// excepted returns an exception of at least the given effect that covers p.
func (m *model) excepted(p string, atLeast effect) *exception {
	return m.exceptedFile(p, atLeast, false)
}

// exceptedFile is excepted, but passes over the guesses if the file is harmless.
func (m *model) exceptedFile(p string, atLeast effect, harmless bool) *exception {
	present := endingsIn(p)
	for i := range m.exceptions {
		e := &m.exceptions[i]
		if e.effect < atLeast || !e.mayMatch(present) || !e.matches(p) {
			continue
		}
		if e.guess && harmless || m.spares(e, p) {
			continue
		}
		if !e.liftable || !m.lifted(p) {
			return e
		}
	}
	return nil
}

// pinning returns an exception that keeps the very name p where it is.
func (m *model) pinning(p string) *exception {
	for i := range m.exceptions {
		e := &m.exceptions[i]
		if e.effect == pinned && isAmong(p, e.base) {
			return e
		}
	}
	return nil
}

// leadsTo returns an exception whose literal start lies at or beneath p, or
// whose pattern p has begun to match. Moving or replacing p would dodge it.
func (m *model) leadsTo(p string) *exception {
	for i := range m.exceptions {
		e := &m.exceptions[i]
		begun := e.walk(p)&^e.start() != 0
		if begun && !m.spares(e, p) || withinFold(e.base, p) {
			return e
		}
	}
	return nil
}
