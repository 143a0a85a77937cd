package clientconfig

// pnpm, Yarn, Bun and Corepack use npm's registries, but not all read npm's settings.

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/yaml.v3"
)

// The variables that steer them.
const (
	pnpmRegistry     = "pnpm_config_registry" // from pnpm 11, which reads no npm_config_*
	yarnRegistry     = "YARN_REGISTRY"        // Yarn 1
	berryRegistry    = "YARN_NPM_REGISTRY_SERVER"
	berryPlainHosts  = "YARN_UNSAFE_HTTP_WHITELIST"
	bunRegistry      = "BUN_CONFIG_REGISTRY"
	corepackRegistry = "COREPACK_NPM_REGISTRY"
)

// otherClients is what the user has set for each of them.
type otherClients struct {
	pnpm, yarn, berry, bun value
	scopes                 map[string]value // by npm's key, "@scope:registry"
}

func (r *reader) otherClients() otherClients {
	o := otherClients{scopes: map[string]value{}}
	home := os.Getenv("HOME")
	o.pnpm = cmp.Or(variable(pnpmRegistry), variable(strings.ToUpper(pnpmRegistry)),
		o.take(r.pnpmConfig(under(configHome(), "pnpm/config.yaml"))), o.take(r.npmrc(under(configHome(), "pnpm/rc"))))
	o.berry = cmp.Or(variable(berryRegistry), o.take(r.berryConfig(under(home, ".yarnrc.yml"))))
	o.yarn = cmp.Or(variable(yarnRegistry), o.take(r.yarnConfig(under(home, ".yarnrc"))))
	o.bun = cmp.Or(variable(bunRegistry), o.take(r.bunConfig(under(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home), ".bunfig.toml"))))
	return o
}

func variable(name string) value { return value{text: os.Getenv(name)} }

// take notes the scoped registries among settings that have npm's keys, and returns the main one.
func (o otherClients) take(settings map[string]value) value {
	for key, v := range settings {
		if isScopeKey(key) && v.text != "" {
			o.scopes[key] = cmp.Or(o.scopes[key], v)
		}
	}
	if settings["registry"].text == "" {
		return value{}
	}
	return settings["registry"]
}

func isScopeKey(key string) bool {
	return strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
}

func scopeKey(scope string) string { return "@" + strings.TrimPrefix(scope, "@") + ":registry" }

func (r *reader) pnpmConfig(name string) map[string]value {
	var file struct {
		Registry   string
		Registries map[string]any
	}
	r.decode(name, yaml.Unmarshal, &file)
	settings := map[string]value{"registry": {expandVariables(file.Registry), name}}
	for scope, registry := range file.Registries {
		text, _ := registry.(string)
		key := scopeKey(scope)
		if scope == "default" {
			key = "registry"
		}
		settings[key] = value{expandVariables(text), name}
	}
	return settings
}

func (r *reader) berryConfig(name string) map[string]value {
	type server struct {
		URL string `yaml:"npmRegistryServer"`
	}
	var file struct {
		Main   server            `yaml:",inline"`
		Scopes map[string]server `yaml:"npmScopes"`
	}
	r.decode(name, yaml.Unmarshal, &file)
	settings := map[string]value{"registry": {expandVariables(file.Main.URL), name}}
	for scope, s := range file.Scopes {
		settings[scopeKey(scope)] = value{expandVariables(s.URL), name}
	}
	return settings
}

// yarnConfig reads lines of KEY VALUE, either of which may be quoted.
func (r *reader) yarnConfig(name string) map[string]value {
	settings := map[string]value{}
	for line := range strings.Lines(r.text(name)) {
		words := strings.Fields(line)
		if len(words) >= 2 {
			settings[strings.Trim(words[0], `":`)] = value{strings.Trim(words[1], `"`), name}
		}
	}
	return settings
}

func (r *reader) bunConfig(name string) map[string]value {
	var file struct {
		Install struct {
			Registry any
			Scopes   map[string]any
		}
	}
	r.decode(name, toml.Unmarshal, &file)
	// A registry is a URL, or a table that has one.
	urlOf := func(registry any) value {
		if table, ok := registry.(map[string]any); ok {
			registry = table["url"]
		}
		text, _ := registry.(string)
		return value{expandVariables(text), name}
	}
	settings := map[string]value{"registry": urlOf(file.Install.Registry)}
	for scope, registry := range file.Install.Scopes {
		settings[scopeKey(scope)] = urlOf(registry)
	}
	return settings
}

// expandVariables also knows ${NAME:-default} and ${NAME-default}.
func expandVariables(text string) string {
	return os.Expand(text, func(reference string) string {
		name, fallback, _ := strings.Cut(reference, "-")
		return cmp.Or(os.Getenv(strings.TrimSuffix(name, ":")), fallback)
	})
}

// steer sets a client to use its own registry, or else the shared one.
func (r *reader) steer(c *Config, name string, own value, shared string) {
	c.addServer(r.use(own))
	isVariable := own.text != "" && own.file == ""
	c.Settings = append(c.Settings, Setting{Name: name, Value: withoutSecrets(cmp.Or(own.text, shared)), Yields: !isVariable})
}

// corepackSetting has no final slash, since Corepack adds its own. With it,
// Corepack takes every version of Yarn from the registry too.
func corepackSetting(registry string) Setting {
	return Setting{Name: corepackRegistry, Value: strings.TrimRight(withoutSecrets(registry), "/")}
}

// plainHostsSetting lets Yarn use the registries that the user gave as http://.
func plainHostsSetting(registries []string) Setting {
	var hosts []string
	for _, registry := range registries {
		u, err := url.Parse(registry)
		if err == nil && u.Scheme == "http" && !slices.Contains(hosts, u.Hostname()) {
			hosts = append(hosts, u.Hostname())
		}
	}
	return Setting{Name: berryPlainHosts, Value: strings.Join(hosts, ","), Yields: true}
}

func namedNpm(registries []string) []Setting {
	settings := []Setting{corepackSetting(registries[0]), plainHostsSetting(registries)}
	for _, name := range [...]string{pnpmRegistry, yarnRegistry, berryRegistry} {
		settings = append(settings, Setting{Name: name, Value: withoutSecrets(registries[0])})
	}
	return settings
}

// addOtherClientsFiles writes the settings of pnpm and Yarn.
func addOtherClientsFiles(files map[string]string, settings []Setting) {
	berry := map[string]any{}
	scopes := map[string]any{}
	for _, s := range settings {
		key := strings.TrimPrefix(s.Name, npmPrefix)
		switch {
		case s.Name == pnpmRegistry && !strings.Contains("\n"+files[".npmrc"], "\nregistry="):
			files[".npmrc"] += "registry=" + s.Value + "\n"
		case s.Name == yarnRegistry:
			files[".yarnrc"] = "registry \"" + s.Value + "\"\n"
		case s.Name == berryRegistry:
			berry["npmRegistryServer"] = s.Value
		case s.Name == berryPlainHosts:
			berry["unsafeHttpWhitelist"] = strings.Split(s.Value, ",")
		case isScopeKey(key):
			scopes[strings.TrimSuffix(key[1:], ":registry")] = map[string]string{"npmRegistryServer": s.Value}
			berry["npmScopes"] = scopes
		}
	}
	if len(berry) > 0 {
		text, _ := yaml.Marshal(berry) // it holds only strings
		files[".yarnrc.yml"] = string(text)
	}
}
