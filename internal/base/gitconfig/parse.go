// Package gitconfig reads git's configuration files without running git. It
// judges a tool's change to one, finds the places from which one makes git run
// code, and copies the caller's without its secrets.
//
// No file is trusted. The parser must see exactly the entries that git sees,
// or a tool could hide a key from it: see TestParserAgreesWithGit.
package gitconfig

import (
	"bytes"
	"fmt"
	"strings"
)

// MaxBytes is the size of the largest configuration file that is read.
const MaxBytes = 4 << 20

// maxKeyBytes bounds memory: every entry repeats the name of its section.
const maxKeyBytes = 1024

var errTooLarge = fmt.Errorf("it is larger than %d MiB", MaxBytes>>20)

type entry struct {
	key       string // as `git config --list` prints it
	value     string
	oldValue  string // before 2.45, git read each unquoted blank as a space
	bare      bool   // there is no "=", which git takes for true
	continued bool   // a backslash joins the next line to it
}

// parts splits the key as git does, at its first and last dots.
func (e entry) parts() (section, subsection, name string) {
	section, rest, _ := strings.Cut(e.key, ".")
	dot := strings.LastIndexByte(rest, '.')
	if dot < 0 {
		return section, "", rest
	}
	return section, rest[:dot], rest[dot+1:]
}

// pattern is the key with a star for its subsection, if it has one.
func (e entry) pattern() string {
	if strings.Count(e.key, ".") < 2 {
		return e.key
	}
	section, _, name := e.parts()
	return section + ".*." + name
}

type parser struct {
	text    []byte
	offset  int
	atEnd   bool
	section string // with its last dot
}

func parse(text []byte) ([]entry, error) {
	if len(text) > MaxBytes {
		return nil, errTooLarge
	}
	p := parser{text: bytes.TrimPrefix(text, []byte("\ufeff"))}
	var entries []entry
	for !p.atEnd {
		c := p.next()
		valid := true
		switch {
		case isBlank(c):
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			valid = p.readSection()
		case isLetter(c):
			var e entry
			e, valid = p.readEntry(c)
			entries = append(entries, e)
		default:
			valid = false
		}
		if !valid {
			return nil, fmt.Errorf("line %d is not valid git configuration", p.line())
		}
	}
	return entries, nil
}

// next returns a newline for CRLF, and for the end of the text.
func (p *parser) next() byte {
	if p.offset == len(p.text) {
		p.atEnd = true
		return '\n'
	}
	if bytes.HasPrefix(p.text[p.offset:], []byte("\r\n")) {
		p.offset++
	}
	p.offset++
	return p.text[p.offset-1]
}

func (p *parser) line() int {
	return 1 + bytes.Count(p.text[:p.offset-1], []byte("\n"))
}

func (p *parser) skipLine() {
	for c := p.next(); c != '\n'; {
		c = p.next()
	}
}

func (p *parser) readSection() bool {
	var name []byte
	c := p.next()
	for isKeyByte(c) || c == '.' {
		name = append(name, lower(c))
		c = p.next()
	}
	if isBlank(c) {
		subsection, valid := p.readSubsection(c)
		if !valid {
			return false
		}
		name = append(append(name, '.'), subsection...)
		c = p.next()
	}
	p.section = string(name) + "."
	return c == ']' && len(name) > 0 && len(name) <= maxKeyBytes
}

func (p *parser) readSubsection(c byte) (name []byte, valid bool) {
	for isBlank(c) && c != '\n' {
		c = p.next()
	}
	if c != '"' {
		return nil, false
	}
	for c = p.next(); c != '"'; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return nil, false
		}
		name = append(name, c)
	}
	return name, true
}

func (p *parser) readEntry(c byte) (e entry, valid bool) {
	key := []byte(p.section)
	for isKeyByte(c) {
		key = append(key, lower(c))
		c = p.next()
	}
	e.key = beforeNUL(key)
	for c == ' ' || c == '\t' {
		c = p.next()
	}
	if c == '\n' {
		e.bare = true
		return e, true
	}
	if c != '=' {
		return e, false
	}
	valid = p.readValue(&e)
	return e, valid
}

func (p *parser) readValue(e *entry) bool {
	var value, oldValue, blanks []byte
	quoted := false
	for c := p.next(); c != '\n'; c = p.next() {
		if !quoted && (c == '#' || c == ';') {
			p.skipLine()
			break
		}
		if !quoted && isBlank(c) {
			if len(value) > 0 {
				blanks = append(blanks, c)
			}
			continue
		}
		for _, blank := range blanks {
			value = append(value, blank)
			oldValue = append(oldValue, ' ')
		}
		blanks = blanks[:0]
		if c == '"' {
			quoted = !quoted
			continue
		}
		if c == '\\' {
			c = p.next()
			if c == '\n' {
				e.continued = true
				continue
			}
			escape := strings.IndexByte(`tbn\"`, c)
			if escape < 0 {
				return false
			}
			c = "\t\b\n\\\""[escape]
		}
		value = append(value, c)
		oldValue = append(oldValue, c)
	}
	e.value = beforeNUL(value)
	e.oldValue = beforeNUL(oldValue)
	return !quoted
}

// beforeNUL is what git sees of text, which it hands on as a C string.
func beforeNUL(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}

// isBlank is git's own isspace, which leaves out form feed and vertical tab.
func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func isLetter(c byte) bool { return 'a' <= lower(c) && lower(c) <= 'z' }

func isKeyByte(c byte) bool { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
