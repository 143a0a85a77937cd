package clientconfig

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	bundlerMirror = "BUNDLE_MIRROR__"
	// bundlerPublicMirror is how Bundler spells the key mirror.https://rubygems.org/.
	bundlerPublicMirror = bundlerMirror + "HTTPS://RUBYGEMS__ORG/"
	publicGems          = "https://rubygems.org"
)

func (r *reader) rubygems() Config {
	c := Config{Public: Also}
	sources := r.gemSources()
	for _, source := range sources {
		c.addServer(r.use(source))
	}
	mirrors := r.bundlerMirrors()
	mirror := cmp.Or(mirrors[bundlerMirror+"ALL"], mirrors[bundlerPublicMirror], mirrors[strings.TrimSuffix(bundlerPublicMirror, "/")])
	if len(sources) > 0 || mirror.text != "" {
		c.Public = Never
	}
	// A client with no setting takes the other's, since the public server is not granted.
	isPublic := func(source value) bool { return strings.TrimSuffix(source.text, "/") == publicGems }
	switch {
	case len(sources) == 0 && mirror.text != "":
		sources = []value{mirror}
	case len(sources) > 0 && mirror.text == "" && !slices.ContainsFunc(sources, isPublic):
		mirrors[bundlerPublicMirror] = sources[0]
	}
	for _, key := range slices.Sorted(maps.Keys(mirrors)) {
		c.addServer(r.use(mirrors[key]))
	}
	c.Settings = gemSettings(sources, mirrors)
	return c
}

// gemSources reads gem's files, from the weakest to the strongest.
func (r *reader) gemSources() []value {
	user := under(os.Getenv("HOME"), ".gemrc")
	if r.text(user) == "" {
		user = under(configHome(), "gem/gemrc")
	}
	var sources []value
	for _, name := range append([]string{"/etc/gemrc", user}, filepath.SplitList(os.Getenv("GEMRC"))...) {
		var file struct {
			Symbol []string `yaml:":sources"`
			Plain  []string `yaml:"sources"`
		}
		name = absolute(name)
		r.decode(name, yaml.Unmarshal, &file)
		urls := append(file.Symbol, file.Plain...)
		if len(urls) > 0 {
			sources = nil
		}
		for _, url := range urls {
			sources = append(sources, value{url, name})
		}
	}
	return sources
}

// bundlerMirrors returns Bundler's mirror settings, by their keys.
func (r *reader) bundlerMirrors() map[string]value {
	dir := cmp.Or(os.Getenv("BUNDLE_USER_HOME"), under(os.Getenv("HOME"), ".bundle"))
	name := cmp.Or(absolute(os.Getenv("BUNDLE_USER_CONFIG")), under(dir, "config"))
	var file map[string]string
	r.decode(name, yaml.Unmarshal, &file)
	mirrors := map[string]value{}
	for key, text := range file {
		mirrors[key] = value{text, name}
	}
	for _, variable := range os.Environ() {
		key, text, _ := strings.Cut(variable, "=")
		mirrors[key] = value{text: text}
	}
	maps.DeleteFunc(mirrors, func(key string, v value) bool {
		// A key holds the mirrored URL, and so can hold a password.
		return !strings.HasPrefix(key, bundlerMirror) || strings.Contains(key, "@") || v.text == ""
	})
	return mirrors
}

func gemSettings(sources []value, mirrors map[string]value) []Setting {
	var gemrc, bundler []byte
	if len(sources) > 0 {
		gemrc = []byte(":sources:\n")
	}
	for _, source := range sources {
		gemrc = append(gemrc, "- "+strconv.Quote(withoutSecrets(source.text))+"\n"...)
	}
	// Bundler reads only the subset of YAML that it writes.
	for _, key := range slices.Sorted(maps.Keys(mirrors)) {
		bundler = append(bundler, key+": "+strconv.Quote(withoutSecrets(mirrors[key].text))+"\n"...)
	}
	return []Setting{{Name: Gemrc, Value: string(gemrc)}, {Name: BundlerConfig, Value: string(bundler)}}
}

func namedRubygems(urls []string) []Setting {
	var sources []value
	for _, url := range urls {
		sources = append(sources, value{text: url})
	}
	return gemSettings(sources, map[string]value{bundlerPublicMirror: sources[0]})
}
