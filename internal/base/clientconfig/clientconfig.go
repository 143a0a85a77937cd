// Package clientconfig finds the servers that the user's own package
// managers are set to use.
//
// The caller's variables are trusted. Whether a file is depends on what the
// run may write, which is not known here, so each Config names its files.
package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"
)

const maxFileBytes = 1 << 20

// These variables hold the text of a file, for clients that no variable can steer to a mirror.
const (
	CargoConfig   = "SANDBOXD_CARGO_CONFIG"
	MavenSettings = "SANDBOXD_MAVEN_SETTINGS"
	Gemrc         = "SANDBOXD_GEMRC"
	BundlerConfig = "SANDBOXD_BUNDLER_CONFIG"
)

// Config is what one client is set to use.
type Config struct {
	Values   []string  // URLs, the main one first; they may hold passwords
	Settings []Setting // variables that a tool with a private HOME needs; no passwords
	Missing  string    // where a value was looked for, if there is none
	Public   PublicUse

	Consulted []string // the user's files that were looked for
	Deciding  []string // the files that the values came from
}

// PublicUse says when a client goes to the server that it has built in.
type PublicUse int

// The values of PublicUse.
const (
	IfNoOther PublicUse = iota
	Also
	Never
)

// Setting is an environment variable. One without a value is to be left unset.
type Setting struct {
	Name, Value string
	// Yields means that the caller has no such variable, so a project's own
	// configuration outranks the value. See HomeFiles.
	Yields bool
	// Private means that it keeps some names from the main server, and so holds
	// whichever server that is.
	Private bool
}

// Read returns the configuration of "npm", "pypi", "apt", "cargo", "maven",
// "rubygems", "GOPROXY" or "GOSUMDB".
func Read(client string) (Config, error) {
	var r reader
	var c Config
	switch client {
	case "npm":
		c = r.npm()
	case "pypi":
		c = r.pypi()
	case "apt":
		c = r.apt("/etc/apt")
	case "cargo":
		c = r.cargo()
	case "maven":
		c = r.maven()
	case "rubygems":
		c = r.rubygems()
	case "GOPROXY":
		c = r.goProxy()
	case "GOSUMDB":
		c = r.goSumDB()
	default:
		return c, fmt.Errorf("unknown client %q", client)
	}
	c.Consulted = r.consulted
	c.Deciding = r.deciding
	return c, r.err
}

// Named returns the settings that steer a client to servers that the policy names.
func Named(client string, urls []string) []Setting {
	switch client {
	case "npm":
		return namedNpm(urls)
	case "cargo":
		return namedCargo(urls)
	case "maven":
		return namedMaven(urls)
	case "rubygems":
		return namedRubygems(urls)
	}
	return nil
}

type reader struct {
	consulted []string
	deciding  []string
	err       error
}

// value is one key's text, and its file unless a variable gave it.
type value struct{ text, file string }

// use returns v's text, and notes that its file had a say.
func (r *reader) use(v value) string {
	if v.file != "" && v.text != "" {
		r.deciding = append(r.deciding, v.file)
	}
	return v.text
}

// text returns the contents of one of the user's files, or "" if it is absent.
func (r *reader) text(name string) string {
	if name == "" || name == os.DevNull {
		return ""
	}
	r.consulted = append(r.consulted, name)
	return r.read(name)
}

func (r *reader) read(name string) string {
	text, err := readStart(name)
	if len(text) > maxFileBytes {
		err = fmt.Errorf("%q is larger than %d KiB", name, maxFileBytes>>10)
	}
	r.err = cmp.Or(r.err, err)
	return strings.TrimPrefix(text, "\ufeff")
}

// readStart reads up to one byte past the limit on a file's size.
func readStart(name string) (string, error) {
	// It could be a FIFO that nobody writes to.
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", nil //nolint:nilerr // the client could not read it either
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	var text strings.Builder
	text.Grow(int(min(info.Size(), maxFileBytes+1)))
	_, err = io.Copy(&text, io.LimitReader(f, maxFileBytes+1))
	return text.String(), err
}

// decode parses one of the user's files, if it is there.
func (r *reader) decode(name string, unmarshal func([]byte, any) error, into any) {
	text := r.text(name)
	if strings.TrimSpace(text) == "" {
		return
	}
	err := unmarshal([]byte(text), into)
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%q is malformed%s", name, lineOf(err)))
	}
}

// lineOf says where a parser stopped. Its own message could quote a password.
func lineOf(err error) string {
	var line int
	_, rest, _ := strings.Cut(err.Error(), "line ")
	_, _ = fmt.Sscanf(rest, "%d", &line) // it stays 0 if the message gives none
	if inTOML, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = inTOML.Position()
	}
	if line == 0 {
		return ""
	}
	return fmt.Sprintf(" at line %d", line)
}

// settings reads KEY=VALUE lines, up to any [section].
func (r *reader) settings(name string) map[string]value {
	all := map[string]value{}
	for line := range strings.Lines(r.text(name)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			break
		}
		key, text, found := strings.Cut(line, "=")
		if found {
			all[strings.TrimSpace(key)] = value{strings.TrimSpace(text), name}
		}
	}
	return all
}

// under returns the absolute path of a file in dir, or "" without a dir.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return absolute(filepath.Join(dir, name))
}

func absolute(name string) string {
	if name == "" {
		return ""
	}
	name, _ = filepath.Abs(name)
	return name
}

func expandHome(name string) string {
	rest, inHome := strings.CutPrefix(name, "~/")
	if !inHome {
		return name
	}
	return under(os.Getenv("HOME"), rest)
}

func configHome() string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), under(os.Getenv("HOME"), ".config"))
}

func configDirs() []string {
	return filepath.SplitList(cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg"))
}

// withoutSecrets drops a URL's user, password and query. A path stays as it is.
func withoutSecrets(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	u.User = nil
	u.RawQuery = ""
	return u.String()
}
