package clientconfig

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const npmPrefix = "npm_config_"

func (r *reader) npm() Config {
	env := map[string]value{}
	for _, variable := range os.Environ() {
		name, text, _ := strings.Cut(variable, "=")
		key, found := strings.CutPrefix(strings.ToLower(name), npmPrefix)
		if found && text != "" {
			env[key] = value{text: text}
		}
	}
	user := r.npmrc(cmp.Or(env["userconfig"].text, under(os.Getenv("HOME"), ".npmrc")))
	maps.Copy(user, env)
	all := r.npmrc(cmp.Or(user["globalconfig"].text, globalNpmrc(user["prefix"].text)))
	maps.Copy(all, user)

	c := Config{Missing: "neither npm_config_registry nor your user or global npmrc sets a registry"}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool {
		return !strings.HasPrefix(key, "@") || !strings.HasSuffix(key, ":registry")
	})
	for _, key := range append([]string{"registry"}, keys...) {
		v := all[key]
		if v.text == "" {
			continue
		}
		if v != user[key] {
			r.use(cmp.Or(user["globalconfig"], user["prefix"])) // it chose the global file
		}
		c.Values = append(c.Values, r.use(v))
		c.Settings = append(c.Settings, Setting{Name: npmPrefix + key, Value: withoutSecrets(v.text), Yields: v.file != "", Private: key != "registry"})
	}
	if all["registry"].text == "" {
		c.Values = nil
	}
	return c
}

func (r *reader) npmrc(name string) map[string]value {
	all := r.settings(absolute(expandHome(name)))
	for key, v := range all {
		comment := strings.IndexAny(v.text, ";#")
		if comment >= 0 {
			v.text = strings.TrimSpace(v.text[:comment])
		}
		v.text = os.ExpandEnv(strings.Trim(v.text, `"'`))
		all[key] = v
	}
	return all
}

// globalNpmrc is beneath the prefix, which by default is where node is installed.
func globalNpmrc(prefix string) string {
	if prefix == "" {
		node, _ := exec.LookPath("node")
		node, err := filepath.EvalSymlinks(node)
		if err != nil || !filepath.IsAbs(node) {
			return ""
		}
		prefix = filepath.Dir(filepath.Dir(node))
	}
	name := filepath.Join(prefix, "etc/npmrc")
	_, err := os.Stat(name)
	if err != nil && prefix == "/usr" {
		return "/etc/npmrc" // where distributions move it
	}
	return name
}
