package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// uvOptions are the keys that uv.toml has both at the top and under [pip].
type uvOptions struct {
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	FindLinks     []string `toml:"find-links"`
	NoIndex       bool     `toml:"no-index"`
	Index         []struct {
		Name, URL, Format string
		Default, Explicit bool
	}
	Pip *uvOptions
}

// uvIndexes reads uv's variables and files, from the strongest to the weakest.
// Their lists add up.
func (r *reader) uvIndexes() indexes {
	var all indexes
	all.main.text = cmp.Or(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL"))
	all.extra = value{text: os.Getenv("UV_INDEX") + " " + os.Getenv("UV_EXTRA_INDEX_URL")}.words()
	all.links = value{text: strings.ReplaceAll(os.Getenv("UV_FIND_LINKS"), ",", " ")}.words()
	for _, file := range uvFiles() {
		var options uvOptions
		err := toml.Unmarshal([]byte(r.text(file)), &options)
		if err != nil {
			r.err = cmp.Or(r.err, invalidTOML(file, err))
		}
		all.addUV(file, &options)
	}
	return all
}

// invalidTOML leaves out the parser's message, which may quote a password.
func invalidTOML(file string, err error) error {
	located, found := errors.AsType[*toml.DecodeError](err)
	if !found {
		return fmt.Errorf("%q is not valid configuration for uv", file)
	}
	line, _ := located.Position()
	return fmt.Errorf("line %d of %q is not valid configuration for uv", line, file)
}

func uvFiles() []string {
	chosen := absolute(os.Getenv("UV_CONFIG_FILE"))
	if chosen != "" {
		return []string{chosen}
	}
	if isTrue(os.Getenv("UV_NO_CONFIG")) {
		return nil
	}
	user := under(configHome(), "uv/uv.toml")
	for _, dir := range configDirs() {
		system := under(dir, "uv/uv.toml")
		_, err := os.Stat(system)
		if err == nil {
			return []string{user, system}
		}
	}
	return []string{user, "/etc/uv/uv.toml"}
}

func (all *indexes) addUV(file string, options *uvOptions) {
	if options == nil {
		return
	}
	locate := func(url string) string {
		if strings.Contains(url, "://") || filepath.IsAbs(url) {
			return url
		}
		return filepath.Join(filepath.Dir(file), url)
	}
	for _, index := range options.Index {
		named := value{strings.TrimPrefix(index.Name+"="+locate(index.URL), "="), file}
		switch {
		case index.Explicit:
			// Only a project can refer to it, but as the default it turns the public index off.
			all.noIndex = all.noIndex || index.Default
		case index.Format == "flat":
			all.links = append(all.links, value{locate(index.URL), file})
			all.noIndex = all.noIndex || index.Default
		case index.Default:
			all.main = cmp.Or(all.main, named)
		default:
			all.extra = append(all.extra, named)
		}
	}
	if options.IndexURL != "" {
		all.main = cmp.Or(all.main, value{locate(options.IndexURL), file})
	}
	for _, url := range options.ExtraIndexURL {
		all.extra = append(all.extra, value{locate(url), file})
	}
	for _, url := range options.FindLinks {
		all.links = append(all.links, value{locate(url), file})
	}
	all.noIndex = all.noIndex || options.NoIndex
	all.addUV(file, options.Pip)
}
