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

	for key, v := range all {
		if v != user[key] && (key == "registry" || isScopeKey(key)) {
			r.use(cmp.Or(user["globalconfig"], user["prefix"])) // it chose the global file
		}
	}
	maps.DeleteFunc(all, func(_ string, v value) bool { return v.text == "" })
	return r.npmRegistries(all, r.otherClients())
}

// npmRegistries joins npm's settings with the other clients'. One that has no
// registry takes another's: whoever set a private one does not want names sent elsewhere.
func (r *reader) npmRegistries(npm map[string]value, others otherClients) Config {
	c := Config{Missing: "no registry is named by npm_config_registry, your npmrc or an installed npm"}
	shared := r.use(cmp.Or(npm["registry"], others.pnpm, others.berry, others.yarn, others.bun))
	main := shared
	forYarn := ""
	if shared == "" {
		main = r.builtInNpm()
		yarn := r.builtInYarn()
		if main == "" {
			main = yarn
		} else if yarn == "" {
			forYarn = main // a project may bring its own Yarn, whose default is not granted
		}
		c.addServer(main)
		c.addServer(yarn)
	} else {
		c.Values = []string{shared}
	}
	r.steer(&c, npmPrefix+"registry", npm["registry"], shared)

	scopes := others.scopes
	maps.Copy(scopes, npm)
	for _, key := range slices.Sorted(maps.Keys(scopes)) {
		v := scopes[key]
		if isScopeKey(key) {
			c.Values = append(c.Values, r.use(v))
			c.Settings = append(c.Settings, Setting{Name: npmPrefix + key, Value: withoutSecrets(v.text), Yields: v.file != "", Private: true})
		}
	}

	r.steer(&c, pnpmRegistry, others.pnpm, shared)
	r.steer(&c, yarnRegistry, others.yarn, forYarn) // otherwise Yarn 1 follows npm's settings
	r.steer(&c, berryRegistry, others.berry, cmp.Or(shared, forYarn))
	if others.bun.file == "" {
		r.steer(&c, bunRegistry, others.bun, "") // otherwise Bun follows npm's settings
	}
	corepack := cmp.Or(os.Getenv(corepackRegistry), main)
	c.addServer(corepack)
	c.Settings = append(c.Settings, corepackSetting(corepack), plainHostsSetting(c.Values))
	if main == "" {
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
