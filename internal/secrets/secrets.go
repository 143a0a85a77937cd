// Package secrets holds a run's credentials, and puts them in place of the
// placeholders that the tool sends. No error or value that leaves this package
// holds a secret, other than the text that a Filler returns.
package secrets

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/sandboxd/sandboxd/policies"
)

const maxValueBytes = 16 << 10

// Store maps the names of credentials to their values. It may also hold the
// values that they had before; see earlierKey.
type Store map[string]string

// Placeholder returns what the tool holds in place of a credential.
func Placeholder(name string) string { return "openshell:resolve:env:" + name }

// Load reads each credential from the supervisor's environment or its file.
// It leaves those that come from a command to a Keeper.
func Load(credentials []policies.Credential, workdir, home string) (Store, error) {
	store := Store{}
	for _, c := range credentials {
		if c.FromCommand != nil {
			continue
		}
		value := os.Getenv(c.FromEnv)
		from := "the variable that from_env names"
		if c.FromEnv == "" {
			var err error
			value, err = readFile(c.FromFile.Expand(workdir, home))
			if err != nil {
				return nil, fmt.Errorf("%s: credential %s: %w", c.Source, c.Name, err)
			}
			from = c.FromFile.Text
		}
		value = trimValue(value)
		switch {
		case value == "":
			return nil, fmt.Errorf("%s: credential %s: %s is unset or empty", c.Source, c.Name, from)
		case !isOneLine(value):
			return nil, fmt.Errorf("%s: credential %s: %s must hold one line of UTF-8, of at most %d bytes", c.Source, c.Name, from, maxValueBytes)
		}
		store[c.Name] = value
	}
	return store, nil
}

func trimValue(value string) string { return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff")) }

func isOneLine(value string) bool {
	return len(value) <= maxValueBytes && !strings.ContainsFunc(value, unicode.IsControl)
}

// Hide replaces each value in text by its placeholder, also where it has been
// escaped for JSON, for a URL or for display.
func (s Store) Hide(text string) string {
	var found [][2]string
	for key, value := range s {
		name, _, _ := strings.Cut(key, " ")
		if len(value) < shortestMasked {
			continue
		}
		inJSON, _ := json.Marshal(value) // a string always can be
		quoted := strconv.Quote(value)
		for _, form := range [...]string{value, string(inJSON[1 : len(inJSON)-1]), quoted[1 : len(quoted)-1], url.QueryEscape(value), url.PathEscape(value)} {
			if strings.Contains(text, form) {
				found = append(found, [2]string{form, Placeholder(name)})
			}
		}
	}
	// Longest first, or a secret that holds another would be left in part.
	slices.SortFunc(found, func(a, b [2]string) int { return cmp.Or(len(b[0])-len(a[0]), cmp.Compare(a[1], b[1])) })
	for _, pair := range found {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

func readFile(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 2*maxValueBytes))
	return string(text), err
}

// placeholders matches both of OpenShell's forms, the first also URL-encoded.
// The second is for clients that check a token's prefix.
var placeholders = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`openshell(?::|%3[Aa])resolve(?::|%3[Aa])env(?::|%3[Aa])(\w+)|[\w.~-]*OPENSHELL-RESOLVE-ENV-(\w+)`)
})

// Mentions reports whether text may hold a placeholder.
func Mentions(text string) bool {
	return (strings.Contains(text, "openshell") || strings.Contains(text, "OPENSHELL-")) && placeholders().MatchString(text)
}

// Filler fills the placeholders of one request.
type Filler struct {
	Store Store
	Bound []string // the credentials that may go where the request does
	// Refused is the name of the first placeholder that could not be filled.
	Refused string
	// Sent lists the forms in which secrets were put in.
	Sent Mask

	grown int
}

// maxGrowth bounds what filling adds to one request or message.
const maxGrowth = 1 << 20

// Fill replaces each placeholder by its value, after escape.
func (f *Filler) Fill(text string, escape func(string) string) string {
	if !Mentions(text) {
		return text
	}
	return placeholders().ReplaceAllStringFunc(text, func(placeholder string) string {
		groups := placeholders().FindStringSubmatch(placeholder)
		name := f.Store.name(groups[1] + groups[2])
		value, known := f.Store[name]
		f.grown += len(value)
		if !known || !slices.Contains(f.Bound, name) || f.grown > maxGrowth {
			f.Refused = cmp.Or(f.Refused, name)
			return placeholder
		}
		f.Sent.Add(value, escape(value))
		for _, old := range f.Store.earlier(name) {
			f.Sent.Add(old, escape(old))
		}
		return escape(value)
	})
}

// name drops the revision or handle that OpenShell puts before a key, as in v3_TOKEN.
func (s Store) name(key string) string {
	prefix, rest, _ := strings.Cut(key, "_")
	if s[key] == "" && s[rest] != "" && len(prefix) > 1 && (prefix[0] == 'v' || prefix[0] == 's') {
		return rest
	}
	return key
}
