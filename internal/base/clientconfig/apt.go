package clientconfig

import (
	"path/filepath"
	"slices"
	"strings"
)

func (r *reader) apt(dir string) Config {
	c := Config{Missing: "the sources in " + dir + " name no HTTP server"}
	lists, _ := filepath.Glob(dir + "/sources.list.d/*.list") // the pattern is valid
	stanzas, _ := filepath.Glob(dir + "/sources.list.d/*.sources")
	var uris []string
	r.consulted = append(r.consulted, dir+"/sources.list.d")
	r.deciding = append(r.deciding, dir+"/sources.list")
	r.deciding = slices.Concat(r.deciding, lists, stanzas)
	for _, name := range append([]string{dir + "/sources.list"}, lists...) {
		for line := range strings.Lines(r.text(name)) {
			line, _, _ = strings.Cut(line, "#")
			if words := strings.Fields(line); len(words) > 0 && (words[0] == "deb" || words[0] == "deb-src") {
				uris = append(uris, words...)
			}
		}
	}
	for _, name := range stanzas {
		uris = append(uris, stanzaURIs(r.text(name))...)
	}
	for _, uri := range uris {
		if (strings.HasPrefix(uri, "http://") || strings.HasPrefix(uri, "https://")) && !slices.Contains(c.Values, uri) {
			c.Values = append(c.Values, uri)
		}
	}
	return c
}

// stanzaURIs reads the deb822 form of sources.
func stanzaURIs(text string) (uris []string) {
	fields := map[string][]string{}
	key := "" // of the field that an indented line continues
	for line := range strings.Lines(text + "\n\n") {
		switch {
		case line[0] == '#':
		case strings.TrimSpace(line) == "":
			if !slices.Contains([]string{"no", "false", "off", "0", "disable", "without"}, strings.ToLower(strings.Join(fields["enabled"], ""))) {
				uris = append(uris, fields["uris"]...)
			}
			clear(fields)
		default:
			if line[0] != ' ' && line[0] != '\t' {
				key, line, _ = strings.Cut(line, ":")
				key = strings.ToLower(key)
			}
			fields[key] = append(fields[key], strings.Fields(line)...)
		}
	}
	return uris
}
