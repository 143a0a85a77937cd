package clientconfig

import (
	"cmp"
	"slices"
	"strings"
)

// indexes is where one Python installer looks for packages.
type indexes struct {
	main    value   // takes the public index's place
	extra   []value // URL or NAME=URL
	links   []value // pages or directories that list files
	noIndex bool
}

// pypi joins what pip and uv are set to use. One that has no main index takes
// the other's: whoever set a private index does not want names sent elsewhere.
func (r *reader) pypi() Config {
	var c Config
	options := r.pipOptions()
	pip := pipIndexes(options)
	uv := r.uvIndexes()

	pipMain := r.setting("PIP_INDEX_URL", "", pip.main)
	uvMain := r.setting("UV_DEFAULT_INDEX", "", uv.main)
	if pip.main.text == "" {
		pipMain.Value = withoutSecrets(indexURL(uv.main.text))
		pipMain.Yields = true
	}
	if uv.main.text == "" {
		uvMain.Value = pipMain.Value
		uvMain.Yields = true
	}
	c.Settings = []Setting{
		pipMain,
		uvMain,
		r.setting("PIP_EXTRA_INDEX_URL", " ", pip.extra...),
		r.setting("PIP_FIND_LINKS", " ", pip.links...),
		r.setting("PIP_TRUSTED_HOST", " ", options["trusted-host"]),
		r.setting("PIP_NO_INDEX", "", options["no-index"]),
		r.setting("UV_INDEX", " ", uv.extra...),
		r.setting("UV_FIND_LINKS", ",", uv.links...),
	}

	for _, v := range slices.Concat([]value{pip.main, uv.main}, pip.extra, uv.extra) {
		c.addServer(indexURL(v.text))
	}
	for _, v := range slices.Concat(pip.links, uv.links) {
		c.addServer(withoutSecrets(v.text))
	}
	c.Public = Also
	if cmp.Or(pip.main.text, uv.main.text) != "" || pip.noIndex || uv.noIndex {
		c.Public = Never
	}
	return c
}

func (c *Config) addServer(url string) {
	scheme, _, _ := strings.Cut(strings.ToLower(url), "://")
	if (scheme == "http" || scheme == "https") && !slices.Contains(c.Values, url) {
		c.Values = append(c.Values, url)
	}
}

func (r *reader) setting(name, separator string, values ...value) Setting {
	s := Setting{Name: name, Yields: true}
	var texts []string
	for _, v := range values {
		url := indexURL(r.use(v))
		texts = append(texts, strings.TrimSuffix(v.text, url)+expandHome(withoutSecrets(url)))
		s.Yields = s.Yields && v.file != ""
	}
	s.Value = strings.Join(texts, separator)
	return s
}

// indexURL takes the name off uv's NAME=URL.
func indexURL(text string) string {
	name, url, found := strings.Cut(text, "=")
	if !found || strings.ContainsAny(name, ":/") {
		return text
	}
	return url
}

// words splits a value that is a list.
func (v value) words() []value {
	var list []value
	for word := range strings.FieldsSeq(v.text) {
		list = append(list, value{word, v.file})
	}
	return list
}

func isTrue(text string) bool {
	return slices.Contains([]string{"1", "y", "yes", "t", "true", "on"}, strings.ToLower(text))
}
