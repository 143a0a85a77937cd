package clientconfig

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const (
	cratesIO     = "crates-io"
	sparsePrefix = "sparse+"
)

// cargoConfig is the part of cargo's configuration that says where crates come
// from. Tokens and credential providers are not in it, and so are not passed on.
type cargoConfig struct {
	Source     map[string]cargoSource   `toml:"source,omitempty"`
	Registries map[string]cargoRegistry `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith   string `toml:"replace-with,omitempty"`
	Registry      string `toml:"registry,omitempty"`
	LocalRegistry string `toml:"local-registry,omitempty"`
	Directory     string `toml:"directory,omitempty"`
}

type cargoRegistry struct {
	Index string `toml:"index,omitempty"`
}

// usersCargoHome returns the caller's own directory for cargo.
func usersCargoHome() string {
	return cmp.Or(absolute(os.Getenv("CARGO_HOME")), under(os.Getenv("HOME"), ".cargo"))
}

func (r *reader) cargo() Config {
	home := usersCargoHome()
	file := under(home, "config") // cargo prefers the older name
	if r.text(file) == "" {
		file = under(home, "config.toml")
	}
	var own cargoConfig
	r.decode(file, toml.Unmarshal, &own)
	if len(own.Source)+len(own.Registries) > 0 {
		r.deciding = append(r.deciding, file)
	}

	c := Config{Public: Also}
	kept := cargoConfig{Source: map[string]cargoSource{}, Registries: map[string]cargoRegistry{}}
	// Only the sources that stand in for crates.io are in use. A loop is cargo's to report.
	for name := cratesIO; name != "" && kept.Source[name] == (cargoSource{}); name = own.Source[name].ReplaceWith {
		source := own.Source[name]
		if source == (cargoSource{}) {
			break
		}
		if source.ReplaceWith != "" {
			c.Public = Never
		} else {
			c.addServer(strings.TrimPrefix(source.Registry, sparsePrefix))
		}
		source.Registry = withoutSecrets(source.Registry)
		source.LocalRegistry = besideCargoHome(source.LocalRegistry)
		source.Directory = besideCargoHome(source.Directory)
		kept.Source[name] = source
	}
	for _, name := range slices.Sorted(maps.Keys(own.Registries)) {
		index := own.Registries[name].Index
		if index != "" {
			c.addServer(strings.TrimPrefix(index, sparsePrefix))
			kept.Registries[name] = cargoRegistry{withoutSecrets(index)}
		}
	}
	for _, variable := range os.Environ() {
		name, index, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			c.addServer(strings.TrimPrefix(index, sparsePrefix))
			c.Settings = append(c.Settings, Setting{Name: name, Value: withoutSecrets(index)})
		}
	}
	c.Settings = append(c.Settings, kept.setting())
	return c
}

// besideCargoHome resolves a path as cargo does for the file that it came from.
func besideCargoHome(path string) string {
	if path == "" || strings.HasPrefix(path, "/") {
		return path
	}
	return under(usersCargoHome(), "../"+path)
}

// setting is never empty, so that it replaces the file of an earlier run.
func (c cargoConfig) setting() Setting {
	text, _ := toml.Marshal(c) // it holds only strings
	return Setting{Name: CargoConfig, Value: fmt.Sprintf("# Written by sandboxd for each run.\n%s", text)}
}

func namedCargo(indexes []string) []Setting {
	index := sparsePrefix + strings.TrimRight(withoutSecrets(indexes[0]), "/") + "/"
	sources := map[string]cargoSource{cratesIO: {ReplaceWith: "mirror"}, "mirror": {Registry: index}}
	return []Setting{cargoConfig{Source: sources}.setting()}
}
