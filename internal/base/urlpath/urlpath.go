// Package urlpath works out what a server could take a request's path for.
//
// Servers agree on escapes. They differ on ";" parameters, repeated slashes and
// dot segments, so a path with those has several readings. It can be forwarded
// as it was sent only if the rules allow them all.
package urlpath

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Path is a parsed path. Readings are spelt as rules spell them: what needs no
// escape has none, and other escapes are in upper case.
type Path struct {
	// Sent is the path as it was written.
	Sent string
	// Resolved is Sent without its "." and ".." segments, as RFC 3986 defines it.
	Resolved string
	// Readings has the literal reading of Resolved first.
	Readings []string
	// Misreadings come from decoding the path before splitting it, which happens
	// behind some proxies. No rule need allow them, but one that forbids them holds.
	Misreadings  []string
	EncodedSlash bool
}

// IsControl reports whether c is an ASCII control character.
func IsControl(c rune) bool { return c < ' ' || c == 0x7f }

func isDots(segment string) bool { return segment == "." || segment == ".." }

// Parse reads a path that starts with "/". If it is refused for having too many
// meanings, the result still has one reading to report.
func Parse(sent string) (Path, error) {
	segments := strings.Split(sent[1:], "/")
	p := Path{Sent: sent}
	var doubt error
	for _, raw := range segments {
		decoded, err := url.PathUnescape(raw)
		if err != nil || strings.ContainsFunc(decoded, IsControl) {
			return Path{}, errors.New("the path has a malformed escape or an escaped control character")
		}
		p.EncodedSlash = p.EncodedSlash || strings.Contains(decoded, "/")
		if !isDots(raw) && hidesDots(decoded) {
			doubt = errors.New("the path has . or .. that is escaped, or beside a ; or an encoded slash, which servers read differently")
		}
	}
	resolved, err := resolveDots(segments)
	if err != nil {
		return Path{}, err
	}
	p.Resolved = "/" + strings.Join(resolved, "/")
	p.addReadings(resolved)
	if p.Resolved != sent {
		literal := spell(segments)
		p.Readings = addNew(p.Readings, literal)
		// Which segment ".." removes would depend on the order of the server's steps.
		if hasDisputedSeparator(literal) {
			doubt = errors.New("the path has . or .. together with //, ; or an encoded slash, which servers read differently")
		}
	}
	return p, doubt
}

// hasDisputedSeparator reports whether servers could divide a reading into different segments.
func hasDisputedSeparator(reading string) bool {
	separators := []string{"//", "%3B", "%2F", "%5C"}
	return slices.ContainsFunc(separators, func(separator string) bool { return strings.Contains(reading, separator) })
}

// hidesDots reports whether some server would find a dot segment in a decoded one.
// Servlet containers take "..;x" for "..", and Windows splits at a backslash.
func hidesDots(decoded string) bool {
	parts := strings.FieldsFunc(decoded, func(c rune) bool { return c == '/' || c == '\\' })
	return slices.ContainsFunc(withoutParameters(parts), isDots)
}

func resolveDots(segments []string) ([]string, error) {
	var kept []string
	for i, raw := range segments {
		segment := decode(raw)
		switch {
		case !isDots(segment):
			kept = append(kept, raw)
			continue
		case segment == ".." && len(kept) == 0:
			return nil, errors.New("the path climbs above the root")
		case segment == "..":
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return kept, nil
}

func (p *Path) addReadings(segments []string) {
	p.Readings = readingsOf(segments)
	// Only the separators are decoded, so that the rest is decoded just once.
	decoded := strings.NewReplacer("%2F", "/", "%5C", "/", "%3B", ";").Replace(p.Readings[0])
	slashesOnly := strings.ReplaceAll(decoded, ";", "%3B")
	parametersOnly := strings.ReplaceAll(p.Readings[0], "%3B", ";")
	for _, misread := range []string{slashesOnly, parametersOnly, decoded} {
		for _, reading := range readingsOf(strings.Split(misread[1:], "/")) {
			if !slices.Contains(p.Readings, reading) {
				p.Misreadings = addNew(p.Misreadings, reading)
			}
		}
	}
}

func readingsOf(segments []string) []string {
	var readings []string
	for _, variant := range [][]string{segments, withoutParameters(segments)} {
		readings = addNew(readings, spell(variant))
		readings = addNew(readings, spell(withoutEmpty(variant)))
	}
	return readings
}

func addNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func withoutParameters(segments []string) []string {
	bare := make([]string, len(segments))
	for i, segment := range segments {
		bare[i], _, _ = strings.Cut(segment, ";")
	}
	return bare
}

// withoutEmpty merges repeated slashes, and keeps a trailing one.
func withoutEmpty(segments []string) []string {
	last := len(segments) - 1
	kept := slices.DeleteFunc(slices.Clone(segments[:last]), func(segment string) bool { return segment == "" })
	return append(kept, segments[last])
}

// decode takes a segment whose escapes have been checked.
func decode(raw string) string {
	segment, _ := url.PathUnescape(raw)
	return segment
}

// spell differs from url.PathEscape in leaving "," and "!'()*" as they are,
// which is how rules spell them.
func spell(segments []string) string {
	var out []byte
	for _, raw := range segments {
		out = append(out, '/')
		for _, c := range []byte(decode(raw)) {
			if needsNoEscape(c) {
				out = append(out, c)
			} else {
				out = fmt.Appendf(out, "%%%02X", c)
			}
		}
	}
	return string(out)
}

func needsNoEscape(c byte) bool {
	switch {
	case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		return true
	}
	return strings.IndexByte("-._~!$&'()*+,=:@", c) >= 0
}

// Canonical returns the plainest reading of a path that starts with "/": without
// parameters, repeated slashes or dot segments. Only a rule in that form can
// match a request by itself.
func Canonical(path string) (canonical string, encodedSlash bool, err error) {
	p, err := Parse(path)
	if p.Resolved == "" {
		return "", false, err
	}
	return spell(withoutEmpty(withoutParameters(strings.Split(p.Resolved[1:], "/")))), p.EncodedSlash, err
}
